import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from omicsrepro.data.catalogue import download


class FileHandler(BaseHTTPRequestHandler):
    """Serves ``server.files``, after each of ``server.faults``: an HTTP status, or "cut".

    Every response has ``server.response_headers``. ``server.range_mode`` selects the reply to a
    ``Range`` header: "ignore", "standard", "unconditional" (no ``If-Range``) or "misaligned".
    """

    def do_GET(self):
        server = self.server
        server.requested_paths.append(self.path)
        server.range_headers.append(self.headers["Range"])
        fault = server.faults.pop(0) if server.faults else None
        body = server.files.get(self.path)
        status, headers = 200, dict(server.response_headers)
        is_current = self.headers["If-Range"] in (None, *headers.values())
        if body is None or isinstance(fault, int):
            status, body = fault or 404, b""
        elif (
            self.headers["Range"]
            and server.range_mode != "ignore"
            and (is_current or server.range_mode == "unconditional")
        ):
            start = int(self.headers["Range"][6:-1]) - (server.range_mode == "misaligned")
            headers["Content-Range"] = f"bytes {start}-{len(body) - 1}/{len(body)}"
            status, body = 206 if start < len(body) else 416, body[start:]
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("OMICSREPRO_OFFLINE", "0")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "RETRY_DELAYS", (0, 0, 0))
    with ThreadingHTTPServer(("127.0.0.1", 0), FileHandler) as server:
        server.files, server.faults, server.requested_paths = {}, [], []
        server.response_headers, server.range_headers, server.range_mode = {}, [], "ignore"
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def empty_data_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("OMICSREPRO_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("OMICSREPRO_OFFLINE", "1")
    return tmp_path / "data"
