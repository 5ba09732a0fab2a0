"""List the places where a debug file may lie, as gdb, lldb and Windows' debuggers have them."""

import ntpath
import os
from collections.abc import Iterable, Iterator, Sequence

from analyzers.inspection import Surroundings
from analyzers.reading.files import File, Files, listing
from analyzers.reading.identity import CodeView, Identity
from analyzers.symbols.unit import Unit

_SYSTEM = "/usr/lib/debug"
_IN_BUNDLE = "Contents/Resources/DWARF"
_SUFFIXES = (".debug", ".dbg")
# A choice: App.app/Contents/MacOS/App and Kit.framework/Versions/A/Kit have their bundles this far
# up, and a unit's folder is rarely further from its program's.
_LEVELS_UP = 4


class Places:
    """`named` are the user's own files and folders, which come first."""

    def __init__(self, path: str, surroundings: Surroundings, named: Sequence[str]) -> None:
        self._files = Files(path, surroundings)
        self._outputs: dict[str, list[str]] = {}
        for output in surroundings.files:
            self._outputs.setdefault(os.path.basename(output).lower(), []).append(output)
        place = surroundings.place
        # A library is usually named through a link, and its debug file after the real one.
        self._own = place if self._files.artifact.is_output else os.path.realpath(place)
        self._named = named
        self._roots = [path for path in named if os.path.isdir(path)]
        self._folders = [*self._roots, self._files.origin]

    def named(self) -> list[File]:
        inside = (path for bundle in self._named for path in self._in_bundle(bundle))
        return list(self._existing((*self._named, *inside)))

    def linked(self, identity: Identity) -> Iterator[File]:
        """By a build id or a debug link, or with the program's own name and a usual suffix."""
        own, origin = os.path.basename(self._own), self._files.origin
        names = [os.path.basename(identity.debug_link.name)] if identity.debug_link else []
        names = list(dict.fromkeys((*names, *(own + suffix for suffix in _SUFFIXES))))
        folders = [*self._folders, f"{origin}/.debug"]
        folders += (root + origin for root in (*self._roots, _SYSTEM))
        beside = (f"{folder}/{name}" for name in names for folder in folders)
        by_id = self._by_id(identity.build_id or "")
        return self._existing((*by_id, *beside, *self._among_outputs(names)))

    def pdbs(self, record: CodeView) -> Iterator[File]:
        stem = os.path.splitext(os.path.basename(self._own))[0]
        names = [name for name in (ntpath.basename(record.path), f"{stem}.pdb") if name]
        key = f"{record.guid.replace('-', '').upper()}{record.age:X}"
        beside = (self._files.find_in_any_case(at, name) for name in names for at in self._folders)
        stored = (f"{root}/{names[0]}/{key}/{names[0]}" for root in self._roots)  # by symstore
        paths = (*(file.path for file in beside if file), *stored, *self._among_outputs(names))
        return self._existing((*paths, record.path))

    def bundles(self) -> Iterator[File]:
        """The dSYM of the program, or of the application or framework that holds it."""
        holders = self._upwards(self._own)
        bundles = [f"{path}.dSYM" for path in holders]
        bundles += (f"{root}/{os.path.basename(b)}" for b in [*bundles] for root in self._roots)
        outputs = self._among_outputs([os.path.basename(self._own)])
        inside = [path for bundle in bundles for path in self._in_bundle(bundle)]
        return self._existing((*inside, *(path for path in outputs if _IN_BUNDLE in path)))

    def shared(self, name: str, file_id: bytes, holder: str) -> Iterator[File]:
        """dwz's file, whose name may count from the file that holds it."""
        folder, base = os.path.dirname(os.path.realpath(holder)), os.path.basename(name)
        paths = [os.path.join(folder, name), *self._by_id(file_id.hex())]
        paths += (root + name.removeprefix(_SYSTEM) for root in self._roots)
        paths += (f"{at}/{base}" for at in (*self._folders, folder))
        return self._existing((*self._named, *paths, *self._among_outputs([base])))

    def packages(self, debug_file: str | None) -> Iterator[File]:
        holders = (self._own, *([debug_file] if debug_file else ()))
        names = [f"{os.path.basename(path)}.dwp" for path in holders]
        paths = [f"{path}.dwp" for path in holders]
        paths += (f"{root}/{name}" for root in self._roots for name in names)
        return self._existing((*paths, *self._among_outputs(names)))

    def split(self, unit: Unit) -> Iterator[File]:
        """A unit's folder may be relative to the project's root, which is above the program."""
        assert unit.split
        name, base = unit.split.file, os.path.basename(unit.split.file)
        paths = [os.path.join(up, unit.folder, name) for up in self._upwards(self._files.origin)]
        paths += (os.path.join(at, each) for at in self._folders for each in (name, base))
        return self._existing((*paths, *self._among_outputs([base])))

    def _by_id(self, digits: str) -> list[str]:
        roots = (*self._folders, _SYSTEM) if digits else ()
        return [f"{root}/.build-id/{digits[:2]}/{digits[2:]}.debug" for root in roots]

    def _in_bundle(self, bundle: str) -> list[str]:
        folder = f"{bundle}/{_IN_BUNDLE}"
        made = (path for paths in self._outputs.values() for path in paths)
        stored = [path for path in made if os.path.dirname(path) == folder]
        return [*stored, *(f"{folder}/{name}" for name in listing(folder))]

    def _among_outputs(self, names: Iterable[str]) -> list[str]:
        return [path for name in names for path in self._outputs.get(name.lower(), ())]

    @staticmethod
    def _upwards(path: str) -> list[str]:
        found = [path]
        while len(found) <= _LEVELS_UP and (above := os.path.dirname(found[-1])) != found[-1]:
            found.append(above)
        return found

    def _existing(self, paths: Iterable[str]) -> Iterator[File]:
        """Each file once, and never the program itself."""
        seen = {self._files.artifact.identity}
        for path in dict.fromkeys(paths):
            if (file := self._files.find(path)) and file.identity not in seen:
                seen.add(file.identity)
                yield file
