"""Reads and rewrites Maven's XML files with expat.

Names are taken as Maven takes them: as they are written, whichever namespace they are in. Maven
also knows HTML's entities, such as &oslash;, and loads no DTD.
"""

from collections.abc import Callable, Collection
from typing import Protocol
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat


class MalformedXml(Exception):
    """Says what is wrong and where. It quotes nothing, since the file may hold a password."""


class _Target(Protocol):
    def start(self, tag: str, attributes: dict[str, str], /) -> object: ...
    def data(self, text: str, /) -> object: ...
    def end(self, tag: str, /) -> object: ...


def parse(data: bytes) -> Element:
    builder = TreeBuilder()
    _Reader(data).send_to(builder)
    return builder.close()


def rewrite(
    data: bytes, without: Collection[str] = (), change: Callable[[str], str] = lambda text: text
) -> bytes:
    """In UTF-8, with no comments and none of the elements named, and `change` applied to values.

    The result is written from what was parsed, so Maven can find nothing in it that expat did not.
    Each element stays on its line, so that Maven's messages point to the right one.
    """
    reader = _Reader(data)
    writer = _Writer(reader, without, change)
    reader.send_to(writer)
    return "".join(writer.parts).encode(errors="surrogateescape")


class _Reader:
    """One pass over a document."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._encoding = ""
        self._parser = expat.ParserCreate()

    @property
    def line(self) -> int:
        return self._parser.CurrentLineNumber

    def send_to(self, target: _Target) -> None:
        try:
            try:
                self._parse(self._data, target)
            except ValueError:
                # expat stops at the declaration of a multi-byte encoding, such as GBK.
                self._parser = expat.ParserCreate()
                self._parse(self._data.decode(self._encoding), target)
        except expat.ExpatError as error:
            raise MalformedXml(str(error)) from None
        except (LookupError, ValueError):
            raise MalformedXml("it cannot be read in the encoding that it declares") from None

    def _parse(self, document: bytes | str, target: _Target) -> None:
        parser = self._parser
        parser.specified_attributes = True
        parser.UseForeignDTD(True)  # so that an undeclared entity goes to its handler
        parser.XmlDeclHandler = self._note_encoding
        parser.EntityDeclHandler = self._check_entity
        parser.SkippedEntityHandler = lambda name, _: target.data(self._html_entity(name))
        parser.StartElementHandler = target.start
        parser.CharacterDataHandler = target.data
        parser.EndElementHandler = target.end
        parser.Parse(document, True)

    def _note_encoding(self, _version: str, encoding: str | None, _standalone: int) -> None:
        self._encoding = encoding or ""

    def _check_entity(self, _name: str, _is_parameter: bool, value: str | None, *_: object) -> None:
        """Some POMs declare &oslash; themselves. Longer entities could multiply a file's size."""
        if value is None or len(value) > 1:
            raise MalformedXml(f"an entity may stand for only one character: line {self.line}")

    def _html_entity(self, name: str) -> str:
        from html.entities import entitydefs

        if name not in entitydefs:
            raise MalformedXml(f"undefined entity: line {self.line}")
        return entitydefs[name]


class _Writer:
    def __init__(
        self, reader: _Reader, without: Collection[str], change: Callable[[str], str]
    ) -> None:
        self.parts: list[str] = []
        self._reader = reader
        self._without = without
        self._change = change
        self._text: list[str] = []  # since the last tag, in the pieces that expat gave
        self._line = 1
        self._omitted_depth = 0

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._write_text()
        if self._omitted_depth or tag.rpartition(":")[2] in self._without:
            self._omitted_depth += 1
            return
        self._write("\n" * (self._reader.line - self._line))
        pairs = "".join(f' {k}="{self._escaped(v, quote=True)}"' for k, v in attributes.items())
        self._write(f"<{tag}{pairs}>")

    def data(self, text: str) -> None:
        if not self._omitted_depth:
            self._text.append(text)

    def end(self, tag: str) -> None:
        if self._omitted_depth:
            self._omitted_depth -= 1
        else:
            self._write_text()
            self._write(f"</{tag}>")

    def _write_text(self) -> None:
        self._write(self._escaped("".join(self._text), quote=False))
        self._text.clear()

    def _write(self, text: str) -> None:
        self.parts.append(text)
        self._line += text.count("\n")

    def _escaped(self, value: str, *, quote: bool) -> str:
        from html import escape

        return escape(self._change(value), quote)
