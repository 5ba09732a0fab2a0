"""Knows build tools: how to detect, find and identify them, and how to read what they leave."""

from toolchains.c.compilers import SHRINKING_FLAGS, is_compiler
from toolchains.c.makefiles import globs_in, rules_among
from toolchains.identity import identify, library_folders
from toolchains.location import locate
from toolchains.records import (
    TOOL_CACHE,
    TRACKERS,
    Diagnostic,
    Fetch,
    Identity,
    Recipe,
    Sources,
    Steps,
    Tool,
    Toolchain,
    ToolchainError,
    Use,
)
from toolchains.registry import (
    BUILD_COMMANDS,
    FLAG_VARIABLES,
    PRESETS,
    apply_preset,
    detect,
    flag_variables,
    is_bookkeeping,
    is_build_command,
    is_fragment,
    missing_step,
    outputs_among,
    parallel_environment,
    parse_log,
    role_of,
)
from toolchains.uses import uses

__all__ = [
    "BUILD_COMMANDS",
    "FLAG_VARIABLES",
    "PRESETS",
    "SHRINKING_FLAGS",
    "TOOL_CACHE",
    "TRACKERS",
    "Diagnostic",
    "Fetch",
    "Identity",
    "Recipe",
    "Sources",
    "Steps",
    "Tool",
    "Toolchain",
    "ToolchainError",
    "Use",
    "apply_preset",
    "detect",
    "flag_variables",
    "globs_in",
    "identify",
    "is_bookkeeping",
    "is_build_command",
    "is_compiler",
    "is_fragment",
    "library_folders",
    "locate",
    "missing_step",
    "outputs_among",
    "parallel_environment",
    "parse_log",
    "role_of",
    "rules_among",
    "uses",
]
