"""The pinned source files of the downloadable cohorts."""

import csv
import posixpath
import tempfile
from functools import cache
from lzma import LZMAError
from pathlib import Path
from typing import NamedTuple

from omicsrepro.data.catalogue.download import (
    DownloadError,
    download_file,
    get_data_directory,
    has_valid_checksum,
    is_url,
)
from omicsrepro.filesystem import extract_tar
from omicsrepro.progress import create_progress_bar

BUNDLE_DIRECTORY = Path(__file__).with_name("bundled")


class SourceFile(NamedTuple):
    """A row of ``sources.tsv``: a relative path, its size in bytes, its checksum and its URL."""

    file: str
    size: int
    sha256: str
    url: str

    @property
    def path(self) -> Path:
        return get_source_directory() / self.file


def get_source_directory() -> Path:
    """Return the directory of the source files. A copy of it can serve as a mirror."""
    return get_data_directory() / "sources"


@cache
def get_source_files(cohort: str) -> tuple[SourceFile, ...]:
    """Return the source files of the cohort named ``cohort``."""
    with open(BUNDLE_DIRECTORY / "sources.tsv", encoding="utf-8", newline="") as file:
        return tuple(
            SourceFile(row["file"], int(row["bytes"]), row["sha256"], row["url"])
            for row in csv.DictReader(file, delimiter="\t")
            if cohort in row["cohort"].split()
        )


def fetch_source_files(
    sources: tuple[SourceFile, ...], mirror: str | Path | None, description: str
) -> None:
    """Download each source file of which the source directory has no valid copy.

    Args:
        sources: The files.
        mirror: A directory or URL to use instead of each file's URL.
        description: The label of the progress bar.
    """
    missing = [source for source in sources if not has_valid_checksum(source.path, source.sha256)]
    if missing and mirror is not None and not is_url(mirror):
        missing = _extract_from_mirror(missing, Path(mirror).expanduser())
    total = sum(source.size for source in missing)
    with create_progress_bar(
        total=total, description=description, unit="B", unit_scale=True
    ) as bar:
        for source in missing:
            directory = mirror
            if mirror is not None and (subdirectory := posixpath.dirname(source.file)):
                directory = f"{str(mirror).rstrip('/')}/{subdirectory}"
            download_file(source.url, source.path, sha256=source.sha256, mirror=directory)
            bar.update(source.size)


def _extract_from_mirror(sources: list[SourceFile], mirror: Path) -> list[SourceFile]:
    """Copy the files that the mirror has only in ``.tar.xz`` archives, and return the others."""
    if not mirror.is_dir():
        raise DownloadError(f"The mirror {mirror} is neither a directory nor an HTTP(S) URL.")
    remaining = {source.file: source for source in sources}
    for archive in sorted(mirror.glob("[!.]*.tar.xz")):
        if all((mirror / name).is_file() for name in remaining):
            break
        with tempfile.TemporaryDirectory() as directory:
            try:
                extract_tar(archive, Path(directory))
            except (OSError, LZMAError) as error:
                raise DownloadError(
                    f"Could not extract {archive}: {error}. If it is damaged, copy it again."
                ) from error
            for path in Path(directory).rglob("*"):
                name = path.name if path.name in remaining else f"{path.parent.name}/{path.name}"
                if not (mirror / name).is_file() and (source := remaining.pop(name, None)):
                    if not has_valid_checksum(path, source.sha256):
                        raise DownloadError(f"{source.file} in {archive} has the wrong checksum.")
                    download_file(source.url, source.path, sha256=source.sha256, mirror=path.parent)
    return list(remaining.values())
