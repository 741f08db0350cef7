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
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if server.ranges else 0
        if self.path in server.redirects:
            self._answer(302, Location=server.redirects[self.path])
        elif server.statuses:
            self._answer(server.statuses.pop(0))
        elif start >= len(server.content):
            self._answer(416)
        else:
            self._answer(206 if start else 200, server.content[start:], server.cuts.pop(0) if server.cuts else None)


@contextlib.contextmanager
def serving(content):
    with HTTPServer(("127.0.0.1", 0), _Handler) as server:
        vars(server).update(content=content, requests=[], ranges=True, redirects={}, statuses=[], cuts=[], rates=[])
        server.address = f"127.0.0.1:{server.server_port}"
        server.url = f"http://{server.address}/m.onnx"
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
