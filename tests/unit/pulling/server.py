"""A store over HTTP, on loopback."""

import contextlib
import threading
import urllib.parse
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    """It serves the store, and is its own proxy."""

    def log_message(self, *arguments):
        pass

    def _answer(self, status, body=b"", sent=None, **headers):
        self.server.requests.append((self.command, self.path, self.headers["Range"]))
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body[:sent])

    @property
    def _file(self):
        return self.server.root / urllib.parse.urlsplit(self.path).path.lstrip("/")

    def do_GET(self):
        if self.server.refusal:
            return self._answer(self.server.refusal[0], **self.server.refusal[1])
        if not self._file.exists():
            return self._answer(404)
        start = int((self.headers["Range"] or "bytes=0-")[6:-1])
        cut = 1 if self.server.cuts and "blobs" in self.path else None
        return self._answer(206 if start else 200, self._file.read_bytes()[start:], cut)

    def do_PUT(self):
        self._file.write_bytes(self.rfile.read(int(self.headers["Content-Length"])))
        self._answer(204)


@contextlib.contextmanager
def serving_store(root):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        vars(server).update(root=root, requests=[], refusal=None, cuts=False)
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()
