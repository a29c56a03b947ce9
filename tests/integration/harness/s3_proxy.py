"""An HTTP proxy in front of a real S3 server, for the faults that AWS documents."""

import contextlib
import http.server
import threading

from .object_stores import signed_headers
from .system import HOST


class Exchange:
    """One request. A fault is a function of it that gives `(status, headers, body)`.

    With None the connection is closed unanswered, and so it is after a body that is shorter than
    its content-length.
    """

    def __init__(self, proxy, method, target, headers, body):
        self._proxy = proxy
        self.method, self.target, self.headers, self.body = method, target, headers, body

    def __repr__(self):
        return f"{self.method} {self.target}"

    def forward(self, is_changed=False):
        """The real server's reply. It checks the relay's own signature, unless `is_changed`."""
        headers = self.headers
        if is_changed:
            headers = signed_headers(self.method, self.target, headers)
        with contextlib.closing(self._proxy.store.connect()) as connection:
            connection.request(self.method, self.target, self.body, headers)
            reply = connection.getresponse()
            body = reply.read()
        headers = {name.lower(): value for name, value in reply.getheaders()}
        for name in ("connection", "transfer-encoding", "content-length"):
            headers.pop(name, None)
        return reply.status, headers, body

    def hang(self):
        """Give no answer until the proxy's fault changes."""
        with self._proxy.changed:
            fault = self._proxy.fault
            self._proxy.changed.wait_for(lambda: self._proxy.fault is not fault)


def s3_error(status, code):
    return status, {}, f"<Error><Code>{code}</Code><Message>injected</Message></Error>".encode()


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):  # the relay was killed, or has given up
            super().handle()

    def answer(self):
        length = int(self.headers.get("content-length", 0))
        exchange = Exchange(self.server, self.command, self.path,
                            {name.lower(): value for name, value in self.headers.items()},
                            self.rfile.read(length))
        self.server.requests.append(str(exchange))
        reply = self.server.fault(exchange) if len(exchange.body) == length else None
        self.close_connection = reply is None or "content-length" in reply[1]
        if reply:
            status, headers, body = reply
            self.send_response_only(status)
            for name, value in {"content-length": len(body), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    do_GET = do_PUT = do_POST = do_DELETE = answer


class S3Proxy(http.server.ThreadingHTTPServer):
    """`requests` lists what has come, as "GET /bucket/key"."""

    request_queue_size = 128

    def __init__(self, store):
        super().__init__((HOST, 0), _Handler)
        self.store = store
        self.endpoint = f"http://{HOST}:{self.server_port}"
        self.requests = []
        self.changed = threading.Condition()
        self.fault = Exchange.forward
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def inject(self, fault=None):
        """From now on answer by `fault`, or without one as the server does."""
        with self.changed:
            self.fault = fault or Exchange.forward
            self.changed.notify_all()

    def close(self):
        self.inject(lambda exchange: None)
        self.shutdown()
        self.server_close()
