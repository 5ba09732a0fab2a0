"""The command line: its entry point, its signals and its one error boundary."""

import json
import os
import sys
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from cachesvc.cli import arguments, plain
from cachesvc.cli.page import Answer
from cachesvc.cli.stream import Stream
from cachesvc.cli.views import builds
from cachesvc.model.errors import CachesvcError, Problem
from cachesvc.model.result import CANCELLED_EXIT, USAGE_EXIT, as_json, refusal

if TYPE_CHECKING:
    import signal
else:
    import _signal as signal  # `signal` adds only enums, which are 1% of a hit's instructions


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    as_data = arguments.wants_json(words)
    _cancel_on_signals()
    try:
        answer = _answer(words)
        _write(answer, as_data)
    except KeyboardInterrupt:
        return CANCELLED_EXIT
    except OSError as error:
        Stream(sys.stderr).write(f"error: Cannot write the answer: {error.strerror}.\n")
        return USAGE_EXIT
    return answer.status


def _answer(words: list[str]) -> Answer:
    flags: Collection[str] | None = None
    try:
        subcommand, options = arguments.parse(words)
        flags = options.flags
        return _fitted(subcommand.run(options), options.flags)
    except CachesvcError as error:
        result = refusal(error.problem)
    except OSError as error:
        hint = "Check the path and its permissions, or run `cachesvc doctor`."
        result = refusal(Problem("system_error", str(error), hint=hint, fixable=False))
    except KeyboardInterrupt:
        result = refusal(Problem("cancelled", "Cancelled."))
        result = result._replace(status="cancelled", exit_code=CANCELLED_EXIT, error=None)
    answer = Answer(as_json(result), builds.outcome(result), result.exit_status, to_stderr=True)
    return answer if flags is None else _fitted(answer, flags)


def _fitted(answer: Answer, flags: Collection[str]) -> Answer:
    data = answer.data
    if isinstance(data, dict) and (data.get("status"), data.get("notes")) == ("success", []):
        return answer  # it has no hints, and a hit does not pay for the import
    from cachesvc.cli import hinting

    return hinting.fitted(answer, flags)


def _write(answer: Answer, as_data: bool) -> None:
    """In the form that suits its reader: JSON, plain text or rich."""
    stream = Stream(sys.stderr if answer.to_stderr and not as_data else sys.stdout)
    on_terminal = stream.isatty()
    if as_data:
        stream.write(json.dumps(answer.data, indent=2 if on_terminal else None) + "\n")
    elif on_terminal and not (answer.skip_rich or answer.to_stderr):
        from cachesvc.cli import terminal

        terminal.draw(answer.page, stream)
    else:
        stream.write(plain.render(answer.page, on_terminal and not os.environ.get("NO_COLOR")))


def _cancel_on_signals() -> None:
    signal.signal(signal.SIGTERM, _interrupt)
    # nohup has SIGHUP ignored. Otherwise it goes by way of SIGTERM, which a server takes over.
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))


def _interrupt(_number: int, _frame: object) -> None:
    # A closing terminal sends SIGHUP twice, and the second must not cut the clean-up short.
    signal.signal(signal.SIGTERM, lambda *_: None)
    raise KeyboardInterrupt
