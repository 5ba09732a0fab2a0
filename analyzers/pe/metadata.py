"""Read with lief how a PE image describes itself: its version resource and its signature."""

import re
from collections.abc import Iterator

from lief import PE

from analyzers.inspection import Fact
from analyzers.reading import parsed
from analyzers.reading.binary import text

_STRINGS = {
    "FileDescription": "description",
    "ProductName": "product",
    "CompanyName": "company",
    "ProductVersion": "product_version",
}
_COMMON_NAME = re.compile(r"(?:^|, )CN=((?:\\.|[^,\\])+)")


def version_resource(file: PE.Binary) -> Iterator[Fact]:
    manager = file.resources_manager if file.has_resources else None
    if not isinstance(manager, PE.ResourcesManager) or not manager.has_version:
        return
    for version in manager.version[:1]:
        high, low = version.file_info.file_version_ms, version.file_info.file_version_ls
        yield Fact("file_version", f"{high >> 16}.{high & 0xFFFF}.{low >> 16}.{low & 0xFFFF}")
        strings = version.string_file_info
        for table in [] if strings is None else [*strings.children][:1]:  # one for each language
            for key, name in _STRINGS.items():
                with parsed.decoding("the version resource"):
                    value = (table.get(key) or "").strip("\0 ")
                if value:
                    yield Fact(name, value)


def signatures(file: PE.Binary) -> Iterator[Fact]:
    """Whether the signer is to be trusted is for Windows to say. Expiry is left aside too."""
    states = []
    for signature in file.signatures:
        subjects = [text(each.cert.subject) for each in signature.signers if each.cert is not None]
        names = [m[1].replace("\\", "") if (m := _COMMON_NAME.search(s)) else s for s in subjects]
        found = file.verify_signature(signature, PE.Signature.VERIFICATION_CHECKS.SKIP_CERT_TIME)
        matches = found == PE.Signature.VERIFICATION_FLAGS.OK
        state = "matches the file" if matches else "does not match the file"
        states.append(f"by {' and '.join(names) or 'an unnamed signer'}, {state}")
    if states:
        yield Fact("signature", "; ".join(dict.fromkeys(states)))
