"""Hatch's build hook: compiles the tracing library, and does without it if there is no compiler."""

import os
import runpy
import shutil
import tempfile
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_FOLDER = "cachesvc/sandbox/tracing/preload"


class LibraryHook(BuildHookInterface):
    """The wheel keeps the tag `any`: Python never loads a library, and runs without them."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.mkdtemp()
        source = os.path.join(self.root, _FOLDER)
        compile_all = runpy.run_path(os.path.join(source, "build.py"))["compile_all"]
        paths, reason = compile_all(source if version == "editable" else self._scratch)
        if reason:
            self.app.display_warning(reason)
        if version != "editable":
            for path in paths:
                build_data["force_include"][path] = f"{_FOLDER}/{os.path.basename(path)}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        shutil.rmtree(self._scratch)
