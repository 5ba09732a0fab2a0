"""Finding a bundle's source map, and the rows that it gives."""

import base64
import json
from urllib.parse import quote

import pytest

from analyzers.inspection import Surroundings
from analyzers.views import view
from analyzers.web import modules
from analyzers.web.bundles import search
from tests.analyzers.web.samples import LINES, code, source_map

MAP = json.dumps(source_map())
SIZES = {"src/a.js": 24, "src/b.js": 42, "node_modules/@s/p/i.js": 481, "[unmapped]": 12}


def found(folder, files, named=(), **around):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    path = str(folder / "app.js")
    return search(path, Surroundings(path, **around), [str(folder / each) for each in named])


def sizes(folder, files, by="units", **more):
    debug = found(folder, files, **more)
    assert debug.source_map, debug
    rows = {row.name: row.size for row in view(str(folder / "app.js"), by, debug)}
    assert sum(rows.values()) == (folder / "app.js").stat().st_size
    return rows


def test_each_byte_goes_to_its_module_though_columns_count_utf_16(tmp_path):
    files = {"app.js": code(), "app.js.map": MAP}
    assert sizes(tmp_path, files) == sizes(tmp_path, files, "symbols") == SIZES
    assert sizes(tmp_path, files, "packages") == {"@s/p": 481, "[own code]": 66, "[unmapped]": 12}


@pytest.mark.parametrize(
    ("comment", "place"),
    [
        ("//# sourceMappingURL=maps/my%20map.json?v=1\r\n\r\n", "maps/my map.json"),
        ("//@ sourceMappingURL=m.map\n//# sourceURL=app.js", "m.map"),
        ("/*# sourceMappingURL=m.map*/\n", "m.map"),
        ("//# sourceMappingURL=https://example.invalid/assets/m.map", "m.map"),
        ("//# sourceMappingURL=/assets/m.map", "m.map"),
        ("//# sourceMappingURL=renamed.js.map", "app.js.map"),
    ],
)
def test_a_comment_leads_to_the_map(tmp_path, comment, place):
    rows = sizes(tmp_path, {"app.js": code() + comment, place: MAP})
    assert rows == SIZES | {"[source map comment]": len(comment)}


@pytest.mark.parametrize(
    "data", [";charset=utf-8;base64," + base64.b64encode(MAP.encode()).decode(), "," + quote(MAP)]
)
def test_an_inline_map_has_a_row_of_its_own(tmp_path, data):
    comment = f"//# sourceMappingURL=data:application/json{data}\n"
    rows = sizes(tmp_path, {"app.js": code() + comment})
    assert rows == SIZES | {"[inline source map]": len(comment)}


@pytest.mark.parametrize("named", ["maps", "maps/app.js.map"])
def test_the_user_can_name_a_map_or_its_folder(tmp_path, named):
    assert sizes(tmp_path, {"app.js": code(), "maps/app.js.map": MAP}, named=[named]) == SIZES


def test_a_comment_in_a_string_names_no_map(tmp_path):
    text = "let tail = `\n//# sourceMappingURL=${name}.map\n`;\nrun();\n"
    assert not any(found(tmp_path, {"app.js": text}))


def test_a_map_that_may_not_be_read_is_as_good_as_absent(tmp_path):
    files = {"app.js": code() + "//# sourceMappingURL=hidden/m.map", "hidden/m.map": MAP}
    debug = found(tmp_path, files, readable=("/usr",))
    assert (debug.files, debug.refused, debug.missing) == ((), (), ("m.map",))


def test_carriage_returns_and_byte_order_marks_shift_nothing(tmp_path):
    files = {"app.js": "\ufeff" + code().replace("\n", "\r\n"), "app.js.map": "\ufeff)]}'\n" + MAP}
    more = {"src/b.js": 3, "node_modules/@s/p/i.js": 1, "[unmapped]": 4}
    assert sizes(tmp_path, files) == {name: n + more.get(name, 0) for name, n in SIZES.items()}


def test_lines_may_end_as_javascript_ends_them(tmp_path):
    files = {"app.js": code().replace("first\n", "first\u2028"), "app.js.map": MAP}
    assert sizes(tmp_path, files) == SIZES | {"src/b.js": 44}


def test_an_index_map_gives_the_rows_of_a_plain_one(tmp_path):
    parts = [(0, 0, [LINES[0][:2]]), (0, 23, [LINES[0][2:], *LINES[1:]])]
    sections = [{"offset": {"line": y, "column": x}, "map": source_map(p)} for y, x, p in parts]
    index = json.dumps({"version": 3, "sections": sections})
    assert sizes(tmp_path, {"app.js": code(), "app.js.map": index}) == SIZES


def _map(**fields):
    return json.dumps(source_map() | fields)


@pytest.mark.parametrize(
    ("text", "map_text", "reason"),
    [
        ("/* banner */\n" + code(), MAP, "describes other code"),
        (code().replace("`;", "`;x=1;"), MAP, "describes other code"),
        (code() + "//# debugId=aa-1\n", _map(debugId="bb-2"), "describes other code"),
        (code(), MAP[:-9], "it is not JSON"),
        (code(), "[" * 100_000, "it is not JSON"),
        (code(), "{}", "it lacks `sources` or `mappings`"),
        (code(), _map(mappings=""), "it maps no code"),
        (code(), _map(mappings="AA"), "garbled"),
        (code(), _map(mappings="g" * 100_000), "garbled"),
        (code(), _map(sources=["a.js"]), "name a source or a column that cannot be"),
    ],
    ids=range(10),
)
def test_a_map_that_is_damaged_or_of_other_code_is_refused(tmp_path, text, map_text, reason):
    debug = found(tmp_path, {"app.js": text, "app.js.map": map_text})
    assert not debug.files
    assert [reason in each.reason for each in debug.refused] == [True]


@pytest.mark.parametrize(
    ("source", "module", "package"),
    [
        ("webpack://@me/app/./src/a.js?1f3c", "src/a.js", "[own code]"),
        ("webpack://app/webpack/runtime/global", "webpack/runtime/global", "webpack"),
        ("turbopack:///[project]/node_modules/a/i.js", "node_modules/a/i.js", "a"),
        ("..\\..\\node_modules\\@s\\p\\i.js", "node_modules/@s/p/i.js", "@s/p"),
        ("../node_modules/a/node_modules/b/i.js", "node_modules/b/i.js", "b"),
        ("node_modules/.pnpm/@s+p@1.0/node_modules/@s/p/i.js", "node_modules/@s/p/i.js", "@s/p"),
        ("../my_node_modules/\ud800.js", "my_node_modules/\\ud800.js", "[own code]"),
    ],
)
def test_a_source_is_named_alike_by_every_bundler(source, module, package):
    assert (modules.modules([source]), modules.packages([source])) == ([module], [package])


def test_the_copies_of_a_package_are_told_apart():
    nested = ["node_modules/b/i.js", "node_modules/@s/a/node_modules/b/i.js"]
    assert modules.modules(nested) == nested
    assert modules.packages(nested) == ["b", "b (in @s/a)"]
    stored = [f"node_modules/.pnpm/@s+p@{v}/node_modules/@s/p/i.js" for v in ("1.0.0", "2.0.0")]
    assert modules.packages(stored) == ["@s/p@1.0.0", "@s/p@2.0.0"]
