import hashlib
import io
import random
import tarfile
import time
from email.utils import formatdate

import pytest

from omicsrepro.data.catalogue import download
from omicsrepro.data.catalogue.download import DownloadError, download_file
from omicsrepro.data.catalogue.sources import SourceFile, fetch_source_files

BODY = random.Random(0).randbytes(1_000_000)
SHA256 = hashlib.sha256(BODY).hexdigest()


@pytest.fixture
def url(server):
    server.files["/a.bin"] = BODY
    return f"{server.url}/a.bin"


def test_a_file_is_fetched_once_and_quietly(server, url, tmp_path, capfd):
    for _ in range(2):
        assert download_file(url, tmp_path / "new" / "a.bin", sha256=SHA256).read_bytes() == BODY
    assert len(server.requested_paths) == 1
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("sha256", [SHA256, None])
def test_truncated_responses_and_transient_statuses_are_retried(server, url, tmp_path, sha256):
    server.faults = ["cut", 503, "cut"]
    assert download_file(url, tmp_path / "a.bin", sha256=sha256).read_bytes() == BODY


@pytest.mark.parametrize(
    ("fault", "status", "request_count", "message"),
    [(404, 404, 1, "HTTP 404"), (503, 503, 4, "HTTP 503"), ("cut", None, 4, "no whole")],
)
def test_a_failure_reports_its_cause_and_leaves_no_file(
    server, url, tmp_path, fault, status, request_count, message
):
    server.faults = [fault] * 9
    with pytest.raises(DownloadError, match=message) as caught:
        download_file(url, tmp_path / "out" / "a.bin")
    assert (caught.value.status, len(server.requested_paths)) == (status, request_count)
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.parametrize(
    ("headers", "sha256"),
    [({"ETag": '"1"'}, None), ({"Last-Modified": formatdate(0, usegmt=True)}, None), ({}, SHA256)],
)
def test_a_transfer_resumes_for_as_long_as_it_advances(server, url, tmp_path, headers, sha256):
    server.response_headers, server.range_mode, server.faults = headers, "standard", ["cut"] * 5
    assert download_file(url, tmp_path / "a.bin", sha256=sha256).read_bytes() == BODY
    offsets = [int(header[6:-1]) for header in server.range_headers[1:]]
    assert offsets == pytest.approx([len(BODY) * (1 - 0.5**n) for n in range(1, 6)], rel=0.02)


@pytest.mark.parametrize("headers", [{}, {"ETag": 'W/"1"'}])
def test_a_transfer_without_a_validator_restarts(server, url, tmp_path, headers):
    server.response_headers, server.range_mode, server.faults = headers, "standard", ["cut"]
    assert download_file(url, tmp_path / "a.bin").read_bytes() == BODY
    assert server.range_headers == [None, None]


def interrupt_download(server, url, destination, sha256=None):
    server.response_headers, server.faults = {"ETag": '"1"'}, ["cut", 403]
    with pytest.raises(DownloadError, match="HTTP 403"):
        download_file(url, destination, sha256=sha256)
    assert not destination.exists()
    server.range_headers.clear()


def test_a_later_call_resumes(server, url, tmp_path):
    server.range_mode = "standard"
    interrupt_download(server, url, tmp_path / "a.bin")
    assert download_file(url, tmp_path / "a.bin").read_bytes() == BODY
    assert [header[:7] for header in server.range_headers] == ["bytes=4"]
    assert [path.name for path in tmp_path.iterdir()] == ["a.bin"]


@pytest.mark.parametrize("range_mode", ["ignore", "standard", "unconditional", "misaligned"])
@pytest.mark.parametrize(
    ("etag", "body"),
    [('"1"', BODY), ('"2"', BODY[::-1]), ('"2"', b"short")],
    ids=["unchanged", "changed", "shortened"],
)
def test_resuming_never_mixes_versions(server, url, tmp_path, range_mode, etag, body):
    interrupt_download(server, url, tmp_path / "a.bin")
    server.range_mode, server.response_headers = range_mode, {"ETag": etag}
    server.files["/a.bin"] = body
    assert download_file(url, tmp_path / "a.bin").read_bytes() == body


def test_a_corrupt_prefix_restarts_the_transfer(server, url, tmp_path):
    server.range_mode, server.files["/a.bin"] = "standard", BODY[::-1]
    interrupt_download(server, url, tmp_path / "a.bin", SHA256)
    server.files["/a.bin"] = BODY
    assert download_file(url, tmp_path / "a.bin", sha256=SHA256).read_bytes() == BODY


@pytest.mark.parametrize(("header", "expected"), [("60", 60), ("date", 60), ("soon", 0)])
def test_retry_after_sets_the_delay(server, url, tmp_path, monkeypatch, header, expected):
    delays = []
    monkeypatch.setattr(download.time, "sleep", delays.append)
    header = formatdate(time.time() + 60, usegmt=True) if header == "date" else header
    server.response_headers, server.faults = {"Retry-After": header}, [429]
    assert download_file(url, tmp_path / "a.bin").read_bytes() == BODY
    assert delays == pytest.approx([expected], abs=5)


def test_an_excessive_retry_after_raises(server, url, tmp_path):
    server.response_headers, server.faults = {"Retry-After": "3600"}, [503]
    with pytest.raises(DownloadError, match="Retry-After above the limit of 300 seconds"):
        download_file(url, tmp_path / "a.bin")
    assert len(server.requested_paths) == 1


def test_a_wrong_checksum_leaves_no_file(url, tmp_path):
    with pytest.raises(DownloadError, match="checksum"):
        download_file(url, tmp_path / "out" / "a.bin", sha256="0" * 64)
    assert not list((tmp_path / "out").iterdir())


def test_a_damaged_copy_is_replaced(url, tmp_path):
    (tmp_path / "a.bin").write_bytes(BODY[:10])
    assert download_file(url, tmp_path / "a.bin", sha256=SHA256).read_bytes() == BODY


def test_offline_mode_sends_no_request(server, url, tmp_path, monkeypatch):
    monkeypatch.setenv("OMICSREPRO_OFFLINE", "1")
    for mirror in (None, server.url):
        with pytest.raises(DownloadError, match="OMICSREPRO_OFFLINE"):
            download_file(url, tmp_path / "a.bin", mirror=mirror)
    assert not server.requested_paths


def test_a_mirror_url_replaces_the_source_url(server, tmp_path):
    server.files["/copy/a%20b.bin"] = BODY
    download_file(
        f"{server.url}/gone", tmp_path / "a b.bin", sha256=SHA256, mirror=f"{server.url}/copy/"
    )
    assert server.requested_paths == ["/copy/a%20b.bin"]


def test_an_unwritable_directory_raises(url, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(DownloadError, match="OMICSREPRO_DATA"):
        download_file(url, tmp_path / "file" / "a.bin")


class TestMirrorDirectory:
    @pytest.fixture
    def sources(self, server, empty_data_directory):
        return tuple(
            SourceFile(name, len(BODY), SHA256, server.url) for name in ("plain", "archived")
        )

    @pytest.fixture
    def mirror(self, tmp_path):
        (tmp_path / "mirror").mkdir()
        (tmp_path / "mirror" / "plain").write_bytes(BODY)
        return tmp_path / "mirror"

    def write_archive(self, mirror, body):
        with tarfile.open(mirror / "files.tar.xz", "w:xz", preset=0) as archive:
            for name in ("./unlisted", "./archived"):
                member = tarfile.TarInfo(name)
                member.size = len(body)
                archive.addfile(member, io.BytesIO(body))

    def test_plain_and_archived_files_are_copied_offline(self, sources, mirror):
        self.write_archive(mirror, BODY)
        fetch_source_files(sources, mirror, "")
        contents = {path.name: path.read_bytes() for path in sources[0].path.parent.iterdir()}
        assert contents == {"plain": BODY, "archived": BODY}

    def test_an_absent_file_raises(self, sources, mirror):
        with pytest.raises(DownloadError, match="has no file archived"):
            fetch_source_files(sources, mirror, "")

    def test_a_mistyped_mirror_raises(self, sources, mirror):
        with pytest.raises(DownloadError, match="neither a directory"):
            fetch_source_files(sources, mirror / "typo", "")

    def test_an_archived_file_with_a_wrong_checksum_raises(self, sources, mirror):
        self.write_archive(mirror, b"other")
        with pytest.raises(DownloadError, match=r"archived in .* wrong checksum"):
            fetch_source_files(sources, mirror, "")
        assert not sources[1].path.exists()

    @pytest.mark.parametrize("byte_count", [0, 40, 300])
    def test_a_truncated_archive_raises(self, sources, mirror, byte_count):
        self.write_archive(mirror, BODY)
        archive = mirror / "files.tar.xz"
        archive.write_bytes(archive.read_bytes()[:byte_count])
        with pytest.raises(DownloadError, match="damaged"):
            fetch_source_files(sources, mirror, "")
