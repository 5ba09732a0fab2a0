"""The operator's commands: `serve`, `token` and `audit`."""

import json
import os
import time
from argparse import Namespace

from cachesvc.cli.page import Answer, Page, Span, Table
from cachesvc.cli.views.cells import counted
from cachesvc.config import settings
from cachesvc.model.errors import CachesvcError
from cachesvc.model.result import as_json
from cachesvc.model.units import format_duration, format_size
from cachesvc.server import audit as audits
from cachesvc.server import config
from cachesvc.server.tokens import Grant, Token, Tokens, User

_TOKEN_SECONDS = 90 * 86400  # a choice: a forgotten token lapses within a quarter


def serve(options: Namespace) -> Answer:
    from cachesvc.server import app

    app.serve(app.Options(options.listen, options.tls_cert, options.tls_key, options.plain_http))
    return Answer(None, [], skip_rich=True)


def token(options: Namespace) -> Answer:
    own = settings.load()
    tokens, creates = Tokens(config.load(own).folder), options.action == "create"
    asked: dict[Grant, bool] = {"cache-writer": options.cache_writer, "metrics": options.metrics}
    grants = tuple(name for name, is_asked in asked.items() if is_asked)
    is_extra = not creates and (options.role or grants or options.root or options.expires)
    if (options.user is None) != (options.action == "list") or is_extra:
        hint = "Use `create USER [--role ROLE] [--root DIR]`, `list`, or `revoke USER`."
        raise CachesvcError("usage", "Those arguments do not go together.", hint=hint)
    if options.action == "list":
        return Answer({"tokens": as_json(tokens.all())}, [_tokens(tokens.all())])
    if options.action == "revoke":
        count = tokens.revoke(options.user)
        return Answer({"revoked": count}, [[f"Revoked {counted(count, 'token')}."]], skip_rich=True)
    root = options.root and os.path.expanduser(options.root)
    user = User(options.user, options.role or "viewer", root, grants)
    secret, made = tokens.create(own, user, options.expires or _TOKEN_SECONDS)
    remark = f"# For {made.user} ({made.role}), until {_when(made.expires)}. It is shown only once."
    page = [[remark], [f"CACHESVC_TOKEN={secret}"]]
    return Answer({"token": secret, **as_json(made)}, page, skip_rich=True)


def audit(options: Namespace) -> Answer:
    chosen = config.load(settings.load())
    log = audits.Audit(chosen.folder, chosen.audit_rows)
    wanted = audits.Filter(*(getattr(options, name) for name in audits.Filter._fields))
    calls, by_tool = log.newest(wanted, options.limit), log.tool_totals(wanted)
    return Answer({"calls": as_json(calls), "tools": as_json(by_tool)}, _audit(calls, by_tool))


def _tokens(tokens: list[Token]) -> Table:
    rows = [
        (
            t.id,
            t.user,
            t.role + ", cache writer" * t.cache_writer + ", metrics" * t.metrics,
            Span(_when(t.expires), "red" * (t.expires < time.time())),
            t.root or "",
        )
        for t in tokens
    ]
    return Table("llllw", ("Id", "User", "Role", "Expires", "Root"), rows)


def _audit(calls: list[audits.Call], by_tool: list[audits.ToolTotal]) -> Page:
    if not calls:
        yield ["No such calls."]
        return
    rows = [
        (
            _when(call.time),
            call.user or "-",
            call.tool,
            Span(call.outcome, "red" * call.refused),
            format_duration(round(call.duration_ms)),
            call.project,
            json.dumps(call.arguments, ensure_ascii=False) if call.arguments else "",
        )
        for call in calls
    ]
    yield Table(
        "llllrww", ("Time", "User", "Tool", "Outcome", "Took", "Project", "Arguments"), rows
    )
    yield []
    totals = [
        (
            each.tool,
            f"{each.calls:,}",
            f"{each.refused:,}",
            format_duration(round(each.duration_ms)),
            format_size(each.response_bytes),
        )
        for each in by_tool
    ]
    yield Table("lrrrr", ("Tool", "Calls", "Refused", "Took", "Sent"), totals)


def _when(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))
