"""The Agent Skill that ships with the package."""

from importlib.resources import files

VERSION = "3"  # raise it, here and in SKILL.md, when the advice changes


def text() -> str:
    return files(__name__).joinpath("SKILL.md").read_text("utf-8")
