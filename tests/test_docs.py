"""The docs, prompts and skill name only what exists, and their links lead somewhere."""

import argparse
import ast
import re
from collections import Counter
from functools import cache
from pathlib import Path
from urllib.parse import unquote

import pytest

from cachesvc.cli.arguments import COMMANDS
from cachesvc.mcp.guidance import PROMPTS
from cachesvc.mcp.server import INSTRUCTIONS
from cachesvc.mcp.tools import TOOLS

CHECKOUT = Path(__file__).parent.parent
README, SKILL = CHECKOUT / "README.md", CHECKOUT / "cachesvc/skill/SKILL.md"
MANUAL = sorted(CHECKOUT.glob("docs/**/*.md"))
PAGES = [*sorted(CHECKOUT.glob("*.md")), SKILL, *MANUAL]
PACKAGES = ("cachesvc", "analyzers", "toolchains")
FOLDERS = (*PACKAGES, "bench", "docs", "examples", "scripts", "tests")
ARGUMENTS = {tool.name: {argument.name for argument in tool.arguments} for tool in TOOLS}

# Add to these when a page names something of another program's.
OTHERS_FLAGS = {"--bin", "--gc-sections", "--no-deps", "--print-memory-usage", "--privileged"}
OTHERS_NAMES = {"binfmt_misc", "env_vars", "setup_requires", "user_version"}
OTHERS_NAMES |= {"npm_config_registry", "pidfd_getfd", "unused_variables"}
OTHERS_NAMES |= {
    "cachesvc_calls_total",
    "cachesvc_cache_evictions_total",
}  # Prometheus adds the ending
NOT_COMMANDS = {"cachesvc shared entry 1"}

FENCE = re.compile(r"^ *```.*?\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
SNAKE = r"[a-z]+(?:_[a-z]+)+"
# A path from the top of the checkout, and perhaps the name of a test in that file.
SOURCE_PATH = re.compile(rf"(?<![\w/.:-])((?:{'|'.join(FOLDERS)})/[\w./*-]*)(?:::(\w+))?")
DOC_PATH = re.compile(r"(?<![\w/.-])docs/[\w/-]+\.md(?:#[\w-]+)?")
# At the start of a command, and up to its end or the `--` before the build's own.
INVOCATION = re.compile(
    r"(?:^[ \t]*|\$ |/bin/|-- |&& |\| |run: |- )cachesvc ([a-z-]+)(.*?)(?= -- | [#>|]| &&|$)",
    re.MULTILINE,
)


def flags_of(command):
    parser = argparse.ArgumentParser()
    for add in command.flags:
        add(parser)
    return set(parser._option_string_actions)


FLAGS = {name: flags_of(command) for name, command in COMMANDS.items()}
FLAGS |= {"--version": set(), "--help": set()}


@cache
def product_names():
    """Modules, fields and whole strings. A word inside a sentence proves nothing."""
    names = set()
    for package in PACKAGES:
        for path in (CHECKOUT / package).rglob("*.py"):
            names.add(path.stem)
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.Constant) and isinstance(node.value, str):
                    names.add(node.value)
                elif isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
                    names.add(node.target.id)
    return names


def spans(text):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", FENCE.sub("", text))]


def command_lines(text):
    for block in FENCE.findall(text):
        yield from INVOCATION.findall(re.sub(r"\\\n|\n(?= +\[?--\w)", " ", block))
    for span in sorted(set(spans(text)) - NOT_COMMANDS):
        is_shortened = span.split()[0] in COMMANDS and " --" in span
        yield from INVOCATION.findall(f"cachesvc {span}" if is_shortened else span)
    for words in re.findall(r'"cachesvc",?\s+"?args"?\s*[:=] \[(.*?)\]', text):
        name, *rest = re.findall(r'"(.*?)"', words)
        yield name, " ".join(rest)


def wrong_commands(text):
    for name, rest in command_lines(text):
        if name not in FLAGS:
            yield f"cachesvc {name}"
            continue
        flags = re.findall(r"(?<![^\s\[])--?[A-Za-z][\w-]*", re.sub(r"'.*?'|\".*?\"", "", rest))
        yield from (f"cachesvc {name} {flag}" for flag in flags if flag not in FLAGS[name])
    known = OTHERS_FLAGS.union(FLAGS, *FLAGS.values())
    for span in spans(text):
        if (flag := re.match(r"--[a-z][\w-]*", span)) and flag[0] not in known:
            yield flag[0]


def wrong_tools(text):
    prose = " ".join(FENCE.sub("", text).split())
    named = {span for span in spans(text) if re.fullmatch(SNAKE, span)}
    yield from sorted(named - product_names() - OTHERS_NAMES)
    yield from (name for name in re.findall(r"\b[Cc]all `(\w+)`", prose) if name not in ARGUMENTS)
    pairs = re.findall(r"`(\w+)` with (?:the |its )?`(\w+)`", prose)
    for tool, cell in re.findall(r"^\| `(\w+)` \|([^|]*)\|.*\|$", text, re.MULTILINE):
        pairs += [(tool, name) for name in spans(cell) if name.isidentifier()]
    for tool, name in pairs:
        if tool in ARGUMENTS and name not in ARGUMENTS[tool]:
            yield f"{tool}({name})"


def wrong_for_agents(text):
    """Guidance speaks only of cachesvc, so a name counts even if it is one word, or unquoted."""
    names = {span for span in spans(text) if span.isidentifier()}
    return sorted((names | set(re.findall(rf"\b{SNAKE}\b", text))) - product_names())


def anchors(page):
    """As GitHub makes them."""
    seen = Counter()
    for heading in re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.MULTILINE):
        words = re.sub(r"\]\(.*?\)", "", heading).strip().lower()
        slug = re.sub(r"[^\w -]", "", words).replace(" ", "-")
        yield f"{slug}-{seen[slug]}" if seen[slug] else slug
        seen[slug] += 1


def broken_links(text, page):
    prose = re.sub(r"`[^`]+`", "", FENCE.sub("", text))
    for inline, defined in re.findall(r"\]\(([^)\s]+)|^\[.+\]: +(\S+)", prose, re.MULTILINE):
        link = inline or defined
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        if re.match(r"[a-z]+:", link):
            continue
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


def dead_paths(text):
    for code in [*spans(text), *FENCE.findall(text)]:
        for match in SOURCE_PATH.finditer(code):
            path, test = match.groups()
            found = next(CHECKOUT.glob(path), None)
            if not found or (test and f"def {test}(" not in found.read_text()):
                yield match[0]


def dead_doc_paths(source):
    links = "\n".join(f"[]({path})" for path in DOC_PATH.findall(source))
    return list(broken_links(links, README))


def faults(text, page=README):
    return [*wrong_commands(text), *wrong_tools(text), *broken_links(text, page), *dead_paths(text)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_names_only_what_exists(page):
    assert faults(page.read_text(), page) == []


def test_the_readme_links_every_page_and_the_guide_first():
    linked = re.findall(r"\]\((docs/[^)#]+\.md)", README.read_text())
    assert linked[0] == "docs/using/guide.md"
    assert {CHECKOUT / path for path in linked} == set(MANUAL)


def test_sources_and_examples_name_only_pages_that_exist():
    # Tests make up projects with docs of their own, so only their opening docstrings count.
    texts = {
        path: ast.get_docstring(ast.parse(path.read_text())) or ""
        for path in CHECKOUT.glob("tests/**/*.py")
    }
    for folder in (*PACKAGES, "bench", "examples", "scripts"):
        for path in (CHECKOUT / folder).rglob("*"):
            if path.is_file() and "__pycache__" not in path.parts:
                texts[path] = path.read_text(errors="replace")
    assert [(path, dead) for path, text in texts.items() for dead in dead_doc_paths(text)] == []


def test_a_dead_page_or_heading_is_found_in_a_source():
    source = "# See docs/gone.md, docs/using/mcp.md#gone and docs/using/mcp.md#tools."
    assert dead_doc_paths(source) == ["docs/gone.md", "docs/using/mcp.md#gone"]


def test_guidance_for_agents_names_only_what_exists():
    texts = [SKILL.read_text(), INSTRUCTIONS, *(prompt.text for prompt in PROMPTS.values())]
    texts += [tool.description for tool in TOOLS]
    assert [fault for text in texts for fault in faults(text) + wrong_for_agents(text)] == []


def test_the_table_of_tools_is_complete():
    text = (CHECKOUT / "docs/using/mcp.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \|([^|]*)\|.*\|$", text, re.MULTILINE)
    listed = {tool: set(re.findall(r"(?:^|,) `([a-z_]+)`", cell)) for tool, cell in rows}
    assert {tool: listed.get(tool) for tool in ARGUMENTS} == ARGUMENTS


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("Run `cachesvc bild`.", "cachesvc bild"),
        ("Run `cachesvc build\n--by symbols`.", "cachesvc build --by"),
        ("See `report --clean`.", "cachesvc report --clean"),
        ("Give `--fast N`.", "--fast"),
        ("```sh\ncachesvc build -z -- make -j2  # --why\n```", "cachesvc build -z"),
        ("```\ncachesvc gc [--remote]\n     [--oldest]\n```", "cachesvc gc --oldest"),
        ("```yaml\n  - run: cachesvc prewarm \\\n  --pull\n```", "cachesvc prewarm --pull"),
        ('`{"command": "cachesvc", "args": ["mcp", "--dir", "."]}`', "cachesvc mcp --dir"),
        ("Then `get_logs` has more.", "get_logs"),
        ("Call `build`.", "build"),
        ("Call `compile` with `build_id`.", "compile(build_id)"),
        ("| `read_log` | `offset`, `lines` | The log |", "read_log(lines)"),
        ("[a](docs/gone.md)", "docs/gone.md"),
        ("[`a`](docs/using/mcp.md#gone)", "docs/using/mcp.md#gone"),
        ("[a](#limits) and [b](#gone)", "#gone"),
        ("See `cachesvc/gone.py`, not `~/.config/cachesvc/config.toml`.", "cachesvc/gone.py"),
        ("See `analyzers/*/gone.py` and `tests/`.", "analyzers/*/gone.py"),
        ("```sh\npytest tests/test_docs.py::test_gone\n```", "tests/test_docs.py::test_gone"),
    ],
)
def test_each_kind_of_fault_is_found(text, fault):
    assert faults(text) == [fault]


def test_an_unquoted_or_short_name_is_found_in_guidance():
    assert wrong_for_agents("Use get_logs, and set `verbosely`.") == ["get_logs", "verbosely"]
