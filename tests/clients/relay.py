"""An HTTP relay on loopback that records the requests that it passes on."""

import contextlib
import http.client
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


@contextlib.contextmanager
def relaying():
    """Yields the relay. Its `target` must be set to a server's host and port before the first request."""
    relay = SimpleNamespace(target=None, requests=[])

    class Handler(BaseHTTPRequestHandler):
        def pass_on(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            with contextlib.closing(http.client.HTTPConnection(relay.target)) as connection:
                connection.request(self.command, self.path, body, dict(self.headers))
                response = connection.getresponse()
                record = SimpleNamespace(method=self.command, headers=str(self.headers), body=body)
                record.path, record.status = self.path, response.status
                relay.requests.append(record)
                self.send_response(response.status)
                self.send_header("content-type", response.getheader("content-type", ""))
                self.end_headers()
                while chunk := response.read1():
                    self.wfile.write(chunk)

        do_GET = do_HEAD = do_POST = pass_on

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        relay.url = f"http://127.0.0.1:{server.server_port}"
        yield relay
        server.shutdown()
