"""Reads the command lines of package managers, and stands in for their installs."""

import posixpath
from typing import NamedTuple

from toolchains.node import COMMANDS
from toolchains.node.manifests import INSTALL_HOOKS, MANAGERS

_FOLDER_FLAGS = ("--prefix", "-C", "--dir", "--cwd")
_PARTIAL_FLAGS = ("--omit=", "--prod", "--only=", "--no-optional", "-P")
_INSTALL_VERBS = ("ci", "clean-install", "install", "i")
FOLDER_CHANGE = rf"""(?<![\w-])(?:cd|{"|".join(_FOLDER_FLAGS)})[ =]+["']?([\w@./-]+)"""
# Stands first on a build's PATH, since a script's `npm ci` would fail on a read-only folder.
# It knows a fetched node_modules by one of the writable folders in it.
STAND_IN = f"""#!/bin/sh
name=${{0##*/}} here=${{0%/*}} words= folder=. last= partial=
fail() {{ echo "$name: error: $1" >&2; exit "$2"; }}
real=$(PATH=${{PATH##*"$here":}}; command -v "$name") ||
  fail "A script runs $name, which is not on PATH. Install it." 127
for word do
  case $last in {"|".join(_FOLDER_FLAGS)}) folder=$word ;; *) case $word in
    {"=*|".join(_FOLDER_FLAGS)}=*) folder=${{word#*=}} ;;
    -v|--version|-h|--help|-g|--global) words="$words $word" ;;
    {"*|".join(_PARTIAL_FLAGS)}*) partial=$word ;;
    -*) ;;
    *) words="$words $word" ;;
  esac esac
  last=$word
done
[ "$name$words" = yarn ] && words=" install"
case ${{words# }} in {"|".join(_INSTALL_VERBS)}) if [ -d "$folder/node_modules/.vite-temp" ]; then
  [ -z "$partial" ] || fail "node_modules is installed whole here. Leave out $partial." 1
  cd "$folder" && for hook in {" ".join(INSTALL_HOOKS)}; do
    ! grep -q "\\"$hook\\"[[:space:]]*:" package.json || "$real" run "$hook" || exit
  done
  exit 0
fi esac
exec "$real" "$@"
"""


class CommandLine(NamedTuple):
    program: str  # empty if it is none of these tools
    folder: str
    installs: bool

    @staticmethod
    def of(step: tuple[str, ...]) -> "CommandLine":
        name, folder, words = posixpath.basename(step[0]), "", []
        if name not in MANAGERS:
            return CommandLine(name if name in COMMANDS else "", "", False)
        rest = iter(step[1 : step.index("--")] if "--" in step else step[1:])
        for word in rest:
            flag, _, value = word.partition("=")
            if flag in _FOLDER_FLAGS:
                folder = value or next(rest, "")
            elif word[:1] != "-" or word in ("-v", "--version", "-h", "--help", "-g", "--global"):
                words.append(word)
        bare = name == "yarn" and not words
        is_whole = not any(word.startswith(_PARTIAL_FLAGS) for word in step)
        return CommandLine(name, folder, is_whole and (bare or " ".join(words) in _INSTALL_VERBS))
