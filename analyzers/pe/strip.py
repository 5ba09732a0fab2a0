"""Predict what stripping a PE image saves, by laying it out again without its symbols."""

from collections.abc import Iterator

from analyzers.advice.strip import DEBUG_SECTIONS, appended_size, strip_advice
from analyzers.advice.subject import Subject, aligned
from analyzers.inspection import Advice
from analyzers.pe import tables
from analyzers.reading.binary import Binary

_PE_HEADER_AT = 0x80  # binutils writes its own DOS stub, of this size


def advise(
    binary: Binary, image: tables.Image, subject: Subject, signature_at: int, step: int
) -> Iterator[Advice]:
    """`step` is the alignment of sections in the file."""
    header = image.header
    kept = [
        each for each in image.sections if not each.name.startswith((*DEBUG_SECTIONS, ".symtab"))
    ]
    if not header.symbol_count and not any(
        each.name.startswith(DEBUG_SECTIONS) for each in image.sections
    ):
        return
    headers = _PE_HEADER_AT + header.sections_at - signature_at
    end = aligned(headers + len(kept) * tables.SECTION_HEADER_SIZE, step)
    end += sum(aligned(each.size, step) for each in kept if each.offset)
    if long_names := [each.name for each in kept if len(each.name) > 8]:
        end += 4 + sum(len(name) + 1 for name in long_names)
    _, signature = image.directories.get(tables.SIGNATURE, (0, 0))
    saves = binary.size - appended_size(subject) - signature - end
    yield from strip_advice(subject, saves, is_exact=not signature)
