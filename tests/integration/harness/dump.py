"""A replication client that shows exactly what a server or a relay sends."""

import itertools
import socket
import struct

from .events import Decoder, encode_gtid_set
from .sql import Session, SqlError
from .wait import TIMEOUT

COM_BINLOG_DUMP = 0x12
COM_REGISTER_SLAVE = 0x15
COM_BINLOG_DUMP_GTID = 0x1e
NON_BLOCKING = 0x01
SEND_ANNOTATE_ROWS = 0x02  # on MySQL this bit asks for the second form of heartbeat
LARGEST_PACKET = 0xffffff
SEMI_SYNC_MAGIC = 0xef

_server_ids = itertools.count(900_001)


def registration(server_id, host, port):
    name = host.encode()
    return struct.pack(f"<BIB{len(name)}sxxH8x", COM_REGISTER_SLAVE, server_id, len(name), name,
                       port)


def file_request(server_id, flags, name="", offset=4):
    return struct.pack("<BIHI", COM_BINLOG_DUMP, offset, flags, server_id) + name.encode()


def gtid_request(server_id, flags, gtids, name="", offset=4):
    """MySQL's request. `gtids` is a set as text, or the bytes to send in its place."""
    encoded = gtids if isinstance(gtids, bytes) else encode_gtid_set(gtids)
    return struct.pack(f"<BHII{len(name)}sQI", COM_BINLOG_DUMP_GTID, flags, server_id, len(name),
                       name.encode(), offset, len(encoded)) + encoded


class DumpClient:
    """Logs in and prepares as a replica would. Make one request, then read events.

    `variables` adds or overrides user variables, and None leaves one unset. `heartbeat` is in
    seconds, and `login` goes to Session. A refusal raises SqlError(code, message), a closed
    connection ConnectionError, and a wrong sequence number or checksum AssertionError.
    """

    def __init__(self, source, flavour, server_id=None, heartbeat=None, semi_sync=False,
                 variables=None, **login):
        self.flavour = flavour
        self.server_id = next(_server_ids) if server_id is None else server_id
        self.session = Session(source.port, **{"user": "repl", **login})
        self.connection_id = self.session.thread_id()
        self._semi_sync = semi_sync
        self._input = bytearray()
        self._sequence = 0

        wanted = {"master_binlog_checksum": self.session.value("SELECT @@global.binlog_checksum"),
                  "mariadb_slave_capability": 4,
                  "master_heartbeat_period": heartbeat and int(heartbeat * 1e9),
                  "rpl_semi_sync_slave": 1 if semi_sync else None,
                  "rpl_semi_sync_replica": 1 if semi_sync else None,
                  **(variables or {})}
        wanted.setdefault("source_binlog_checksum", wanted["master_binlog_checksum"])
        wanted.setdefault("source_heartbeat_period", wanted["master_heartbeat_period"])
        for name, value in wanted.items():
            if value is not None:
                self.session.sql(f"SET @{name} = %s", value)
        self._decoder = Decoder(wanted["master_binlog_checksum"] == "CRC32")
        self.socket = self.session._sock  # PyMySQL has no public way to send other commands

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.session._force_close()

    # Requests. Without `follow` the dump ends at the end of the binlog.

    def register(self, host="127.0.0.1", port=0):
        self.send(registration(self.server_id, host, port))
        self.read_payload()
        return self

    def request_file(self, name="", offset=4, follow=False, flags=None):
        """COM_BINLOG_DUMP. By default annotate events are asked for, as a mirror needs them."""
        self.send(file_request(self.server_id, self._flags(follow, flags), name, offset))
        return self

    def request_gtid(self, gtids="", follow=False, flags=None, name="", offset=4):
        """All that a replica at that GTID position lacks, asked for in the flavour's way."""
        if self.flavour == "mariadb":
            self.session.sql("SET @slave_connect_state = %s", gtids)
            return self.request_file(name, offset, follow, flags)
        self.send(gtid_request(self.server_id, self._flags(follow, flags), gtids, name, offset))
        return self

    def _flags(self, follow, flags):
        if flags is None:
            flags = SEND_ANNOTATE_ROWS if self.flavour == "mariadb" else 0
        return flags | (0 if follow else NON_BLOCKING)

    def acknowledge(self, name, offset):
        """Send a semi-sync acknowledgement."""
        self._send_packet(struct.pack("<BQ", SEMI_SYNC_MAGIC, offset) + name.encode())

    # Reading

    def next_event(self, timeout=TIMEOUT):
        """The next event, or None at the end of the dump. A TimeoutError loses nothing."""
        payload = self.read_payload(timeout)
        if payload[0] == 0xfe:
            return None
        if not self._semi_sync:
            return self._decoder.decode(payload[1:])
        assert payload[1] == SEMI_SYNC_MAGIC
        event = self._decoder.decode(payload[3:])
        event.wants_ack = bool(payload[2])
        if event.wants_ack:
            self._sequence = 1
        return event

    def __iter__(self):
        return iter(self.next_event, None)

    def read_all(self):
        """The events up to the end of the dump."""
        return list(self)

    def read_until(self, wanted):
        """The events up to and with the first for which `wanted(event)` is true."""
        events = []
        for event in self:
            events.append(event)
            if wanted(event):
                return events
        raise AssertionError(f"the dump ended first, after {events[-5:]}")

    # Packets

    def send(self, payload):
        """Send any bytes as a command."""
        self._send_packet(payload)
        self._sequence = 1

    def _send_packet(self, payload):
        self.socket.sendall(struct.pack("<I", len(payload)) + payload)

    def read_payload(self, timeout=TIMEOUT):
        """The next message, joined from its packets."""
        self.socket.settimeout(timeout)
        parts, end, length = [], 0, LARGEST_PACKET
        while length == LARGEST_PACKET:
            self._fill(end + 4)
            length = int.from_bytes(self._input[end:end + 3], "little")
            sequence, expected = self._input[end + 3], (self._sequence + len(parts)) % 256
            self._fill(end + 4 + length)
            parts.append(self._input[end + 4:end + 4 + length])
            end += 4 + length
            is_error = parts[0][:1] == b"\xff"
            assert sequence == expected or is_error, f"packet number {sequence}, not {expected}"
        del self._input[:end]
        self._sequence += len(parts)
        payload = b"".join(parts)
        if is_error:
            message = payload[9:] if payload[3:4] == b"#" else payload[3:]
            raise SqlError(int.from_bytes(payload[1:3], "little"), message.decode(errors="replace"))
        return payload

    def _fill(self, length):
        while len(self._input) < length:
            received = self.socket.recv(1 << 16)
            if not received:
                raise ConnectionError("the source closed the connection")
            self._input += received

    def shrink_receive_buffer(self):
        """Make a client that stops reading hold up its source after kilobytes, not megabytes."""
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
        return self
