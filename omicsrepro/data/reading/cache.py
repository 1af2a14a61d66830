"""The cache of parsed matrices and extracted archives."""

import hashlib
import json
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from omicsrepro.data.catalogue.download import get_data_directory
from omicsrepro.filesystem import STAGING_PREFIX, write_atomically

_ORIGIN_FILE = "origin.json"
_FORMAT_VERSION = 2
_STAGING_TIMEOUT_SECONDS = 86_400


def get_reader_cache_directory() -> Path:
    """Return the directory of the cache entries."""
    return get_data_directory() / "read"


def get_entry_path(path: Path, parameters: object = None) -> Path:
    """Return the entry for the current version of ``path``. An entry that exists is complete."""
    key = repr((_FORMAT_VERSION, _get_signature(path), parameters))
    return get_reader_cache_directory() / hashlib.sha256(key.encode()).hexdigest()[:24]


@contextmanager
def create_entry(entry: Path, path: Path) -> Iterator[Path]:
    """Yield a directory that becomes ``entry``, the cache entry of ``path``, on success."""
    if not entry.exists():
        _evict_stale_entries(path)
    try:
        with write_atomically(entry) as directory:
            directory.mkdir(mode=0o700)  # It holds patient data.
            (directory / _ORIGIN_FILE).write_text(json.dumps(_get_signature(path)), "utf-8")
            yield directory
    except OSError:
        if not entry.exists():  # Otherwise a concurrent process has created it.
            raise


def _evict_stale_entries(replaced_path: Path) -> None:
    for origin_file in list(get_reader_cache_directory().glob(f"*/{_ORIGIN_FILE}")):
        with suppress(OSError, ValueError):
            signature = json.loads(origin_file.read_text("utf-8"))
            path = Path(signature[0])
            if (
                path == replaced_path.resolve()
                or not path.exists()
                or _get_signature(path) != signature
            ):
                shutil.rmtree(origin_file.parent)
    for directory in list(get_reader_cache_directory().glob(f"{STAGING_PREFIX}*")):
        with suppress(OSError):
            if time.time() - directory.stat().st_mtime > _STAGING_TIMEOUT_SECONDS:
                shutil.rmtree(directory)


def _get_signature(path: Path) -> list[object]:
    status = path.stat()
    return [str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns]
