"""Ingest with 100,000 open gaps, and with jumps of 10^15, against the same log without them."""

import mmap
import shutil
import struct
import time
import zlib

from harness import Type
from harness.events import HEADER, MAGIC

from .bench_index_size import index_percentage
from .big_log import FIRST_FILE
from .frame import LONG_WAIT, PLAIN_LINK

GAPS = 100_000
# A MySQL server walks a source's intervals as a list, and could not start with them all in one.
SOURCES = 100
# The primary sets the pace, and varies by more from round to round than the goal allows.
TIMES_MORE_ROUNDS = 3


def renumber(log, count, step):
    """Deal the first transactions out to new sources, whose numbers rise by `step`."""
    offset, done = len(MAGIC), 0
    while done < count:
        _, kind, _, size, _, _ = HEADER.unpack_from(log, offset)
        if kind in (Type.MARIADB_GTID, Type.MYSQL_GTID):
            source, number = done % SOURCES + 1, done // SOURCES * step + 1
            if kind == Type.MARIADB_GTID:
                struct.pack_into("<QI", log, offset + HEADER.size, number, source)
            else:
                struct.pack_into("<x8xQQ", log, offset + HEADER.size, source, number)
            end = offset + size - 4
            struct.pack_into("<I", log, end, zlib.crc32(log[offset:end]))
            done += 1
        offset += size


def primary_with_jumps(bench, gaps, step):
    """It gets only the first file, so that it reads its GTID state from there."""
    server = bench.lab.server(in_memory=False, start=False)
    folder = bench.big_log().folder / "data"
    for path in [folder / FIRST_FILE, *folder.glob("auto.cnf")]:
        shutil.copy(path, server.data_dir)
    (server.data_dir / "bin.index").write_text(f"./{FIRST_FILE}\n")
    with open(server.data_dir / FIRST_FILE, "r+b") as file, mmap.mmap(file.fileno(), 0) as log:
        renumber(log, gaps + SOURCES, step)
    return server.start()


def ingest(bench, primary):
    """Seconds, CPU seconds, open gaps, and the index's percentage of the log."""
    relay = bench.lab.relay(primary, PLAIN_LINK)
    began = time.monotonic()
    last_file = relay.binlog_folder(1) / primary.binlog_position()[0]
    while not last_file.exists():
        assert relay.running and time.monotonic() - began < LONG_WAIT, relay.log()
        time.sleep(0.002)
    seconds, cpu_seconds = time.monotonic() - began, relay.cpu_seconds()
    open_gaps = sum(row["Open_Gaps"] for row in relay.rows("SHOW SEQUENCES"))
    share = index_percentage(relay)
    shutil.rmtree(relay.data_dir)
    return seconds, cpu_seconds, open_gaps, share


def run(bench):
    bench.rounds *= TIMES_MORE_ROUNDS
    gaps = bench.scaled(GAPS)
    primaries = [primary_with_jumps(bench, gaps, step) for step in (1, 2, 10**15)]
    none, narrow, wide = bench.medians(lambda primary: ingest(bench, primary), *primaries)
    assert narrow[2] - none[2] == wide[2] - none[2] == gaps, (none, narrow, wide)

    bench.report(f"ingest with {gaps:,} open gaps", "s", narrow[0], none[0], against="none",
                 times=0.91)
    bench.report("its CPU time", "s", narrow[1], none[1], against="none")
    bench.report("index with those gaps, share of the log", "%", narrow[3], limit=1)
    bench.report("ingest CPU with jumps of 10^15", "s", wide[1], narrow[1], against="jumps of 2")
