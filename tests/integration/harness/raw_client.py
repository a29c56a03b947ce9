"""Clients that show each packet of a login and each line of the admin socket."""

import hashlib
import socket
import struct

from .sql import PASSWORD, SqlError
from .system import HOST
from .wait import TIMEOUT

NATIVE, SHA2 = "mysql_native_password", "caching_sha2_password"
COMPRESS, PROTOCOL_41, TLS, SECURE_LOGIN, SWITCH_METHOD = 1 << 5, 1 << 9, 1 << 11, 1 << 15, 1 << 19


def hash_twice(method, password):
    digest = hashlib.sha1 if method == NATIVE else hashlib.sha256
    return digest(digest(password.encode()).digest()).digest()


def proof(method, password, nonce):
    if method == NATIVE:
        once = hashlib.sha1(password.encode()).digest()
        mask = hashlib.sha1(nonce + hash_twice(method, password)).digest()
    elif method == SHA2:
        once = hashlib.sha256(password.encode()).digest()
        mask = hashlib.sha256(hash_twice(method, password) + nonce).digest()
    else:
        return b""
    return bytes(a ^ b for a, b in zip(once, mask))


class RawClient:
    """Connects and reads the greeting. `switches` lists the methods that it was sent on to."""

    def __init__(self, port, host=HOST, source=None):
        self.socket = socket.create_connection((host, port), TIMEOUT, source and (source, 0))
        self.sequence = 0
        self.switches = []
        try:
            version, rest = self.receive()[1:].split(b"\0", 1)
        except SqlError:
            self.close()
            raise
        self.version = version.decode()
        self.id = int.from_bytes(rest[:4], "little")
        self.nonce = rest[4:12] + rest[31:43]
        self.method = rest[44:-1].decode()

    def close(self):
        self.socket.close()

    def send(self, payload):
        self.socket.sendall(struct.pack("<I", len(payload) | self.sequence << 24) + payload)
        self.sequence += 1

    def _read(self, size):
        data = b""
        while len(data) < size:
            more = self.socket.recv(size - len(data))
            if not more:
                raise ConnectionError("the relay closed the connection")
            data += more
        return data

    def receive(self):
        """The next payload. An error packet raises SqlError."""
        header = self._read(4)
        self.sequence = header[3] + 1
        payload = self._read(int.from_bytes(header[:3], "little"))
        if payload[0] == 0xff:
            message = payload[9:] if payload[3:4] == b"#" else payload[3:]
            raise SqlError(int.from_bytes(payload[1:3], "little"), message.decode())
        return payload

    def command(self, payload):
        """Send a command and return the first packet of its answer."""
        self.sequence = 0
        self.send(payload)
        return self.receive()

    def _fixed_fields(self, capabilities=0):
        return struct.pack("<I28x", PROTOCOL_41 | SECURE_LOGIN | SWITCH_METHOD | capabilities)

    def request_tls(self):
        self.send(self._fixed_fields(TLS))
        return self

    def start_tls(self, context):
        self.socket = context.wrap_socket(self.request_tls().socket, server_hostname=HOST)
        return self

    def log_in(self, user="admin", password=PASSWORD, method=None, capabilities=0):
        method = method or self.method
        first = proof(method, password, self.nonce) if method == self.method else b""
        self.send(self._fixed_fields(capabilities) + user.encode() + b"\0" + bytes([len(first)])
                  + first + method.encode() + b"\0")
        answer = self.receive()
        if answer[0] == 0xfe:
            name, nonce, _ = answer[1:].split(b"\0")
            method = name.decode()
            self.switches.append(method)
            self.send(proof(method, password, nonce))
            answer = self.receive()
        if method == SHA2:
            assert answer == b"\x01\x03"
            answer = self.receive()
        assert answer[0] == 0
        return self

    def assert_closed(self):
        """Wait until the relay closes the connection, having sent nothing more."""
        try:
            assert self.socket.recv(1) == b""
        except ConnectionResetError:
            pass


class AdminSocket:
    def __init__(self, relay):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(TIMEOUT)
        self.socket.connect(str(relay.admin_socket))

    def close(self):
        self.socket.close()

    def converse(self, text):
        """Send, stop sending as `nc -N` does, and return all that comes back."""
        self.socket.sendall(text.encode())
        self.socket.shutdown(socket.SHUT_WR)
        with self.socket, self.socket.makefile(encoding="utf-8") as answers:
            return answers.read()
