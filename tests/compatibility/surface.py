"""What a program written against cachesvc can rely on, taken from a running cachesvc.

Each function gives plain facts by name. `record` keeps a release's, and the tests ask for the
same of today's program. A later release may have more facts, so names here are only ever added.
"""

import json
import re
import signal
import tomllib

from tests.compatibility.programs import machine, mcp_session, request, serving
from tests.workbench import wait_until

_FILES = {
    "Makefile": "app: main.c value.h\n\t$(CC) -g -Wall -o app main.c\n"
    "random:\n\thead -c 16 /dev/urandom > random\n"
    "slow:\n\t@echo sleeping\n\t@sleep 100\n",
    "main.c": '#include <stdio.h>\n#include "value.h"\n'
    'int main(void) { int unused; printf("%d\\n", VALUE); return 0; }\n',
    "value.h": "#define VALUE 1\n",
    "cachesvc.toml": '[targets.default]\ncommand = "make app"\n'
    '[targets.tight]\ncommand = "make app"\nbudget = { app = "1 KiB" }\n',
}
_BROKEN = {"value.h": "#define VALUE undeclared\n"}

# Every setting, with a value. `settings` fails if the program knows one that is not here.
CONFIG = """\
max_size = "1 GiB"
sandbox = "bubblewrap"
engine = "podman"
allowed_images = ["example.org/*"]
trace = true
mounts = ["/usr/share"]
allowed_commands = ["make"]
extra_commands = ["scons"]
fetch_runs_code = ["pip"]
remote = "file:///nowhere"
remote_timeout = 2.5
trusted_keys = []
signing_key = ""
producer = "ci"
token = "cachesvc-token-0"
temporal = "127.0.0.1:7233"
worker_wait = "30s"
dispatch_at_once = 2
limits = { timeout = "4h", memory = "2G", cpus = 1, processes = 512, log = 1000000 }
[server]
url = "https://build.example.org"
builds = 2
builds_per_user = 1
queue = 8
queue_per_user = 2
calls_per_minute = 600
calls_at_once = 16
upload_size = "500 MB"
registries = ["example.org", "example.org:8443"]
audit_rows = 1000
grace = 10
[server.oauth]
issuer = "https://login.example.org"
audience = "https://build.example.org"
jwks_url = "https://login.example.org/keys"
"""
PROJECT = """\
include = ["/config.h"]
exclude = ["docs/"]
[targets.default]
command = "true"
[targets.full]
command = "make && make check"
env = { CFLAGS = "-Os" }
outputs = ["build/**", "!build/*.o"]
toolchain = "gcc"
image = "example.org/builder:1"
timeout = "15m"
smoke = "app --version"
[targets.full.budget]
app = "2 MiB"
library = { size = "10 MiB", growth = "5%", against = "main" }
"""
_TABLES = {
    "config": ("", "limits", "server", "server.oauth"),
    "project": ("", "targets.full", "targets.full.budget.library"),
}
_ROUTES = (
    *("GET /health", "GET /metrics", "POST /mcp", "GET /sse", "POST /messages"),
    *(f"POST /v1/{name}" for name in ("trees", "blobs", "builds", "outputs", "download")),
)


def flags(program, path):
    """For each command, each spelling of each flag, and whether it takes a value."""
    checkout = machine(path, program)
    listing = checkout.cachesvc("--help").stdout
    commands = {"cachesvc": _flags_in(listing)}
    for name in re.findall(r"^  ([a-z][\w-]*)  +\w", listing, re.M):
        commands[name] = _flags_in(checkout.cachesvc(name, "--help").stdout)
    return commands


def _flags_in(help_text):
    found = {}
    for spellings in re.findall(r"^  (-\S+(?: \S+)*)", help_text, re.M):
        kind = "value" if re.search(r" [A-Z{]", spellings) else "switch"
        found |= dict.fromkeys(re.findall(r"(?<!\S)--?[\w-]+", spellings), kind)
    return found


def settings(program, path):
    """Both TOML files with every key that the program knows, which it lists for an unknown one."""
    checkout, files = machine(path, program), {"config": CONFIG, "project": PROJECT}
    for kind, text in files.items():
        assert refusal_of(checkout, kind, text) is None
        for table in _TABLES[kind]:
            values = tomllib.loads(text)
            for name in filter(None, table.split(".")):
                values = values[name]
            hint = refusal_of(checkout, kind, f"{table}.zzz = 1".lstrip("."))["hint"]
            known = set(hint.removeprefix("Known: ").removesuffix(".").split(", "))
            assert known == set(values), f"Give {known - set(values)} a value in surface.py."
    return files


def refusal_of(checkout, kind, text):
    """The error that a `config` or a `project` file gives, if any. Neither command connects."""
    checkout.bench.config.write_text(text if kind == "config" else "")
    checkout.write({"cachesvc.toml": text if kind == "project" else ""})
    words = ("token", "list") if kind == "config" else ("build", "--dry-run")
    return checkout.json(*words).get("error")


def commands(program, path):
    """Runs every command that prints JSON. Gives how each call ended, and each one's fields."""
    checkout = machine(path, program, _FILES, CACHESVC_REMOTE=f"file://{path}/remote")
    (path / "remote").mkdir()
    checkout.commit()
    endings, fields = {}, {}

    def note(name, command, status, document):
        endings[name] = {"exit": status, **_ending(document)}
        _add_fields(fields.setdefault(command, {}), document)
        return document

    def run(line, *more, when=""):
        command, *words = line.split()
        done = checkout.cachesvc(command, "--json", *words, *more)
        return note(line + when, command, done.returncode, json.loads(done.stdout))

    keys = run("keygen")
    checkout.bench.env["CACHESVC_SIGNING_KEY"] = keys["signing_key"]
    checkout.bench.env["CACHESVC_TRUSTED_KEYS"] = keys["public_key"]
    run("build --dry-run")
    run("prewarm --push --ref main")
    run("clear")
    pulled = run("build --smoke ./app")
    run("build -t tight")
    run("build -t absent")
    run("build --no-such-flag")
    checkout.write({"value.h": "#define VALUE 2\n"})
    run("build", when=", after an edit")
    run("show")
    run("log")
    for view in ("sections", "symbols", "templates", "units", "packages"):
        run(f"report --by {view}")
    run("report app --against app --markdown")
    run("report --html", path / "report.html")
    run("report absent.bin")
    run("matrix --toolchain gcc --smoke ./app")
    run("verify")
    run("build --no-restore -- make random")
    run("verify -- make random")
    run("build --timeout 0.2 -- make slow")
    note("build, interrupted", "build", *_interrupted(checkout))
    checkout.write(_BROKEN)
    run("build", when=", with an error")
    run("matrix --toolchain gcc", when=", with an error")
    run("show", when=", with an error")
    checkout.write({"cachesvc.toml": _FILES["cachesvc.toml"].replace("default", "other")})
    run("build", when=", with several targets")
    run("history --all --limit 0")
    run("stats --since 7d")
    run("evict --remote", pulled["build_id"])
    run("gc --remote --max-age 30d --max-size 1GiB")
    run("gc --max-size 1GiB")
    run("doctor")
    run("skill")
    run("token create ada --role viewer --expires 1d --root", checkout.path)
    run("token list")
    run("token revoke ada")
    return {"endings": endings, "fields": fields}


def _interrupted(checkout):
    process = checkout.start("build", "--json", "--", "make", "slow")
    wait_until(lambda: checkout.json("show")["status"] == "running")
    process.send_signal(signal.SIGINT)
    out, _ = process.communicate(timeout=60)
    return process.returncode, json.loads(out)


def _ending(document):
    """The words of an answer that a script would branch on."""
    cache, error = document.get("cache") or {}, document.get("error") or {}
    words = {
        "status": document.get("status"),
        "error.code": error.get("code"),
        **{f"cache.{name}": cache.get(name) for name in ("outcome", "reason", "tier")},
    }
    return {name: word for name, word in words.items() if word}


def _add_fields(fields, value, path="$"):
    """Gathers the JSON types that are met at each path, such as `$.artifacts[].size`."""
    names = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}
    met = {names.get(type(value), "number"), *fields.get(path, "").split()}
    fields[path] = " ".join(sorted(met))
    if isinstance(value, dict):
        for name, inner in value.items():
            if name != "arguments":  # in the audit, these are whatever the caller sent
                _add_fields(fields, inner, f"{path}.{name}")
    elif isinstance(value, list):
        for inner in value:
            _add_fields(fields, inner, f"{path}[]")


def server(program, path):
    """What each route answers to each role, the metrics, and the fields of the audit."""
    operator, roles = machine(path, program), ("viewer", "builder", "admin")
    tokens = {role: operator.json("token", "create", role, "--role", role) for role in roles}
    tokens = {"nobody": None} | {role: made["token"] for role, made in tokens.items()}
    with serving(operator) as url:
        routes = {
            route: {role: _answer(url, route, token) for role, token in tokens.items()}
            for route in _ROUTES
        }
        metrics = request(url, "GET /metrics", tokens["admin"])[1]
        refusal = json.loads(request(url, "POST /v1/builds", tokens["viewer"])[1])
    fields = {"audit": {}, "refusal": {}}
    _add_fields(fields["audit"], operator.json("audit", "--limit=0"))
    _add_fields(fields["refusal"], refusal)
    kinds = dict(re.findall(r"^# TYPE (cachesvc_\w+) (\w+)", metrics, re.M))
    own = {name: kind for name, kind in kinds.items() if not name.endswith("_created")}
    return {"routes": routes, "metrics": own, "fields": fields}


def _answer(url, route, token):
    """No client sends the empty body that these routes get, so how they take it is left open."""
    status, _ = request(url, route, token)
    has_empty_body = route.startswith("POST") and route != "POST /mcp"
    return "admitted" if has_empty_body and status in (200, 400) else status


def mcp(program, path):
    """The tools as they are declared and as they answer, the prompts and the resources."""
    checkout, endings, fields = machine(path, program, _FILES), {}, {}
    with mcp_session(checkout) as ask:

        def call(tool, when="", **arguments):
            while True:
                reply = ask("tools/call", name=tool, arguments=arguments)
                document = reply["structuredContent"]
                if document.get("status") != "running":
                    break
            endings[tool + when] = {"is_error": reply.get("isError", False), **_ending(document)}
            _add_fields(fields.setdefault(tool, {}), document)
            return document

        call("describe_workspace")
        build_id = call("compile", target="default")["build_id"]
        call("compile", ", with an unknown argument", zzz=1)
        call("get_build", build_id=build_id, wait_seconds=0)
        call("cancel_build", build_id=build_id)
        call("read_log", contains="warning", limit=5)
        call("size_report", by="sections")
        call("smoke_test", command="./app")
        call("build_matrix", toolchains=["gcc"])
        call("cache_stats", since="7d")
        for uri in ("workspace://tree/", "cachesvc://builds/{}/report"):
            (content,) = ask("resources/read", uri=uri.format(build_id))["contents"]
            _add_fields(fields.setdefault(uri, {}), json.loads(content["text"]))
        call("evict_cache", ", with its plan", plan_id=call("evict_cache")["plan_id"])
        tools, prompts = ask("tools/list")["tools"], ask("prompts/list")["prompts"]
        templates = ask("resources/templates/list")["resourceTemplates"]
    return {
        "arguments": {tool["name"]: _declared(tool["inputSchema"]) for tool in tools},
        "outputs": {tool["name"]: _declared(tool["outputSchema"]) for tool in tools},
        "prompts": {
            prompt["name"]: {
                each["name"]: {"required": True} if each.get("required") else {}
                for each in prompt.get("arguments", ())
            }
            for prompt in prompts
        },
        "resources": sorted(each["uriTemplate"] for each in templates),
        "endings": endings,
        "fields": fields,
    }


def _declared(schema, path="$"):
    """A JSON schema as the rules at each path, less its prose."""
    kept = ("enum", "default", "minimum", "maximum")
    types = schema.get("type", [])
    rules = {"type": " ".join(sorted([types] if isinstance(types, str) else types))}
    found = {path: rules | {name: schema[name] for name in kept if name in schema}}
    for name, inner in schema.get("properties", {}).items():
        found |= _declared(inner, f"{path}.{name}")
        if name in schema.get("required", ()):
            found[f"{path}.{name}"]["required"] = True
    if "items" in schema:
        found |= _declared(schema["items"], f"{path}[]")
    return found
