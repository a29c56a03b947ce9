"""A loopback TCP proxy that damages a link on demand."""

import contextlib
import socket
import threading

from .system import HOST, Port


class FaultProxy:
    """Stands in for `target` wherever a source is expected.

    Faults that count or match bytes act on what the target sends, over all connections, and once.
    `connections` counts the clients accepted, `forwarded` the target's bytes passed on, and
    `faults_done` the one-time faults that have struck. `sent_by_clients` is all that they sent.
    """

    def __init__(self, target):
        self._reservation = Port()
        self.host, self.port = HOST, self._reservation.port
        self.address = self._reservation.address
        self.target = target
        self.connections = self.forwarded = self.faults_done = 0
        self.sent_by_clients = bytearray()
        self.byte_at_a_time = False
        self._lock = threading.Lock()
        self._sockets = set()
        self._flowing = threading.Event()
        self._flowing.set()
        self._fault = None
        self._listener = None
        self.accept()

    def cut(self):
        """Close the open connections. New ones are still accepted."""
        with self._lock:
            shut_down(*self._sockets)

    def refuse(self):
        """Cut, and refuse new connections until `accept`."""
        if self._listener:
            shut_down(self._listener)
            self._acceptor.join()
            self._listener.close()
            self._listener = None
        self.cut()

    def accept(self):
        if not self._listener:
            self._listener = socket.create_server((HOST, self.port))
            self._acceptor = in_background(self._accept_clients, self._listener)

    def narrow(self):
        """Keep the socket buffers of later clients small, so that a long write is taken in parts.

        Linux sizes a sender's buffer by its segments, which on loopback are huge.
        """
        self._listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 536)
        self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        return self

    def retarget(self, target):
        """Cut, and lead new connections to another server, as a moved address does."""
        self.target = target
        self.cut()

    def stall(self):
        """Pass nothing on in either direction, with connections left open, until `resume`."""
        self._flowing.clear()

    def resume(self):
        self._flowing.set()

    def cut_after(self, where, refuse=False):
        """Close the connection after `where`: a count of further bytes, or bytes to look for.

        With `refuse`, the proxy then stays shut until `accept`.
        """
        self._fault = ("refuse" if refuse else "cut", where)

    def stall_after(self, where):
        """Stall after `where`, given as for `cut_after`."""
        self._fault = ("stall", where)

    def corrupt(self, where):
        """Invert the last byte of `where`, given as for `cut_after`."""
        self._fault = ("corrupt", where)

    def close(self):
        self.refuse()
        self.resume()
        self._reservation.close()

    def _accept_clients(self, listener):
        with contextlib.suppress(OSError):
            while True:
                client = listener.accept()[0]
                with self._lock:
                    self.connections += 1
                    self._sockets.add(client)
                in_background(self._serve, client)

    def _serve(self, client):
        with client, socket.socket() as server:
            with contextlib.suppress(OSError):
                server.connect((HOST, self.target.port))
                for end in (client, server):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                requests = in_background(self._pump, client, server, self._pass_request)
                self._pump(server, client, self._pass_reply)
                requests.join()
            with self._lock:
                self._sockets.remove(client)

    def _pump(self, origin, destination, pass_on):
        recent = b""
        with contextlib.suppress(OSError):
            while data := origin.recv(1 << 16):
                pass_on(destination, data, recent)
                recent = (recent + data)[-256:]
        self._flowing.wait()
        shut_down(origin, destination)

    def _pass_request(self, server, data, _recent):
        self._flowing.wait()
        self.sent_by_clients += data
        server.sendall(data)

    def _pass_reply(self, client, data, recent):
        action, end = self._due_fault(data, recent)
        head, tail = bytearray(data[:end]), data[end:]
        if action == "corrupt":
            head[-1] ^= 0xff
        self._send_reply(client, head)
        if action == "stall":
            self.stall()
        elif action == "refuse":
            self.refuse()
        self.faults_done += action is not None
        if action in ("cut", "refuse"):
            raise ConnectionAbortedError
        self._send_reply(client, tail)

    def _due_fault(self, data, recent):
        """The fault that strikes inside `data`, if any, and how many bytes precede it."""
        with self._lock:
            if self._fault is None:
                return None, len(data)
            action, where = self._fault
            if isinstance(where, bytes):
                found = (recent + data).find(where, max(0, len(recent) - len(where) + 1))
                end = None if found < 0 else found + len(where) - len(recent)
            else:
                end = where if where <= len(data) else None
                self._fault = (action, where - len(data))
            if end is None:
                return None, len(data)
            self._fault = None
            return action, end

    def _send_reply(self, client, data):
        step = 1 if self.byte_at_a_time else 1 << 16
        for start in range(0, len(data), step):
            self._flowing.wait()
            client.sendall(data[start:start + step])
        self.forwarded += len(data)


def in_background(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def shut_down(*sockets):
    for end in sockets:
        with contextlib.suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
