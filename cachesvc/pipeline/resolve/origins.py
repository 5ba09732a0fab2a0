"""The places that sources come from: a checkout, an upload, or a git ref of a checkout."""

from typing import TYPE_CHECKING

from cachesvc.config import project as projects
from cachesvc.config import tomlfile
from cachesvc.config.project import CONFIG_NAME, Project
from cachesvc.model.errors import CachesvcError
from cachesvc.pipeline.context import Context, Origin
from cachesvc.pipeline.resolve.scan import scan
from cachesvc.source import git
from cachesvc.source.tree import Folder

if TYPE_CHECKING:
    from cachesvc.store.uploads import Upload


class Checkout(Origin):
    """A folder of this machine, as it is now."""

    takes_outputs = has_git = True

    def project(self, context: Context, directory: str) -> Project:
        root = projects.find_root(directory, context.settings.home, context.rights.root)
        return projects.load(root)

    def tree(self, context: Context, project: Project, mounts: tuple[str, ...]) -> Folder:
        return scan(context, project, mounts, remember=True)


class Uploaded(Origin):
    """A checkout on another machine, whose Tree and files were sent here."""

    takes_outputs = has_git = False

    def __init__(self, upload: "Upload") -> None:
        self._upload = upload

    def project(self, context: Context, directory: str) -> Project:
        upload = self._upload
        node = upload.tree.find(CONFIG_NAME)
        if node and not node.is_file:
            raise CachesvcError("bad_config", f"On a server, {CONFIG_NAME} must be a plain file.")
        if node and upload.fetch:
            upload.fetch(node.content)
        table = tomlfile.load(f"{upload.blobs}/{node.content}" if node else "", CONFIG_NAME)
        project = projects.from_table(upload.root, upload.root, table)
        return project._replace(blobs=upload.blobs, fetch=upload.fetch)

    def tree(self, context: Context, project: Project, mounts: tuple[str, ...]) -> Folder:
        return self._upload.tree


class GitRef(Origin):
    """A commit of a checkout's repository, written out into the temporary folder `top`."""

    takes_outputs, has_git = False, True

    def __init__(
        self, checkout: Project, top: str, commits: dict[str, tuple[str, str]], branch: str
    ) -> None:
        """`commits` has the checkout and the commit of `top`, and of each submodule in it."""
        self._checkout, self._top, self._commits = checkout, top, commits
        self._branch = branch

    def repository(self, top: str) -> str | None:
        return self._commits[top][0] if top in self._commits else None

    def commit(self, top: str) -> str | None:
        return self._commits[top][1] if top in self._commits else None

    def branch(self, top: str) -> str:
        return self._branch if top == self._top else ""

    def project(self, context: Context, directory: str) -> Project:
        checkout, limit = self._checkout, context.rights.root
        if limit:  # the folder that the caller may not leave has its place in the copy too
            limit = self._top + limit[len(git.find_top(checkout.root) or "") :]
        project = projects.load(projects.find_root(directory, context.settings.home, limit))
        return project._replace(identity=checkout.identity, checkout=checkout.root)

    def tree(self, context: Context, project: Project, mounts: tuple[str, ...]) -> Folder:
        return scan(context, project, mounts, remember=False)
