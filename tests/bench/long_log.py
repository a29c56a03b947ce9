"""A history of many large files: the big log again and again, with GTID numbers that go on."""

import itertools
import os
import re
import struct
import subprocess
import time
import zlib

from harness import Type, cached_folder
from harness.events import HEADER, MAGIC
from support.many_files import name_of

from .big_log import FIRST_FILE, link_or_copy, with_tables

FILES = 10


class LongLog:
    """`paths` holds the files. Each but the first is made by shift_gtids.c."""

    def __init__(self, bench):
        self.log = bench.big_log()
        self._program = bench.build / "bench/shift_gtids"
        self._format, self._opening = itertools.islice(
            _events(self.log.path.with_name(name_of(2))), 2)
        self._gtids_per_file = _last_number(self.log.near_end) + self.log.after_near_end
        folder = cached_folder(f"{self.log.folder.name}-times-{FILES}", self._write)
        self.paths = [self.log.path, *(folder / name_of(n) for n in range(2, FILES + 1))]

    def end_of(self, files):
        """The GTID position after that many files."""
        return re.sub(r"\d+$", str(files * self._gtids_per_file), self.log.near_end)

    def near_end_of(self, files):
        number = files * self._gtids_per_file - self.log.after_near_end
        return re.sub(r"\d+$", str(number), self.log.near_end)

    def primary(self, lab, files=FILES):
        """A running Server whose history is that many files."""
        server = lab.server(in_memory=False, start=False)
        for path in [*self.paths[:files], *self.log.path.parent.glob("auto.cnf")]:
            link_or_copy(path, server.data_dir / path.name)
        # A server reads its newest file as it starts, so that one is empty.
        with open(server.data_dir / name_of(files + 1), "wb") as file:
            self._write_header(file, files)
            _append(file, Type.STOP, b"")
        (server.data_dir / "bin.index").write_text(
            "".join(f"./{name_of(number)}\n" for number in range(1, files + 2)))
        (server.data_dir / "bin.state").write_text(self.end_of(files) + "\n")  # for MariaDB
        return with_tables(server.start())

    def _write_header(self, file, files_before):
        """In both flavours, the opening GTID state of one source ends with its number."""
        kind, body = self._opening
        number = int.from_bytes(body[-8:], "little") + (files_before - 1) * self._gtids_per_file
        file.write(MAGIC)
        _append(file, *self._format)
        _append(file, kind, body[:-8] + struct.pack("<Q", number))

    def _write(self, folder):
        print(f"  making {FILES - 1} copies of the binlog, which are then cached", flush=True)
        header = itertools.takewhile(
            lambda event: event[0] not in (Type.MARIADB_GTID, Type.MYSQL_GTID),
            _events(self.log.path))
        start = len(MAGIC) + sum(_event_size(body) for _, body in header)
        end = self.log.path.stat().st_size - _event_size(_rotation(FIRST_FILE))
        for before in range(1, FILES):
            with open(self.log.path, "rb", buffering=0) as source, \
                    open(folder / name_of(before + 1), "wb", buffering=0) as file:
                self._write_header(file, before)
                source.seek(start)
                numbers = before * self._gtids_per_file, file.tell(), end - start
                subprocess.run([self._program, *map(str, numbers)], stdin=source, stdout=file,
                               check=True)
                _append(file, Type.ROTATE, _rotation(name_of(before + 2)))
                os.fdatasync(file.fileno())


def _last_number(position):
    return int(re.search(r"\d+$", position)[0])


def _rotation(name):
    return struct.pack("<Q", len(MAGIC)) + name.encode()


def _event_size(body):
    return HEADER.size + len(body) + 4


def _events(path):
    """The type and body of each, read as they are asked for."""
    with open(path, "rb") as file:
        file.seek(len(MAGIC))
        while header := file.read(HEADER.size):
            _, kind, _, size, _, _ = HEADER.unpack(header)
            yield kind, file.read(size - HEADER.size)[:-4]


def _append(file, kind, body):
    size = _event_size(body)
    event = HEADER.pack(int(time.time()), kind, 1, size, file.tell() + size, 0) + body
    file.write(event + struct.pack("<I", zlib.crc32(event)))
