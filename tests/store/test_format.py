"""The stored format, version 1.

A change that fails here needs a new FORMAT, and an update of docs/internals/store.md.
"""

import json

import lmdb
from blake3 import blake3

from cachesvc.store.store import FORMAT


def test_a_build_is_stored_as_version_1_describes(bench):
    project = bench.project({"build.sh": "#!/bin/sh\ncat in in > out\n", "in": "1"})
    key = project.build("--", "./build.sh", expect="miss")["cache"]["key"]
    assert FORMAT == 1
    (store,) = bench.store.iterdir()
    assert store.name == "v1"
    folders = {path.name for path in store.iterdir() if path.is_dir()}
    assert folders == {"blobs", "checkouts", "incoming", "jobs", "locks", "saved", "workspaces"}

    path = str(store / "index.mdb")
    with lmdb.open(path, subdir=False, readonly=True, lib_version=0) as index, index.begin() as txn:
        raw = dict(txn.cursor())
    assert all(value[:16] == blake3(k + b"\0" + value[16:]).digest(16) for k, value in raw.items())
    (name,) = json.loads(raw[f"list/key/{key}".encode()][16:])
    entry = json.loads(raw[f"entry/{name}".encode()][16:])
    assert name == blake3(f"{key}\0{entry['outside']}".encode()).hexdigest(16)
    assert " ".join(entry) == (
        "action build_ms details inside key log outside producer project traced tree"
    )

    blobs = {path.name: path.read_bytes() for path in (store / "blobs").iterdir()}
    assert all(blake3(data).hexdigest() == digest for digest, data in blobs.items())
    details = json.loads(blobs[entry["details"]])
    assert " ".join(details) == (
        "asked located modes notes outputs prebuilt sought steady tested variables warnings "
        "wildcards"
    )
    assert details["outputs"] == [["out", ["f", blake3(b"11").hexdigest(), 2, False]]]
    inside = json.loads(blobs[entry["inside"]])
    assert (inside["cin"], inside["sout"]) == (f"f 1 {blake3(b'1').hexdigest()}", "absent")
