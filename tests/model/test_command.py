"""Commands are split as a shell splits them, and what only a shell could do is refused."""

import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cachesvc.model import command
from cachesvc.model.errors import CachesvcError

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=200)
PIECES = [*"ab= \t'\"\\$#~é", "\\\n", "' '", '"\\""', "\\ ", "'$a'", "'\\\n'", '"\\a"', "\\\\"]


def words_of_sh(text):
    done = subprocess.run(["sh", "-fc", f"printf '%s\\0' {text}"], capture_output=True, check=True)
    return tuple(os.fsdecode(done.stdout).split("\0")[:-1])


@pytest.mark.parametrize(
    "text",
    [
        "make  -j4\tall ",
        """cc -DNAME='"a b"' -DQ=\\"x\\" "" ''""",
        r"""cc "a\b" "a\\b" "\$x" '$ORIGIN/../lib' a\ b""",
        "make 'a && b' \"c | d\" e\\;",
        "cmake -B build \\\n  -DA=1",
        "echo 'one\\\ntwo' \"three\\\nfour\" fi\\\nve",
        "echo last\\ ",
        "echo a#b '#c' a~ '~' cost$",
        "make all # it's quick && small",
        "echo 日本\u3000語",
    ],
)
def test_words_are_those_of_a_shell(text):
    assert command.parse(text) == (words_of_sh(text),)


@SEEDED
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_whatever_is_accepted_has_the_words_of_a_shell(arguments):
    try:
        steps = command.parse(f"tool {arguments}")
    except CachesvcError:
        return
    assert steps == (words_of_sh(f"tool {arguments}"),)


@SEEDED
@given(st.lists(st.text("a &|'\"\\\n\r$#~é"), max_size=4))
def test_a_command_that_is_shown_can_be_given_again(words):
    steps = (("tool", *words), ("next",))
    assert command.parse(command.show(steps)) == steps


@pytest.mark.parametrize(
    "text",
    ["a&&b c", "\n a &&\n b c\n", "a \\\r\n && b \\\r\n c", "# first\na && # then\nb c"],
)
def test_steps_are_chained_by_two_ampersands(text):
    assert command.parse(text) == (("a",), ("b", "c"))


def test_words_that_a_shell_has_split_are_not_split_again():
    assert command.from_words(["cc", "a b", "$x", "&&", "ls"]) == (("cc", "a b", "$x"), ("ls",))
    assert command.from_words(["cc 'a b' && ls"]) == (("cc", "a b"), ("ls",))
    assert command.from_words([]) == ()


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("make | tee log", "operator |"),
        ("make || true", "operator ||"),
        ("make; make check", "operator ;"),
        ("make 2>&1", "operator >"),
        ("make -j$(nproc)", "expand"),
        ('make "$TARGET"', "expand"),
        ("make `pwd`", "expand"),
        ("make $@", "expand"),
        ("make -C ~/code", "expand"),
        ("make 'open", "unclosed"),
        ("make\nmake check", "several lines"),
        ("make &&", "empty step"),
        ("", "empty step"),
        ("cd src && make", "only in a shell"),
        ("CC=clang make", "only in a shell"),
        ("make a\0b", "NUL"),
        pytest.param("a" * 100_001, "longer than", id="long"),
    ],
)
def test_what_needs_a_shell_is_refused_with_a_hint(text, complaint):
    with pytest.raises(CachesvcError) as raised:
        command.parse(text)
    assert complaint in raised.value.problem.message
    assert raised.value.problem.hint
