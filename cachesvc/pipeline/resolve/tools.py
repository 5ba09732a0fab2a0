"""Identify the tools of a build. A hit starts no process: identities are kept by Stamp."""

import json
import os

import toolchains
from cachesvc.source.digest import digest_of, encode
from cachesvc.store.stamps import Stamps


def identity(stamps: Stamps, tool: toolchains.Tool) -> tuple[str, str]:
    """The tool's version, and one Digest for all the files that make it up."""
    # The inode tells apart the programs that a link has led to.
    subject = f"{tool.name}\0{tool.path}\0{os.stat(tool.path).st_ino}"
    if record := stamps.recall("tool", subject):
        version, files, digest = json.loads(record)
        if digest == _digest(stamps, files):
            return version, digest
    version, files = toolchains.identify(tool)
    digest = _digest(stamps, files)
    stamps.learn("tool", subject, b"", encode([version, files, digest]))
    return version, digest


def _digest(stamps: Stamps, files: tuple[str, ...]) -> str:
    return digest_of(encode([stamps.node(path) for path in files]))
