import pytest

from tests.analyzers import programs
from tests.analyzers.binaries import run
from tests.analyzers.programs import named_share, viewed


@pytest.fixture(scope="module")
def go_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("go")


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("system", "arch", "code"),
    [
        ("linux", "amd64", ".text"),
        ("linux", "mips", ".text"),
        ("windows", "amd64", ".text"),
        ("darwin", "arm64", "__TEXT,__text"),
    ],
)
def test_a_stripped_go_program_is_named_by_its_own_table(tmp_path, go_cache, system, arch, code):
    stripped = programs.go(tmp_path, go_cache, system, arch)
    assert named_share(stripped, code) >= 0.99
    assert viewed(stripped, "packages")["runtime"].size > 300_000
    assert viewed(stripped, "templates")["main.Twice[...]"].size > 100
    if system == "windows":  # as esbuild is shipped
        stripped.write_bytes(stripped.read_bytes().replace(b"Go buildinf:", bytes(12)))
        assert named_share(stripped, code) >= 0.99
    whole = programs.go(tmp_path, go_cache, system, arch, flags="")
    listed = run("go", "tool", "nm", "-size", whole).splitlines()
    (size,) = (int(line.split()[1]) for line in listed if line.endswith(" runtime.mallocgc"))
    assert size < viewed(stripped)["runtime.mallocgc"].size < 2 * size
    assert viewed(whole, "units")["runtime"].size > 300_000
