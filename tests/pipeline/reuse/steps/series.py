"""Build a project again and again, for tests that know what each build must make."""

from tests.pipeline.reuse.steps.projects import comment

COMMENT = object()  # an edit that leaves only Replay: see `projects.comment`


def outs(bench, files, *edits, command=()):
    """The words of the file `out` after the first build, and after that of each edit."""
    project, found = bench.project(files), []
    for edit in ({}, *edits):
        project.write(comment(project) if edit is COMMENT else edit)
        project.build("-o", "out", *(("--", *command) if command else ()), expect="miss")
        found.append(" ".join((project / "out").read_text().split()))
    return found
