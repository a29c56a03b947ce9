"""A loopback proxy that delays or abandons binlog dumps, while other connections pass."""

import contextlib
import queue
import socket
import threading

from harness.dump import COM_BINLOG_DUMP, COM_BINLOG_DUMP_GTID
from harness.fault_proxy import in_background, shut_down
from harness.system import HOST, Port


class DumpProxy:
    """Stands in for `target`. It tells dumps by their request, so its clients must not use TLS.

    `dumped` counts the bytes of dumps that it has passed on, and `dumps` the requests.
    """

    def __init__(self, target):
        self._reservation = Port()
        self.host, self.port = HOST, self._reservation.port
        self.address = self._reservation.address
        self.target = target
        self.dumped = self.dumps = 0
        self.abandon_at = None
        self._links = []
        self._listener = socket.create_server((HOST, self.port))
        self._acceptor = in_background(self._accept)

    def delay_dumps(self):
        """Keep reading the running dumps, but hold their bytes back until `deliver`."""
        for link in self._running_dumps():
            link.flowing.clear()

    def deliver(self):
        for link in list(self._links):
            link.flowing.set()

    def abandon_dumps(self):
        """Make the running dumps half-open: no byte passes, and neither end learns of a close."""
        for link in self._running_dumps():
            link.is_abandoned = True

    def abandon_dump_after(self, size):
        """The same for the dump that is running when that many more bytes have passed."""
        self.abandon_at = self.dumped + size

    def forget_abandoned(self):
        """Let the target find out at last, as when its TCP gives up."""
        for link in list(self._links):
            if link.is_abandoned:
                link.cut()

    def cut(self):
        for link in list(self._links):
            link.cut()

    def close(self):
        shut_down(self._listener)
        self._acceptor.join()
        self._listener.close()
        self.cut()
        self._reservation.close()

    def _running_dumps(self):
        return [link for link in list(self._links) if link.is_dump]

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                link = _Link(self, self._listener.accept()[0])
                self._links.append(link)
                in_background(self._serve, link)

    def _serve(self, link):
        link.serve()
        self._links.remove(link)


class _Link:
    def __init__(self, proxy, client):
        self.proxy, self.client, self.server = proxy, client, socket.socket()
        self.is_dump = self.is_abandoned = False
        self.flowing, self._is_cut = threading.Event(), threading.Event()
        self.flowing.set()
        self._replies = queue.SimpleQueue()

    def serve(self):
        with self.client, self.server, contextlib.suppress(OSError):
            self.server.connect((HOST, self.proxy.target.port))
            for end in (self.client, self.server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threads = [in_background(job) for job in (self._read_replies, self._pass_replies)]
            self._pass_requests()
            if self.is_abandoned:
                self._is_cut.wait()
            self.cut()
            for thread in threads:
                thread.join()

    def cut(self):
        self._is_cut.set()
        self.flowing.set()
        shut_down(self.client, self.server)

    def _pass_requests(self):
        with contextlib.suppress(OSError):
            while data := self.client.recv(1 << 16):
                if data[3:5] in (bytes([0, COM_BINLOG_DUMP]), bytes([0, COM_BINLOG_DUMP_GTID])):
                    self.is_dump = True
                    self.proxy.dumps += 1
                if not self.is_abandoned:
                    self.server.sendall(data)

    def _read_replies(self):
        with contextlib.suppress(OSError):
            while not self.is_abandoned and (data := self.server.recv(1 << 16)):
                self._count(len(data))
                if not self.is_abandoned:
                    self._replies.put(data)
        self._replies.put(None)

    def _count(self, size):
        proxy = self.proxy
        if self.is_dump:
            proxy.dumped += size
            if proxy.abandon_at is not None and proxy.dumped >= proxy.abandon_at:
                self.is_abandoned, proxy.abandon_at = True, None

    def _pass_replies(self):
        with contextlib.suppress(OSError):
            for data in iter(self._replies.get, None):
                self.flowing.wait()
                self.client.sendall(data)
        if not self.is_abandoned:
            self.flowing.wait()
            self.cut()
