"""Downloading one file atomically, with retries, resumption and a checksum."""

import hashlib
import os
import re
import shutil
import time
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from urllib.parse import quote

import pooch
import requests
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from omicsrepro.errors import OmicsReproError
from omicsrepro.filesystem import STAGING_PREFIX, write_atomically
from omicsrepro.progress import create_progress_bar

RETRY_DELAYS = (1.0, 3.0, 9.0)
MAX_RETRY_AFTER_SECONDS = 300
TIMEOUT_SECONDS = 30
_RETRYABLE_STATUSES = {408, 429, 500, 502, 503, 504}
_CHUNK_BYTES = 8192


class DownloadError(OmicsReproError):
    """A download failed. ``status`` is the HTTP error status, if there was one."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


def get_data_directory() -> Path:
    """Return the directory for downloads: ``OMICSREPRO_DATA``, or the user's cache directory."""
    directory = os.environ.get("OMICSREPRO_DATA") or pooch.os_cache("omicsrepro")
    return Path(directory).expanduser().absolute()


def is_offline() -> bool:
    """Return whether ``OMICSREPRO_OFFLINE`` forbids downloads."""
    return os.environ.get("OMICSREPRO_OFFLINE", "").strip().lower() not in {"", "0", "false", "no"}


def is_url(location: str | Path) -> bool:
    """Return whether ``location`` is an HTTP or HTTPS URL."""
    return str(location).lower().startswith(("http://", "https://"))


def has_valid_checksum(path: Path, sha256: str | None) -> bool:
    """Return whether ``path`` is a file whose checksum is ``sha256``, if that is given."""
    return path.is_file() and (sha256 is None or pooch.file_hash(str(path)) == sha256.lower())


def download_file(
    url: str,
    destination: Path,
    *,
    sha256: str | None = None,
    mirror: str | Path | None = None,
    description: str | None = None,
) -> Path:
    """Download a file, unless a valid copy exists, and return ``destination``.

    A connection error or a transient HTTP status is retried three times, after the delay of any
    ``Retry-After`` header. An interrupted transfer resumes, in this call or the next, if ``sha256``
    or the server's ``ETag`` or ``Last-Modified`` can show that the file has not changed.

    Args:
        url: The file's URL.
        destination: The path to write. It never contains an incomplete file.
        sha256: The expected checksum.
        mirror: A directory, or the URL of one, that has a file named like ``destination``. It
            replaces ``url``, and a local directory works offline.
        description: The label of the progress bar. By default, the file's name.

    Raises:
        DownloadError: If the file cannot be downloaded or saved, or its checksum is wrong.
    """
    if has_valid_checksum(destination, sha256):
        return destination
    source: str | Path = url
    if mirror is not None and is_url(mirror):
        source = f"{str(mirror).rstrip('/')}/{quote(destination.name)}"
    elif mirror is not None:
        source = Path(mirror).expanduser() / destination.name
        if not source.is_file():
            raise DownloadError(f"The mirror {mirror} has no file {destination.name}.")
    if isinstance(source, str) and is_offline():
        raise DownloadError(
            f"OMICSREPRO_OFFLINE forbids downloading {source}. Unset it, or copy the file to "
            f"{destination}."
        )
    try:
        with write_atomically(destination) as staged_path:
            if isinstance(source, Path):
                shutil.copyfile(source, staged_path)
            else:
                transfer = _Transfer(source, staged_path, sha256, description or destination.name)
                transfer.run(destination.parent)
            if not has_valid_checksum(staged_path, sha256):
                raise DownloadError(
                    f"The SHA-256 checksum of {source} is not {sha256}, so the file was discarded. "
                    "Retry, or use another mirror."
                )
    except OSError as error:
        raise DownloadError(
            f"Could not save {destination}: {error}. Set OMICSREPRO_DATA to another directory."
        ) from error
    return destination


class _Transfer:
    """One resumable HTTP download. Its state is a directory: the bytes so far, and a validator."""

    def __init__(self, url: str, output_path: Path, sha256: str | None, description: str) -> None:
        self.url, self.output_path = url, output_path
        self.sha256, self.description = sha256, description
        key = hashlib.sha256(f"{url} {sha256}".encode()).hexdigest()[:16]
        self.state_directory = output_path.with_name(STAGING_PREFIX + key)
        self.content_path = self.state_directory / "content"
        self.validator_path = self.state_directory / "validator"

    def run(self, resume_directory: Path) -> None:
        """Write ``output_path``, or else keep the state in ``resume_directory`` for a later run."""
        saved_state = resume_directory / self.state_directory.name
        with suppress(FileNotFoundError):  # Of concurrent processes, only one can rename it.
            saved_state.rename(self.state_directory)
        self.state_directory.mkdir(exist_ok=True)
        self.content_path.touch()
        self.validator_path.touch()
        try:
            self._request_with_retries()
        except BaseException:
            if self._get_resume_offset():
                with suppress(OSError):
                    self.state_directory.rename(saved_state)
            raise
        self.content_path.rename(self.output_path)

    def _get_resume_offset(self) -> int:
        is_verifiable = self.sha256 or self.validator_path.read_bytes()
        return self.content_path.stat().st_size if is_verifiable else 0

    def _request_with_retries(self) -> None:
        delays, max_offset = iter(RETRY_DELAYS), 0
        while True:
            offset = self._get_resume_offset()
            try:
                if not (offset and self._request_remainder(offset)):
                    with self._send_request({}) as response:
                        self._write_body(response, 0)
                return
            except requests.RequestException as error:
                # A transfer that advances is not failing, however often it is interrupted.
                if self._get_resume_offset() > (max_offset := max(max_offset, offset)):
                    delays = iter(RETRY_DELAYS)
                time.sleep(self._get_retry_delay(error, next(delays, None)))

    def _get_retry_delay(self, error: requests.RequestException, delay: float | None) -> float:
        status, cause, retry_after = None, f"no whole response arrived ({error})", 0.0
        if isinstance(error, requests.HTTPError) and error.response is not None:
            status = error.response.status_code
            cause = f"the server returned HTTP {status}"
            with suppress(InvalidHeader, ValueError):
                header = error.response.headers.get("Retry-After", "0")
                retry_after = Retry().parse_retry_after(header)
        if retry_after > MAX_RETRY_AFTER_SECONDS:
            cause += f" and a Retry-After above the limit of {MAX_RETRY_AFTER_SECONDS} seconds"
        elif delay is not None and (status is None or status in _RETRYABLE_STATUSES):
            return max(delay, retry_after)
        raise DownloadError(f"Could not download {self.url}: {cause}.", status) from error

    def _send_request(self, headers: dict[str, str]) -> requests.Response:
        return requests.get(self.url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS)

    def _request_remainder(self, offset: int) -> bool:
        """Request the bytes from ``offset``. Return False if the download must restart."""
        validator = self.validator_path.read_text("utf-8")
        headers = {"Range": f"bytes={offset}-", "Accept-Encoding": "identity"}
        with self._send_request(headers | ({"If-Range": validator} if validator else {})) as reply:
            if reply.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                return False
            if reply.status_code != HTTPStatus.PARTIAL_CONTENT:
                self._write_body(reply, 0)
                return True
            match = re.fullmatch(
                rf"bytes {offset}-\d+/(\d+)", reply.headers.get("Content-Range", "")
            )
            if not match or (validator and _get_validator(reply) not in ("", validator)):
                return False
            self._write_body(reply, offset)
        if self.content_path.stat().st_size < int(match[1]):
            raise requests.ConnectionError("the server sent part of the requested range")
        return has_valid_checksum(self.content_path, self.sha256)

    def _write_body(self, response: requests.Response, offset: int) -> None:
        response.raise_for_status()
        length = int(response.headers.get("Content-Length", 0))
        bar = create_progress_bar(
            total=offset + length if length else None,
            initial=offset,
            description=self.description,
            unit="B",
            unit_scale=True,
        )
        with bar, self.content_path.open("ab" if offset else "wb") as file:
            if not offset:
                self.validator_path.write_text(_get_validator(response), "utf-8")
            for chunk in response.iter_content(_CHUNK_BYTES):
                file.write(chunk)
                bar.update(offset + response.raw.tell() - bar.n if length else len(chunk))


def _get_validator(response: requests.Response) -> str:
    """Return the value for ``If-Range``, which accepts no weak ETag, or an empty string."""
    etag = response.headers.get("ETag", "")
    return etag if etag and not etag.startswith("W/") else response.headers.get("Last-Modified", "")
