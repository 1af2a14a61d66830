"""Atomic writes and tar extraction."""

import shutil
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

from omicsrepro.errors import OmicsReproError

STAGING_PREFIX = ".unfinished-"
MAX_ARCHIVE_MEMBERS = 200_000
MAX_ARCHIVE_BYTES = 100_000_000_000


@contextmanager
def create_staging_directory(parent: Path) -> Iterator[Path]:
    """Yield a private, hidden directory in ``parent``, and delete it on exit.

    It is on ``parent``'s file system, so renaming its contents into ``parent`` is atomic.
    """
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=parent, prefix=STAGING_PREFIX) as directory:
        yield Path(directory)


@contextmanager
def write_atomically(destination: Path) -> Iterator[Path]:
    """Yield a path at which to create a file or directory; on success, rename it ``destination``.

    If the block raises, ``destination`` is unchanged.
    """
    with create_staging_directory(destination.parent) as directory:
        yield directory / destination.name
        (directory / destination.name).replace(destination)


def extract_tar(archive_path: Path, output_directory: Path) -> None:
    """Extract the regular files of ``archive_path``, compressed or not, into ``output_directory``.

    Raises:
        OmicsReproError: If a member is a link or lies outside the archive's directory, or the
            archive exceeds ``MAX_ARCHIVE_MEMBERS`` or ``MAX_ARCHIVE_BYTES``.
        OSError: If the archive is damaged.
    """
    output_directory.mkdir(parents=True, exist_ok=True)
    byte_count = 0
    try:
        with tarfile.open(archive_path) as archive:
            for member_count, member in enumerate(archive, start=1):
                byte_count += member.size
                if member_count > MAX_ARCHIVE_MEMBERS or byte_count > MAX_ARCHIVE_BYTES:
                    raise OmicsReproError(
                        f"{archive_path.name} exceeds the limit of {MAX_ARCHIVE_MEMBERS:,} members "
                        f"or {MAX_ARCHIVE_BYTES:,} bytes when extracted."
                    )
                name = PureWindowsPath(member.name)  # It parses both separators, and drives.
                if name.anchor or ".." in name.parts or not (member.isfile() or member.isdir()):
                    raise OmicsReproError(
                        f"{archive_path.name} contains {member.name!r}, which is a link or lies "
                        "outside the archive's directory. Archive the regular files again."
                    )
                # macOS adds a ._ member with each file's extended attributes.
                if (content := archive.extractfile(member)) and not name.name.startswith("._"):
                    destination = output_directory.joinpath(*name.parts)
                    destination.parent.mkdir(parents=True, exist_ok=True)
                    with destination.open("wb") as file:
                        shutil.copyfileobj(content, file)
            while archive.fileobj.read(1 << 20):  # The compressed stream's checksum comes last.
                pass
    except (tarfile.TarError, EOFError) as error:
        raise OSError(str(error)) from error
