"""Thousands of small generated binlogs, which a real server would take minutes to write."""

import datetime
import struct
import zlib

from harness import Type, wait_until
from harness.events import HEADER, MAGIC

FIRST_TIME = 1_700_000_000
TRANSACTIONS_PER_FILE = 3


def name_of(number):
    return f"bin.{number:06}"


def gtid_in(number):
    """The GTID of that file's second transaction."""
    return f"0-1-{(number - 1) * TRANSACTIONS_PER_FILE + 2}"


def time_of(number):
    """Each file's events are a minute later than those of the one before."""
    time = datetime.datetime.fromtimestamp(FIRST_TIME + 60 * number, datetime.timezone.utc)
    return time.strftime("%Y-%m-%d %H:%M:%S")


def content_of(number):
    content = bytearray(MAGIC)

    def event(kind, body):
        size = HEADER.size + len(body) + 4
        raw = HEADER.pack(FIRST_TIME + 60 * number, kind, 1, size, len(content) + size, 0) + body
        content.extend(raw + struct.pack("<I", zlib.crc32(raw)))

    before = (number - 1) * TRANSACTIONS_PER_FILE
    event(Type.FORMAT_DESCRIPTION, struct.pack("<H50sIB171xB", 4, b"10.11.5-MariaDB-log", 0, 19, 1))
    event(Type.GTID_LIST, struct.pack("<IIIQ", 1, 0, 1, before) if before else bytes(6))
    for sequence in range(before + 1, before + 1 + TRANSACTIONS_PER_FILE):
        event(Type.MARIADB_GTID, struct.pack("<QIB6x", sequence, 0, 0x0c))
        event(Type.WRITE_ROWS_V1, b"rows")
        event(Type.XID, bytes(8))
    event(Type.ROTATE, struct.pack("<Q", len(MAGIC)) + name_of(number + 1).encode())
    return content


def relay_with_files(lab, count, settings=None, timeout=120, first=1):
    """A running relay with no primary, which has adopted and indexed that many MariaDB files."""
    relay = lab.relay(lab.port(), {"scrub.rate": 0, **(settings or {})}, start=False)
    folder = relay.binlog_folder(1)
    folder.mkdir(parents=True)
    for number in range(first, first + count):
        (folder / name_of(number)).write_bytes(content_of(number))
    relay.start()
    wait_until(lambda: relay.row("SHOW INDEX STATUS")["State"] == "ready", "the index", timeout)
    return relay
