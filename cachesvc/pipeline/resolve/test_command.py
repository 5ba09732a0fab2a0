"""Choose the test command of a request: the one given, a target's, or one that is detected."""

import toolchains
from cachesvc.config.project import Project
from cachesvc.model.errors import CachesvcError
from cachesvc.model.request import Request, TestRequest
from cachesvc.pipeline.resolve.choose import Choice, NeedInput, choose, target_of
from cachesvc.source.tree import Folder
from toolchains.testing import runners


def choose_with_tests(
    project: Project,
    tree: Folder,
    request: Request,
    wanted: TestRequest,
    sources: toolchains.Sources,
) -> Choice:
    """A project that has tests and nothing to build gets a Choice without steps."""
    target = target_of(project, request)
    named = wanted.steps or target.test
    try:
        choice = choose(project, tree, request, sources)
    except (NeedInput, CachesvcError) as error:
        here = "" if target.name else request.directory[len(project.root) + 1 :]
        is_absent = isinstance(error, NeedInput) or error.problem.code == "no_build_found"
        if not (is_absent and tree.folder(here) and (named or runners.detect((), here, sources))):
            raise
        choice = Choice(target, (), here)
    if not named and (found := runners.detect(choice.steps, choice.directory, sources)):
        named = (found,)
    steps = runners.prepared(named, wanted.filter, choice.directory, sources) if named else ()
    return choice._replace(tests=steps)
