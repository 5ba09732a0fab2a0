"""Real projects to measure on, fetched from Debian's source packages when a benchmark runs."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

DOWNLOADS = Path(
    os.environ.get("CACHESVC_BENCH_DIR", Path(tempfile.gettempdir(), "cachesvc-bench"))
)
GIT = ("git", "-c", "user.name=bench", "-c", "user.email=bench@example.org", "-c", "gc.auto=0")


def debian_source(package: str) -> Path:
    """The upstream release that Debian packages, unpacked without Debian's changes."""
    place = DOWNLOADS / "sources" / package
    if not place.exists():
        with tempfile.TemporaryDirectory(dir=_apt_state()) as work:
            _apt("source", "--download-only", "--tar-only", package, cwd=work)
            (tarball,) = (p for p in Path(work).glob("*.orig.tar.*") if p.suffix != ".asc")
            unpacked = Path(work, "unpacked")
            unpacked.mkdir()
            subprocess.run(
                ["tar", "xf", tarball, "--strip-components=1", "-C", unpacked], check=True
            )
            place.parent.mkdir(exist_ok=True)
            unpacked.rename(place)
    return place


def checkout(source: Path, place: Path, files: dict[str, str]) -> Path:
    """A copy of `source` with some more files, as a git repository with one commit."""
    shutil.copytree(source, place, symlinks=True)
    commit_all(place, files)
    return place


def commit_all(place: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (place / name).write_text(text)
    for arguments in (["init", "-q"], ["add", "-Af"], ["commit", "-qm", "Import"]):
        subprocess.run([*GIT, *arguments], cwd=place, check=True)


def _apt_state() -> Path:
    """Source lists for this machine's own mirror, kept apart so that apt's set-up is untouched."""
    state = DOWNLOADS / "apt"
    if not (state / "ready").exists():
        (state / "lists/partial").mkdir(parents=True, exist_ok=True)
        targets = subprocess.check_output(
            [
                "apt-get",
                "indextargets",
                "--format",
                "$(ORIGIN) $(REPO_URI) $(RELEASE) $(COMPONENT)",
            ],
            text=True,
        )
        lines = {
            f"deb-src {rest}\n"
            for origin, _, rest in (line.partition(" ") for line in targets.splitlines())
            # Updates change only the distribution's patches, which are not used.
            if origin in ("Debian", "Ubuntu") and "-" not in rest.split()[1]
        }
        (state / "sources.list").write_text("".join(sorted(lines)))
        _apt("update", cwd=str(state))
        (state / "ready").touch()
    return state


def _apt(*arguments: str, cwd: str) -> None:
    state = DOWNLOADS / "apt"
    options = {
        "Dir::Etc::SourceList": state / "sources.list",
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": state / "lists",
        "Dir::Cache": state,
        "APT::Sandbox::User": "root",
    }
    flags = [f"-o{name}={value}" for name, value in options.items()]
    subprocess.run(["apt-get", "-qq", *flags, *arguments], cwd=cwd, check=True)
