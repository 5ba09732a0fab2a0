import io
import os
import random
import tarfile

import pytest

from analyzers.archives import tar
from analyzers.archives.streams import GARBLED
from analyzers.reading.binary import Damage
from tests.analyzers.archives.packing import lay_out
from tests.analyzers.binaries import run

DEEP = "é" * 40 + "/" + "d" * 60
FORMS = [
    "--format=ustar",
    "--format=gnu --sparse",
    *(f"--format=posix --sparse-version={version}" for version in ("0.0", "0.1", "1.0")),
]


def read(data):
    return {
        each.name.rstrip("/"): each.link or (each.chunks and b"".join(each.chunks()))
        for each in tar.members(io.BytesIO(data))
    }


@pytest.fixture(params=FORMS)
def packed(request, tmp_path):
    """What GNU tar makes of some files, and what they hold."""
    far = "f" * (9 if "ustar" in request.param else 200)
    files = {f"{DEEP}/a": b"a" * 700, "empty": b"", "link": far, "holes": b""}
    lay_out(tmp_path, files)
    with open(tmp_path / "holes", "r+b") as file:
        for at in range(1, 7):
            os.pwrite(file.fileno(), b"piece %d" % at, at << 14)
        file.truncate(1 << 17)
    os.link(tmp_path / "empty", tmp_path / "same")
    files |= {"holes": (tmp_path / "holes").read_bytes(), "same": "/empty", DEEP: None}
    options = (*request.param.split(), "--no-recursion", "-C", tmp_path)
    run("tar", *options, "-cf", tmp_path / "a.tar", *files)
    return (tmp_path / "a.tar").read_bytes(), files


def test_every_form_of_tar_gives_the_files_that_went_in(packed):
    data, files = packed
    assert read(data) == files


def test_a_garbled_header_with_a_right_checksum_is_read_or_refused(packed):
    original, outcomes = packed[0], set()
    used = [at for at, byte in enumerate(original) if byte]
    for seed in range(150):
        chance, data = random.Random(seed), bytearray(original)
        at = chance.choice(used)
        data[at], start = chance.choice(b"\0\x80\xff -079,=\nSx"), at - at % tar.BLOCK
        if tar.has_header(data[start : start + tar.BLOCK]):
            data[start + 148 : start + 156] = b" " * 8
            data[start + 148 : start + 155] = b"%06o\0" % sum(data[start : start + tar.BLOCK])
        try:
            for each in tar.members(io.BytesIO(data)):
                if each.chunks and each.size < 1 << 20:
                    assert sum(map(len, each.chunks())) == each.size
            outcomes.add("read")
        except GARBLED:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


def test_a_name_that_claims_a_terabyte_is_not_read():
    entry = tarfile.TarInfo("long")
    entry.type, entry.size = tarfile.GNUTYPE_LONGNAME, 1 << 40
    with pytest.raises(Damage, match="garbled"):
        read(entry.tobuf(tarfile.GNU_FORMAT))
