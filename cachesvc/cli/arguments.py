"""The table of commands and flags. A new one is a row here and a function in commands.py."""

import argparse
import os
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from cachesvc import __version__
from cachesvc.cli import commands
from cachesvc.cli.page import Answer, Log
from cachesvc.model import command, units
from cachesvc.model.errors import CachesvcError
from cachesvc.model.request import ROLES, VIEWS
from cachesvc.sandbox.spec import ENGINES, KINDS

# cachesvc speaks only English. Looking for translations of argparse's own words would import
# `locale` and search the disk, which is 2% of a hit's instructions.
vars(argparse)["_"] = lambda message: message

Flag = Callable[[argparse.ArgumentParser], argparse.Action]


class Subcommand(NamedTuple):
    run: Callable[[argparse.Namespace], Answer]
    help: str
    flags: tuple[Flag, ...]
    takes_steps: bool = False  # whether `-- COMMAND...` may follow


def _flag(names: str, help: str, **settings: Any) -> Flag:
    return lambda parser: parser.add_argument(*names.split(), help=help, **settings)


def _switch(names: str, help: str) -> Flag:
    return _flag(names, help, action="store_true")


def _repeated(names: str, metavar: str, help: str, **settings: Any) -> Flag:
    help += " (repeatable)"
    return _flag(names, help, metavar=metavar, action="append", default=[], **settings)


def _limit(what: str) -> Flag:
    help = f"the most {what}; 0 means all (default: %(default)s)"
    return _flag("--limit", help, metavar="N", type=_count, default=20)


def _count(text: str) -> int:
    if not text.isdecimal() or len(text) > 9:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 to 999999999")
    return int(text)


def _duration(text: str) -> float:
    try:
        seconds = units.parse_duration(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from error
    if not seconds:
        raise argparse.ArgumentTypeError("the duration must be more than zero")
    return seconds


def _size(text: str) -> int:
    try:
        return units.parse_size(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def _variable(text: str) -> tuple[str, str | None]:
    name, equals, value = text.partition("=")
    if not name:
        raise argparse.ArgumentTypeError(f"{text!r} is neither NAME=VALUE nor NAME")
    return name, value if equals else os.environ.get(name)


def _completion(options: argparse.Namespace) -> Answer:
    from cachesvc.cli import completion

    text = completion.script(options.shell, {n: (c.help, c.flags) for n, c in COMMANDS.items()})
    return Answer({"shell": options.shell, "text": text}, [Log(text)], skip_rich=True)


_JSON = _switch("--json", "print one JSON document on stdout")
_DIRECTORY = _flag("-C --directory", "act as if started in DIR", metavar="DIR", default=".")
_BUILD = _flag("build", "an id or its start (default: the latest here)", metavar="BUILD", nargs="?")
_SANDBOX = _flag("--sandbox", f"one of {', '.join(KINDS + ENGINES)}", metavar="KIND")
_OPERATORS = {"--mount", "--sandbox"}  # a team server's own config decides these
_SETTINGS = (
    _repeated("-e --env", "NAME[=VALUE]", "set a variable, or pass on yours", type=_variable),
    _repeated("-o --output", "GLOB", "keep these outputs instead of detecting them"),
    _repeated("--mount", "DIR", "show a folder to the build, read-only, at its own path"),
    _flag("--image", "build in this image, which Podman or Docker supplies", metavar="REF"),
    _SANDBOX,
    _flag("--timeout", "stop a build after this long", metavar="SECONDS", type=_duration),
)
_TOOLCHAINS = "gcc, clang, mingw-x86_64, gcc-aarch64, zig-macos-aarch64, ..."
_ACTION = (*_SETTINGS, _flag("--toolchain", _TOOLCHAINS, metavar="NAME"))
_SMOKE = _flag("--smoke", "run this against the outputs, in the container", metavar="COMMAND")
_SERVER = _flag("--server", "build on this team server, with CACHESVC_TOKEN", metavar="URL")
_SINCE = _flag("--since", "such as 12h or 7d", metavar="DURATION", type=_duration)
_CLEAN = _switch("--clean", "skip the look-up, and reuse no Step or other earlier work")
_TARGET = _flag("-t --target", "a target of cachesvc.toml")
_BUILDING = (
    _DIRECTORY,
    _TARGET,
    *_ACTION,
    _CLEAN,
    _SMOKE,
    _flag("--smoke-page", "open this built page in a browser", metavar="PATH"),
    _switch("--dry-run", "say whether it would be a hit, and why not"),
    _switch("--no-restore", "leave the checkout as it is"),
    _SERVER,
    _JSON,
)

COMMANDS = {
    "build": Subcommand(
        commands.build,
        "build the project, or restore its outputs from the cache",
        _BUILDING,
        takes_steps=True,
    ),
    "test": Subcommand(
        commands.test,
        "build the project, then run its tests",
        (
            *_BUILDING,
            _flag("--filter", "only the tests of this name", metavar="NAME", default=""),
            _flag("--build-command", "since COMMAND is the tests'", metavar="TEXT"),
        ),
        takes_steps=True,
    ),
    "verify": Subcommand(
        commands.verify,
        "build from empty, and compare with what is cached",
        (_DIRECTORY, _TARGET, *_ACTION, _JSON),
        takes_steps=True,
    ),
    "show": Subcommand(
        commands.show,
        "show the result of a build",
        (_BUILD, _DIRECTORY, _switch("--steps", "list what ran and why, slowest first"), _JSON),
    ),
    "log": Subcommand(commands.log, "print the log of a build", (_BUILD, _DIRECTORY, _JSON)),
    "history": Subcommand(
        commands.history,
        "list this project's builds, newest first",
        (_DIRECTORY, _switch("--all", "list those of every project"), _limit("builds"), _JSON),
    ),
    "report": Subcommand(
        commands.report,
        "show where the bytes of a file or of a build's artifacts go",
        (
            _flag(
                "subjects", "default: the latest build here", metavar="FILE|FOLDER|BUILD", nargs="*"
            ),
            _DIRECTORY,
            _flag(
                "--artifact", "only this artifact of the build, folder or archive", metavar="PATH"
            ),
            _flag("--by", f"what a row is: {', '.join(VIEWS)}", metavar="VIEW", choices=VIEWS),
            _limit("rows for each file"),
            _flag("--filter", "only rows whose name holds this text", metavar="TEXT"),
            _flag("--against", "show what changed from this", metavar="FILE|FOLDER|BUILD|GIT-REF"),
            _repeated("--why", "NAME", "say what brings in this symbol, library or package"),
            _repeated("--debug-file", "FILE", "take names from this debug file or folder"),
            _flag(
                "--try",
                "rebuild with flags that may shrink it, and measure each",
                action="store_true",
                dest="try_flags",
            ),
            _flag("--runs-on", "exit 123 unless it would load there", metavar="SYSTEM|SYSROOT"),
            _switch("--sbom", "print a bill of materials, as CycloneDX JSON"),
            _flag("--history", "build each commit, and show the sizes", metavar="GIT-RANGE"),
            _switch("--markdown", "print a comment for a pull request"),
            _flag("--html", "write one offline page with a treemap", metavar="FILE"),
            _JSON,
        ),
    ),
    "stats": Subcommand(
        commands.stats,
        "show the hit rate, the time saved and the disk use",
        (_SINCE, _flag("--html", "write one offline page with charts", metavar="FILE"), _JSON),
    ),
    "prewarm": Subcommand(
        commands.prewarm,
        "fill the cache for git refs and targets, without touching the checkout",
        (
            _DIRECTORY,
            _repeated("--ref", "GIT-REF", "build this ref or glob instead of the checkout"),
            _repeated("-t --target", "TARGET", "a target of cachesvc.toml"),
            *_ACTION,
            _CLEAN,
            _switch("--push", "build what the remote lacks, then sign and push it"),
            _repeated("--trust-ref", "GLOB", "push these branches' Steps, not the default one's"),
            _flag("--summary", "append a Markdown summary to this file", metavar="FILE"),
            _flag("--base", "give size changes from this ref in the summary", metavar="GIT-REF"),
            _JSON,
        ),
        takes_steps=True,
    ),
    "matrix": Subcommand(
        commands.matrix,
        "build with several toolchains, and compare the results",
        (
            _DIRECTORY,
            _repeated("--toolchain", "NAME", _TOOLCHAINS, dest="toolchains"),
            _repeated("-t --target", "TARGET", "a target of cachesvc.toml"),
            *_SETTINGS,
            _SMOKE,
            _JSON,
        ),
        takes_steps=True,
    ),
    "gc": Subcommand(
        commands.gc,
        "evict what was used least recently, down to the size cap",
        (
            _flag("--max-size", "such as 2GiB, for this once", metavar="SIZE", type=_size),
            _switch("--remote", "prune the remote instead, oldest first"),
            _flag("--max-age", "with --remote: such as 30d", metavar="DURATION", type=_duration),
            _JSON,
        ),
    ),
    "evict": Subcommand(
        commands.evict,
        "remove the cache entry that a build made or used",
        (
            _flag("build", "an id or its start", metavar="BUILD"),
            _switch("--remote", "withdraw it from the remote too"),
            _JSON,
        ),
    ),
    "keygen": Subcommand(commands.keygen, "make a key pair for signing shared entries", (_JSON,)),
    "clear": Subcommand(commands.clear, "empty the cache", (_JSON,)),
    "doctor": Subcommand(commands.doctor, "check that this machine can run builds", (_JSON,)),
    "mcp": Subcommand(
        commands.mcp,
        "serve MCP on stdin and stdout",
        (
            _flag("--root", "the folder that clients cannot leave", metavar="DIR", default="."),
            _SANDBOX,
            _SERVER,
        ),
    ),
    "skill": Subcommand(commands.skill, "print the Agent Skill, SKILL.md", (_JSON,)),
    "completion": Subcommand(
        _completion,
        "print a script that completes these commands in a shell",
        (_flag("shell", "which one", choices=("bash", "zsh", "fish")), _JSON),
    ),
    "serve": Subcommand(
        commands.operator("serve"),
        "serve a team over HTTP: MCP at /mcp and /sse",
        (
            _flag(
                "--listen", "default: %(default)s", metavar="HOST:PORT", default="127.0.0.1:8470"
            ),
            _flag("--tls-cert", "the certificate chain, as PEM", metavar="FILE"),
            _flag("--tls-key", "its private key, if that is in another file", metavar="FILE"),
            _switch("--plain-http", "allow an address other than loopback without TLS"),
        ),
    ),
    "worker": Subcommand(
        commands.worker,
        "run the builds that others send through Temporal",
        (
            _flag("--name", "default: the host's name and a hash of the store's"),
            _flag("--builds", "at once (default: one for 4 CPUs)", metavar="N", type=_count),
            _repeated("--toolchain", "NAME", "offer only this preset or ecosystem"),
        ),
    ),
    "token": Subcommand(
        commands.operator("token"),
        "create, list or revoke the server's API tokens",
        (
            _flag("action", "what to do", choices=("create", "list", "revoke")),
            _flag("user", "to revoke, also a token's id", metavar="USER", nargs="?"),
            _flag(
                "--role",
                "viewer (default), builder, admin",
                metavar="ROLE",
                choices=ROLES,
                type=str.lower,
            ),
            _flag("--root", "the user's own folder on the server", metavar="DIR"),
            _switch("--cache-writer", "the token may write to the shared cache"),
            _switch("--metrics", "the token may read /metrics"),
            _flag("--expires", "default: 90d", metavar="DURATION", type=_duration),
            _JSON,
        ),
    ),
    "audit": Subcommand(
        commands.operator("audit"),
        "list the server's calls, and sum them by tool",
        (
            _SINCE,
            _flag("--user", "only this user's"),
            _flag("--tool", "only this tool's or route's"),
            _flag("--project", "only those whose project holds this text", metavar="TEXT"),
            _flag("--outcome", "such as hit, failed, forbidden, or refused for every refusal"),
            _limit("calls"),
            _JSON,
        ),
    ),
}


class _Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, **settings: Any) -> None:
        super().__init__(
            prog, formatter_class=_formatter, allow_abbrev=False, add_help=False, **settings
        )
        self._words = self.add_argument_group("positional arguments")
        self._flags = self.add_argument_group("options")
        self.add_argument("-h", "--help", action="help", help="show this help message and exit")

    def add_argument(self, *names: str, **settings: Any) -> argparse.Action:
        """Through a group, since a parser itself would make a help formatter for each one."""
        group = self._flags if names[0].startswith("-") else self._words
        return group.add_argument(*names, **settings)

    def error(self, message: str) -> NoReturn:
        raise _wrong_usage(f"{message[0].upper()}{message[1:]}.", f"See `{self.prog} --help`.")


def _formatter(prog: str) -> argparse.HelpFormatter:
    return argparse.RawDescriptionHelpFormatter(prog, max_help_position=28, width=80)


def wants_json(words: list[str]) -> bool:
    """Answers even for words that do not parse, so that wrong usage is reported as JSON too."""
    return "--json" in _split(words)[0]


def parse(words: list[str]) -> tuple[Subcommand, argparse.Namespace]:
    """Builds the parser of the named command alone, since a hit pays for every flag.

    Among the options, `flags` has those that the command could be given.
    """
    if not words or words[0] not in COMMANDS:
        words = _command_first(words) or _without_command(words)
    name, chosen = words[0], COMMANDS[words[0]]
    parser = _Parser(f"cachesvc {name}", description=f"{chosen.help[0].upper()}{chosen.help[1:]}.")
    flags = {flag for add in chosen.flags for flag in add(parser).option_strings}
    options = (_parse_with_steps if chosen.takes_steps else _parse_mixed)(parser, words[1:])
    is_remote = vars(options).get("server") is not None
    options.flags = flags - _OPERATORS if is_remote else flags
    return chosen, options


def _command_first(words: list[str]) -> list[str] | None:
    """For flags that stand before the command. A value may be a command's name, as in `-C test`."""
    for at, name in enumerate(_split(words)[0]):
        if name in COMMANDS:
            actions = [add(_Parser(name)) for add in COMMANDS[name].flags]
            values = {flag: int(a.nargs != 0) for a in actions for flag in a.option_strings}
            end = 0
            while end < at and (flag := words[end].partition("=")[0]):
                if flag not in values and flag[:2] not in values:
                    break
                end += 1 + values.get(words[end], 0)
            if end == at:
                return [name, *words[:at], *words[at + 1 :]]
    return None


def _parse_mixed(parser: _Parser, words: list[str]) -> argparse.Namespace:
    """argparse's usual way takes an optional argument for absent once a flag comes before it."""
    options, extra = parser.parse_known_args(words)
    return parser.parse_intermixed_args(words) if extra else options


def _parse_with_steps(parser: _Parser, words: list[str]) -> argparse.Namespace:
    parser.usage = "%(prog)s [options] [-- COMMAND...]"
    parser.epilog = "With no COMMAND, the target's is used, or one is detected. && chains steps."
    flags, steps = _split(words)
    options, extra = parser.parse_known_args(flags)
    if extra:
        hint = f"A command goes after --, as in `{parser.prog} -- make all`. See also --help."
        raise _wrong_usage(f"Unrecognized arguments: {' '.join(extra)}.", hint)
    options.steps = command.from_words(steps)
    return options


def _split(words: list[str]) -> tuple[list[str], list[str]]:
    end = words.index("--") if "--" in words else len(words)
    return words[:end], words[end + 1 :]


def _without_command(words: list[str]) -> NoReturn:
    listing = "".join(f"\n  {name:10} {each.help}" for name, each in COMMANDS.items())
    parser = _Parser(
        "cachesvc",
        usage="%(prog)s COMMAND [options]",
        description=f"A build cache and artifact analyzer.\n\ncommands:{listing}",
        epilog="`cachesvc COMMAND --help` lists a command's options.",
    )
    parser.add_argument("--version", action="version", version=f"cachesvc {__version__}")
    parser.parse_known_args(words[:1])  # exits after --help or --version
    raise _wrong_usage(
        f"{words[0]!r} is not a command." if words else "No command was given.",
        f"Start with one of {', '.join(COMMANDS)}. See `cachesvc --help`.",
    )


def _wrong_usage(message: str, hint: str) -> CachesvcError:
    return CachesvcError("usage", message, hint=hint)
