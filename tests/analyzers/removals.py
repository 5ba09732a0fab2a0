"""Programs that are built with and without one cause of size, to check `retained` against."""

from typing import NamedTuple

from analyzers.why.answers import explain
from analyzers.why_records import Inputs, Side
from tests.analyzers.binaries import run

GC = "-ffunction-sections -fdata-sections -Wl,--gc-sections"
_MAIN = "int puts(const char *);\nconst char *label(int);\nint main(int n) { puts(label(n)); }\n"
_CXX_MAIN = """#include <cstdio>
const char *label(int);
int main(int n, char **) { puts(label(n)); }
"""


def _label(headers, cause):
    includes = "".join(f"#include <{header}>\n" for header in headers.split())
    return f"""#include <stdio.h>
#include <string.h>
{includes}
const char *label(int n) {{
    static char text[64];
    snprintf(text, sizeof text, "n%d", n);
#ifdef CAUSE
    {cause}
#endif
    return text;
}}
"""


STREAM = {
    "main.cc": _CXX_MAIN,
    "util.cc": _label(
        "sstream", 'std::ostringstream out; out << "n" << n; strcpy(text, out.str().c_str());'
    ),
}
CXX_REGEX = {
    "main.cc": _CXX_MAIN,
    "util.cc": _label("regex", 'text[0] = std::regex_match(text, std::regex("n+"));'),
}
FILESYSTEM = {
    "main.cc": """#include <cstdio>
#include <string>
#include <vector>
const char *label(int);
int main(int n, char **v) {
    std::vector<std::string> all(v, v + n);
    all.push_back(label(n));
    puts(all.at(1).c_str());
}
""",
    "util.cc": _label("filesystem", "text[0] = std::filesystem::remove_all(text);"),
}
C_REGEX = {
    "main.c": _MAIN,
    "util.c": _label("regex.h", "regex_t compiled; text[0] = regcomp(&compiled, text, 0);"),
}
RESOLVER = {
    "main.c": _MAIN,
    "util.c": _label("netdb.h", 'struct addrinfo *to; text[0] = getaddrinfo(text, "1", 0, &to);'),
}
RUST = {
    "main.rs": """
#[cfg(cause)]
#[inline(never)]
fn label(n: usize) -> usize {
    let out = std::process::Command::new(n.to_string()).env("N", "1").output().unwrap();
    let text = format!("{:e}", String::from_utf8_lossy(&out.stdout).parse::<f64>().unwrap());
    text.to_uppercase().len()
}
#[cfg(not(cause))]
fn label(n: usize) -> usize { n }
fn main() { println!("{}", label(std::env::args().count())); }
"""
}


class Removal(NamedTuple):
    sources: dict[str, str]
    command: str
    name: str  # what to ask about

    def build(self, folder):
        """Return the program with the cause, and the one without."""
        folder.mkdir(exist_ok=True)
        for name, text in self.sources.items():
            (folder / name).write_text(text)
        switch = "--cfg=cause" if self.command.startswith("rustc") else "-DCAUSE"
        compiler, *flags = self.command.split()
        run(compiler, *self.sources, *flags, switch, "-o", "with.exe", cwd=folder)
        run(compiler, *self.sources, *flags, "-o", "without.exe", cwd=folder)
        return folder / "with.exe", folder / "without.exe"


def retained(path, name, *, has_archives=True):
    """Without archives is how a file from another machine is explained."""
    (answer,) = explain(Side(str(path), Inputs(is_complete=not has_archives)), [name])
    return answer.retained


def saved(larger, smaller):
    return larger.stat().st_size - smaller.stat().st_size
