"""Components and what each needs, gathered from sources that overlap."""

from collections import defaultdict
from typing import Literal, NamedTuple

from packageurl import PackageURL

Scope = Literal["required", "optional", "excluded"]
_STRONGEST_FIRST: tuple[Scope, ...] = ("required", "optional", "excluded")


class Component(NamedTuple):
    ref: str  # the same wherever the same thing is met
    type: Literal["application", "library", "file"]
    name: str
    version: str = ""
    group: str = ""
    purl: str = ""
    scope: Scope = "required"
    license: str = ""
    hashes: frozenset[tuple[str, str]] = frozenset()  # sha256 and the like, with hex digits
    facts: frozenset[tuple[str, str]] = frozenset()


def package(type: str, name: str, version: str, **qualifiers: str) -> Component:
    """`name` has its scope, group or host before the last slash."""
    namespace, _, short = name.strip("/").rpartition("/")
    url = PackageURL(type, namespace or None, short, version or None, qualifiers)
    group, name = (namespace, short) if type in ("maven", "npm") else ("", name)
    purl = url.to_string()
    return Component(purl, "library", short if type == "deb" else name, version, group, purl)


class Bill:
    def __init__(self) -> None:
        self.components: dict[str, Component] = {}
        self.needs: defaultdict[str, set[str]] = defaultdict(set)
        self.notes: list[str] = []
        self._versions: defaultdict[str, set[str]] = defaultdict(set)

    def add(self, new: Component) -> str:
        """Gives its ref. What is met twice has all the facts of both, and the stronger scope."""
        old = self.components.get(new.ref, new)
        self.components[new.ref] = old._replace(
            scope=min(old.scope, new.scope, key=_STRONGEST_FIRST.index),
            license=old.license or new.license,
            hashes=old.hashes | new.hashes,
            facts=old.facts | new.facts,
        )
        return new.ref

    def provide(self, new: Component) -> str:
        """Add what may meet another's need, as a copy that is vendored in some archive may not."""
        if new.purl:
            self._versions[_unversioned(new)].add(new.ref)
        return self.add(new)

    def link(self, user: str, used: str) -> None:
        if user != used:
            self.needs[user].add(used)

    def need(self, user: str, wanted: Component) -> None:
        """With no version, it is those of its name that are provided; the shipped ones, if any."""
        known = () if wanted.version else self._versions.get(_unversioned(wanted), ())
        shipped = [ref for ref in known if self.components[ref].scope != "excluded"]
        for each in [wanted._replace(ref=ref) for ref in shipped or known] or [wanted]:
            self.link(user, self.add(each))

    def exclude(self, type: str) -> None:
        """The packages of a type count as not shipped, until they are added again."""
        for ref, each in self.components.items():
            if each.purl.startswith(f"pkg:{type}/"):
                self.components[ref] = each._replace(scope="excluded")


def _unversioned(component: Component) -> str:
    """A package URL escapes every other @ and ?."""
    return component.purl.partition("?")[0].partition("@")[0]
