import io
import tarfile

import pytest

from omicsrepro import filesystem
from omicsrepro.errors import OmicsReproError


def write_archive(path, names):
    with tarfile.open(path, "w:gz") as archive:
        for name in names:
            member = tarfile.TarInfo(name)
            member.size = 4
            archive.addfile(member, io.BytesIO(b"data"))
    return path


def test_failed_atomic_write_keeps_the_earlier_file(tmp_path):
    destination = tmp_path / "scores.csv"
    with filesystem.write_atomically(destination) as path:
        path.write_text("complete")
    with pytest.raises(KeyboardInterrupt), filesystem.write_atomically(destination) as path:
        path.write_text("partial")
        raise KeyboardInterrupt
    assert destination.read_text() == "complete"
    assert list(tmp_path.iterdir()) == [destination]


def test_extraction_skips_macos_attribute_files(tmp_path):
    archive = write_archive(tmp_path / "study.tar.gz", ["study/rna.csv", "study/._rna.csv"])
    filesystem.extract_tar(archive, tmp_path / "out")
    assert [path.name for path in (tmp_path / "out/study").iterdir()] == ["rna.csv"]


@pytest.mark.parametrize("name", ["../rna.csv", "..\\rna.csv", "C:/rna.csv"])
def test_member_outside_the_archive_directory_is_refused(tmp_path, name):
    with pytest.raises(OmicsReproError, match="outside"):
        filesystem.extract_tar(write_archive(tmp_path / "study.tar.gz", [name]), tmp_path / "out")
    assert not (tmp_path / "rna.csv").exists()


def test_archive_with_a_wrong_checksum_raises_os_error(tmp_path):
    archive = write_archive(tmp_path / "study.tar.gz", ["rna.csv"])
    content = bytearray(archive.read_bytes())
    content[-8] ^= 1
    archive.write_bytes(content)
    with pytest.raises(OSError, match="CRC"):
        filesystem.extract_tar(archive, tmp_path / "out")
