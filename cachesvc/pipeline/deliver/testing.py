"""What the tests of a request mean for its outputs, its Result and a smoke test."""

from collections.abc import Callable, Sequence

from cachesvc.model import command
from cachesvc.model.errors import CachesvcError
from cachesvc.model.request import Request, Steps, TestRequest, new_build_id
from cachesvc.model.result import Message, Result, Smoke, Tests
from cachesvc.pipeline.context import Call, Cancelled, Context
from cachesvc.pipeline.notes.wording import some
from cachesvc.pipeline.plan import Answer
from cachesvc.store.entries import Product, Tested

Ask = Callable[[Context, Call], Answer]


def with_outputs(context: Context, call: Call, product: Product, ask: Ask) -> Product:
    """For a run whose files could not be told from the tests': those of the build alone."""
    result, plain, _, _ = ask(context, _aside(call, call.request._replace(test=None)))
    if result.status == "cancelled":
        raise Cancelled
    if plain is None:
        message = f"The build passed before the tests, and then failed alone. {result.summary}"
        raise CachesvcError(
            "unsteady_build", message, hint=f"See `cachesvc log {result.build_id}`."
        )
    theirs = plain.details
    details = product.details._replace(
        outputs=theirs.outputs, located=theirs.located, modes=theirs.modes
    )
    return Product(product.entry._replace(details=plain.entry.details), details)


def judged(result: Result, tested: Tested, errors: Sequence[Message]) -> Result:
    """`result` is that of the build, which passed. A test may still have failed to compile."""
    tests = tested.tests
    result = result._replace(tests=tests, tail_log=tested.tail or result.tail_log)
    if result.error:
        return result
    if tests.passed or tests.failed:
        said = f"{_counts(tests)}. {tested.reason}".strip()
    else:
        said = f"No test was run. {tested.reason}"
    result = result._replace(summary=f"{said} {result.summary}")
    if tested.has_passed:
        return result
    # What looks like an error and has no column is most often a failure, told a second time.
    kept = tuple(each for each in errors if each.column or not tests.failed)
    code = tested.exit_code or 1
    return result._replace(status="failed", exit_code=code, errors=kept, error_count=len(kept))


def as_smoke(context: Context, call: Call, steps: Steps, ask: Ask) -> Smoke:
    """A runner needs more than the outputs, so it runs as the build's tests do."""
    request = call.request._replace(test=TestRequest(steps), smoke=())
    result = ask(context, _aside(call, request)).result
    if result.status == "cancelled":
        raise Cancelled
    has_passed = result.has_outputs and result.status != "failed"
    return Smoke(
        "passed" if has_passed else "timeout" if result.status == "timeout" else "failed",
        command.show(steps),
        "native",
        0 if has_passed else result.exit_status,
        result.duration_ms,
        f"{result.tail_log}{result.summary}\n",
    )


def _aside(call: Call, request: Request) -> Call:
    request = request._replace(restore=False)
    aside = call._replace(is_aside=True, is_gate=False, asked=None)
    return aside._replace(build_id=new_build_id(), request=request)


def _counts(tests: Tests) -> str:
    skipped = f", {tests.skipped} skipped" if tests.skipped else ""
    if not tests.failed:
        return f"{tests.passed} test{'s' * (tests.passed != 1)} passed{skipped}"
    names = some([failure.name[:80] for failure in tests.failures], 2)
    failed = f"{tests.failed} test{'s' * (tests.failed != 1)} failed"
    return f"{failed} ({names}), {tests.passed} passed{skipped}"
