"""A team server as a shared cache, with a token that reads and one that writes."""

import itertools
import os
import re
from contextlib import closing, contextmanager
from http.client import HTTPConnection

from tests.compatibility.programs import TODAY, machine
from tests.remote.team import pulled, push
from tests.server.site import Site

FILES = {"Makefile": "out: in\n\tcat in > out\n", "in": "one"}


class Shared(Site):
    def __init__(self, path, size="1 GiB", keys=None, more=""):
        trusted = f"trusted_keys = ['{keys[1]}']\n" if keys else ""
        rates = "calls_per_minute = 60\ncalls_at_once = 4\n"  # which the cache must not feel
        super().__init__(path, f"{trusted}[server]\ncache_size = '{size}'\n{rates}{more}")
        self.keys, self._machines = keys, itertools.count()
        self.reader = self.token("reader", "--role=admin")
        self.writer = self.token("writer", "--cache-writer")
        self.folder = self.bench.store / "server/cache"

    def token(self, *arguments):
        return self.operator.json("token", "create", *arguments)["token"]

    @contextmanager
    def connection(self):
        with closing(HTTPConnection(self.url.removeprefix("http://"), timeout=60)) as made:
            yield made

    def ask(self, method, path, body=None, headers=None, token=None):
        """By default with the least token that the method needs. Gives a response with `body`."""
        token = token or (self.writer if method in ("PUT", "DELETE", "MKCOL") else self.reader)
        with self.connection() as web:
            web.request(method, path, body, {"Authorization": f"Bearer {token}"} | (headers or {}))
            response = web.getresponse()
            response.body = response.read()
            return response

    def status(self, *arguments, **options):
        return self.ask(*arguments, **options).status

    def listed(self, folder, token=None):
        answer = self.ask("PROPFIND", folder, headers={"Depth": "1"}, token=token)
        assert answer.status == 207
        return re.findall("<D:href>(.*?)</D:href>", answer.body.decode())[1:]

    def metric(self, name, **labels):
        pairs = ",".join(f'{key}="{value}"' for key, value in sorted(labels.items()))
        start = f"cachesvc_cache_{name}{{{pairs}}} " if labels else f"cachesvc_cache_{name} "
        lines = self.ask("GET", "/metrics").body.decode().splitlines()
        return sum(float(line.removeprefix(start)) for line in lines if line.startswith(start))

    def machine(self, files=FILES, program=TODAY, **variables):
        return machine(self.path / f"machine{next(self._machines)}", program, files, **variables)

    def member(self, token, files=FILES, program=TODAY, *, in_url=False):
        """A machine whose remote is this server."""
        top = self.url.replace("//", f"//me:{token}@") if in_url else self.url
        variables = {"CACHESVC_REMOTE": f"{top}/remote", "CACHESVC_TRUSTED_KEYS": self.keys[1]}
        variables |= {"CACHESVC_SIGNING_KEY": self.keys[0]}
        return self.machine(
            files, program, **variables | ({} if in_url else {"CACHESVC_TOKEN": token})
        )


def work_through(site, pusher, reader, *, in_url):
    """Everything that a client does with a remote."""
    files = FILES | {"in": os.urandom(8).hex()}
    ci = site.member(site.writer, files, pusher, in_url=in_url)
    laptop = site.member(site.reader, files, reader, in_url=in_url)
    checks = {each["name"]: each["status"] for each in laptop.json("doctor")["checks"]}
    assert checks["remote"] == "ok"
    (built,) = push(ci)
    hit = pulled(laptop)
    assert (laptop / "out").read_text() == files["in"]
    assert "403" in laptop.json("evict", "--remote", hit["build_id"])["error"]["message"]
    before = site.listed("/remote/v1/entries")
    assert ci.json("gc", "--remote", "--max-age=1d")["entries"] == 0
    assert "error" not in ci.json("evict", "--remote", built["build_id"])
    assert len(site.listed("/remote/v1/entries")) == len(before) - 1
    push(ci)
    assert ci.json("gc", "--remote", "--max-size=1kB")["entries"] == len(before)
    assert site.listed("/remote/v1/entries") == site.listed("/remote/v1/blobs") == []
