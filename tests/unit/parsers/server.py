"""A file server on loopback, with the habits that real ones have."""

import contextlib
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def _answer(self, status, body=b"", sent=None, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        body, rate = body[:sent], self.server.rates.pop(0) if self.server.rates else None
        step = int(rate / 20) if rate else len(body) + 1
        with contextlib.suppress(ConnectionError):
            for start in range(0, len(body), step):
                self.wfile.write(body[start : start + step])
                time.sleep(0.05 if rate else 0)

    def do_GET(self):
        server = self.server
        server.requests.append(self.headers)
        asked = self.headers["Range"] if server.ranges else None
        first, last = (asked or "bytes=0-")[6:].split("-")
        start, size = int(first), len(server.content)
        if self.path in server.redirects:
            self._answer(server.redirects_by, Location=server.redirects[self.path])
        elif server.statuses:
            self._answer(server.statuses.pop(0), **server.refusal_headers)
        elif start >= size:
            self._answer(416)
        else:
            body = server.content[start : int(last or size) + 1]
            part = {"Content-Range": f"bytes {start}-{start + len(body) - 1}/{size}"} if asked else {}
            self._answer(206 if asked else 200, body, server.cuts.pop(0) if server.cuts else None, **part)


@contextlib.contextmanager
def serving(content):
    with HTTPServer(("127.0.0.1", 0), _Handler) as server:
        vars(server).update(content=content, requests=[], ranges=True, redirects={}, statuses=[], cuts=[], rates=[])
        vars(server).update(redirects_by=302, refusal_headers={})
        server.address = f"127.0.0.1:{server.server_port}"
        server.url = f"http://{server.address}/m.onnx"
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
