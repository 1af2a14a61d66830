"""The on-disk cache of fold states and results, from which a changed or interrupted run resumes.

An entry is written atomically and carries a checksum. Two processes that write one key write the
same content, so they need no lock.
"""

import hashlib
import os
import pickle
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from omicsrepro.filesystem import STAGING_PREFIX, write_atomically
from omicsrepro.parameter_validation import NonNegativeInt, validate_parameter

DEFAULT_MEGABYTES = 2000
_ENTRY_PATTERN = "[0-9a-f]" * 64 + ".entry"
_CHECKSUM_BYTES = 32


def get_cache_directory() -> Path | None:
    """Return ``OMICSREPRO_CACHE``, by default a user cache directory, or None if it is ``off``."""
    setting = os.environ.get("OMICSREPRO_CACHE", "")
    if setting.lower() == "off":
        return None
    return (
        Path(setting).expanduser().absolute() if setting else user_cache_path("omicsrepro") / "fits"
    )


def get_cache_size() -> int:
    """Return the total size of the cache's entries, in bytes."""
    return sum(size for _, size, _ in Cache(get_cache_directory()).list_entries())


def clear_cache() -> None:
    """Delete every cache entry, and no other file."""
    Cache(get_cache_directory()).evict_entries(0)


def get_max_cache_bytes() -> int:
    """Return the size limit that ``OMICSREPRO_CACHE_MB`` sets, in bytes."""
    setting = os.environ.get("OMICSREPRO_CACHE_MB") or DEFAULT_MEGABYTES
    megabytes = validate_parameter("OMICSREPRO_CACHE_MB", setting, NonNegativeInt, strict=False)
    return megabytes * 1_000_000


@dataclass(frozen=True)
class Cache:
    """A key-value store with least-recently-used eviction. I/O errors count as cache misses.

    Args:
        directory: Where entries are stored. None disables the cache.
    """

    directory: Path | None

    def get(self, key: str) -> Any:
        """Return the value stored under ``key``, or None if it is missing or corrupt."""
        if self.directory is None:
            return None
        path = self.directory / f"{key}.entry"
        try:
            content = path.read_bytes()
        except OSError:
            return None
        with suppress(OSError):
            os.utime(path)
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        return pickle.loads(payload) if checksum == _compute_checksum(key, payload) else None

    def put(self, key: str, value: Any) -> None:
        """Store ``value`` under ``key``."""
        if self.directory is None:
            return
        payload = pickle.dumps(value)
        with suppress(OSError):
            # Entries hold patients' data, so only the owner may read them.
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            with write_atomically(self.directory / f"{key}.entry") as path:
                path.write_bytes(_compute_checksum(key, payload) + payload)

    def list_entries(self) -> list[tuple[float, int, Path]]:
        """Return each entry's last access time, size and path, including partial writes."""
        entries = []
        for pattern in (_ENTRY_PATTERN, f"{STAGING_PREFIX}*/{_ENTRY_PATTERN}"):
            for path in self.directory.glob(pattern) if self.directory else ():
                with suppress(FileNotFoundError):
                    status = path.stat()
                    entries.append((status.st_mtime, status.st_size, path))
        return entries

    def evict_entries(self, max_bytes: int) -> None:
        """Delete the least recently used entries until the rest total at most ``max_bytes``."""
        total_bytes = 0
        for _, size, path in sorted(self.list_entries(), reverse=True):
            total_bytes += size
            if total_bytes > max_bytes or not max_bytes:
                with suppress(OSError):
                    path.unlink()
                    if path.parent != self.directory:
                        path.parent.rmdir()


def _compute_checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()
