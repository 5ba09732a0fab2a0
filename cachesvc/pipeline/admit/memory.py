"""Remember what a command of a project asks for, and start a request over when that grows."""

import contextlib
from collections.abc import Iterator
from typing import NoReturn

from cachesvc.model.errors import CachesvcError
from cachesvc.pipeline.context import Call, Context, Learned, Unfetched
from cachesvc.pipeline.plan import Plan
from cachesvc.pipeline.resolve.scan import lacks_git
from cachesvc.source.digest import encode, name_for
from cachesvc.source.git import dot_git_of
from cachesvc.store import asked as stored
from cachesvc.store.asked import Asked
from cachesvc.store.garbage import ASKED


def applied(context: Context, call: Call, plan: Plan) -> Plan:
    """`plan` has only the sources and the known tools."""
    asked = call.asked
    if asked is None:
        version, *fields = context.store.index.get_json(_key(plan), [None])
        asked = stored.from_json(fields) if version == stored.FORMAT else Asked()
    if not context.settings.trace and lacks_git(context, plan.project):  # so it cannot ask
        from toolchains.git_commands import ALL_REFS

        asked = asked.joined(Asked(files=(".git",), refs=ALL_REFS))
    return _providing(context, plan, asked)


def learn(context: Context, call: Call, plan: Plan, new: Asked, *, is_whole: bool) -> None:
    """Raises Learned if the request would now be given something else.

    The rules of a whole build replace those from before, but only once in a request, so that it
    cannot go round in circles.
    """
    asked = plan.asked.joined(new)._replace(outdated=plan.given.outdated)
    if is_whole and call.asked is None:
        asked = asked._replace(rules=new.rules, beyond=new.beyond)
    if asked == plan.asked:
        return
    _remember(context, plan, asked)
    other = _providing(context, plan, asked)
    if (other.key, other.given.tools) != (plan.key, plan.given.tools):
        raise Learned(asked, _news(plan, other))


def start_over(context: Context, call: Call, plan: Plan, new: Asked) -> NoReturn:
    """For a build that was stopped for what it lacked, even if that cannot be had after all."""
    learn(context, call, plan, new, is_whole=False)
    raise Learned(plan.asked.joined(new), "as before")


@contextlib.contextmanager
def doubting_packages(context: Context, plan: Plan) -> Iterator[None]:
    """If their fetch fails, the next request finds out afresh whether the build needs them."""
    try:
        yield
    except (CachesvcError, Unfetched) as error:
        if plan.asked.packages and (
            isinstance(error, Unfetched) or error.problem.code == "fetch_failed"
        ):
            _remember(context, plan, plan.asked._replace(packages=()))
        raise


def _remember(context: Context, plan: Plan, asked: Asked) -> None:
    context.store.index.remember({_key(plan): encode([stored.FORMAT, *asked])})


def _providing(context: Context, plan: Plan, asked: Asked) -> Plan:
    if asked == Asked():
        return plan
    from cachesvc.pipeline.admit.provide import providing  # most hits do without

    return providing(context, plan, asked)


def _news(old: Plan, new: Plan) -> str:
    if new.action.place != old.action.place:
        return "at the checkout's own path"
    if more := sorted({*new.asked.packages} - {*old.asked.packages}):
        return f"with the package {more[0]}"
    if new.action != old.action:
        return "with your search path for an interpreter"
    if new.given.tools != old.given.tools:
        return "with more of your PATH"
    paths = {*old.given.overlay.items()} ^ {*new.given.overlay.items()}
    is_git = any(dot_git_of(path) for path, _ in paths)
    return "with git's data" if is_git else f"for the sake of {min(p for p, _ in paths)}"


def _key(plan: Plan) -> str:
    command = name_for(plan.action.directory, encode(plan.action.parts).decode())
    return f"{ASKED}{name_for(plan.project.identity)}/{command}"
