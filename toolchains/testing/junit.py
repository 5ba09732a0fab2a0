"""Reads JUnit XML, as CTest, pytest, Surefire and Gradle write it."""

import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from toolchains.testing.records import Case, Reading, Run, total

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_NOT_IN_XML = r"[\x00-\x08\x0b\x0c\x0e-\x1f]"


def reports(run: Run, pattern: str, refine: Callable[[Case], Case] = lambda c: c) -> Reading | None:
    """Of the made files whose paths end with the pattern."""
    paths = (path for path in run.made if path.endswith(".xml") and re.search(f"{pattern}$", path))
    return total(_reading(run.read(path), refine) for path in paths)


def _reading(text: str, refine: Callable[[Case], Case]) -> Reading | None:
    from xml.etree import ElementTree

    if "<!ENTITY" in text.partition("<testsuite")[0]:  # a few of those can expand to gigabytes
        return None
    try:
        root = ElementTree.fromstring(re.sub(_NOT_IN_XML, "", text))
    except (ElementTree.ParseError, ValueError):
        return None
    return Reading.of(map(refine, _cases(root)))


def _cases(root: "Element") -> Iterator[Case]:
    for element in root.iter("testcase"):
        own, group = element.get("name", ""), element.get("classname", "")
        name = f"{group}.{own}" if group and group != own else own
        faults = [each for each in element if each.tag in ("failure", "error")]
        skipped = element.find("skipped")
        if faults:
            printed = (element.findtext(tag) for tag in ("system-out", "system-err"))
            text = "\n".join(filter(None, (faults[0].text, *printed)))
            yield Case(name, "failed", text, faults[0].get("message", ""))
        elif skipped is not None or element.get("status") in ("disabled", "notrun"):
            yield Case(name, "skipped", "", "" if skipped is None else skipped.get("message", ""))
        else:
            yield Case(name, "passed")
