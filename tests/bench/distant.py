"""A TCP proxy that makes each HTTP request wait, as a store in a distant data centre does."""

import contextlib
import os
import socket
import threading
import time

from harness import HOST

CHUNK = 2**20


class DistantStore:
    """Replies go through the kernel alone, so that this takes little of the processor."""

    def __init__(self, store):
        self.delay = 0
        self._store = store
        self._listener = socket.create_server((HOST, 0), backlog=128)
        self.endpoint = f"http://{HOST}:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                threading.Thread(target=self._pass_requests, args=(client,), daemon=True).start()

    def _pass_requests(self, client):
        with client, socket.create_connection((HOST, self._store.port)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            replies = threading.Thread(target=_splice, args=(server, client), daemon=True)
            replies.start()
            with contextlib.suppress(OSError):
                while sent := client.recv(CHUNK):
                    if sent.startswith((b"GET /", b"PUT /", b"POST /", b"DELETE /")):
                        time.sleep(self.delay)
                    server.sendall(sent)
                server.shutdown(socket.SHUT_RDWR)
            replies.join()


def _splice(source, target):
    pipe_out, pipe_in = os.pipe()
    with contextlib.suppress(OSError):
        while left := os.splice(source.fileno(), pipe_in, CHUNK):
            while left:
                left -= os.splice(pipe_out, target.fileno(), left)
        target.shutdown(socket.SHUT_RDWR)
    os.close(pipe_out)
    os.close(pipe_in)
