"""A CI job and its readers, each with a store of its own, around one remote."""

import itertools

from cachesvc.remote.keys import generate
from tests.workbench import Workbench

FILES = {"Makefile": "out: in\n\tcat in $(MORE) > out\n", "in": "one", "README": ""}
_NUMBERS = itertools.count()


class Team:
    def __init__(self, path, server):
        self.path, self.server = path, server
        self.secret, self.public = generate()
        self.url = f"{server.url}/team{next(_NUMBERS)}"

    def member(self, files=FILES, patience=60, **variables):
        place = self.path / f"member{next(_NUMBERS)}"
        place.mkdir()
        bench = Workbench(place)
        bench.config.write_text(f"remote_timeout = {patience}\n")
        bench.env |= self.server.env | {"CACHESVC_REMOTE": self.url}
        bench.env |= {"CACHESVC_TRUSTED_KEYS": self.public, **variables}
        return bench.project(files)

    def ci(self, files=FILES, **variables):
        return self.member(files, **{"CACHESVC_SIGNING_KEY": self.secret} | variables)


def push(project, *arguments):
    builds = project.json("prewarm", "--push", *arguments)["builds"]
    assert {each["result"]["status"] for each in builds} == {"success"}, builds
    return [each["result"] for each in builds]


def pulled(project, *arguments):
    result = project.build(*arguments, expect="hit")
    assert result["cache"]["tier"] == "remote"
    return result


def said(result):
    return " ".join(result["notes"])
