"""Bundles with source maps, written from pieces whose owners are known."""

import json

_DIGITS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
# Each line of a bundle, as pieces with their sources.
LINES = [
    [(None, "(()=>{"), ("../src/a.js", 'let text="é😀日本";'), ("../src/b.js", "show(text);")],
    [("../src/b.js", "let long=`first")],
    [(None, "second line")],
    [("../src/b.js", "`;"), *[("../node_modules/@s/p/i.js", "call(something);")] * 30],
    [(None, "})();")],
]


def _vlq(number):
    rest, text = abs(number) * 2 + (number < 0), ""
    while rest > 31:
        rest, text = rest >> 5, text + _DIGITS[rest & 31 | 32]
    return text + _DIGITS[rest]


def code(lines=LINES):
    return "".join("".join(text for _, text in line) + "\n" for line in lines)


def source_map(lines=LINES):
    sources = list(dict.fromkeys(source for line in lines for source, _ in line if source))
    mappings, last = [], 0
    for line in lines:
        segments, step = [], 0
        for source, text in line:
            if source:
                segments.append(f"{_vlq(step)}{_vlq(sources.index(source) - last)}AA")
                last, step = sources.index(source), 0
            step += len(text.encode("utf-16-le")) // 2
        mappings.append(",".join(segments))
    return {"version": 3, "sources": sources, "mappings": ";".join(mappings)}


def pair(folder):
    """A bundle and its map."""
    (folder / "app.js").write_text(code() + "//# sourceMappingURL=app.js.map\n")
    (folder / "app.js.map").write_text(json.dumps(source_map()))
    return folder / "app.js", folder / "app.js.map"
