"""The loop's turns during a cold catch-up, an index rebuild, a purge and a diff, all at once."""

import os
from concurrent.futures import ThreadPoolExecutor

from support.diffing import Site
from support.many_files import name_of

from .bench_stored import wait_for_index
from .frame import PLAIN_LINK, quantile_bound
from .long_log import LongLog

FILES = 3  # one to purge and two to send
REPLICAS = 4


def evict(folder):
    for path in folder.iterdir():
        with open(path, "rb") as file:
            os.fdatasync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def run(bench):
    history = LongLog(bench)
    primary, replica = history.primary(bench.lab, FILES), bench.lab.server()
    replica.set_history(primary.gtid_position())
    site = Site(bench.lab, PLAIN_LINK, iter([primary, replica]).__next__).use_new_database()
    site.fill(rows=bench.scaled(100_000, least=1000))
    replica.wait_caught_up(primary)
    relay = site.relay.restart().wait_caught_up(primary)  # which resets the histogram
    evict(relay.binlog_dir)

    positions = [history.end_of(1 + number % (FILES - 1)) for number in range(REPLICAS)]
    clients = bench.dump_load(relay, positions).start()
    with ThreadPoolExecutor() as threads:
        reading = threads.submit(clients.wait)
        relay.sql("REBUILD INDEX")
        diff = site.start_diff()
        relay.sql("PURGE BINARY LOGS TO %s", name_of(2))
        while diff.wait() and not reading.done():
            diff = site.start_diff()
        reading.result()
    wait_for_index(relay)

    buckets = site.metrics("loop_turn_seconds_bucket")
    bench.report("turns", "", site.metric("loop_turn_seconds_count"))
    bench.report("CPU of a turn, p99.9 is at most", "s", quantile_bound(buckets, 0.999),
                 limit=0.005)
    bench.report("CPU of the longest turn", "s", site.metric("loop_longest_turn_seconds"))
