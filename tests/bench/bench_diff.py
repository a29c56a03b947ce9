"""A diff of a sysbench table beside pt-table-checksum, at ten times the size, and under writes."""

import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from support.diffing import Site

from .frame import LONG_WAIT, MiB, peak_heap_during, quantile_bound, seconds_of
from .programs import require
from .tables import (LARGE_REDO_LOG, TIMES_LARGER, WRITES_PER_SECOND, checksum, diff, enlarge,
                     on_table, prepare, running, table_server)

# latin1 is MariaDB 10.11's own default. Debian's settings for it name utf8mb4.
CHARSETS = {"mariadb": ["latin1", "utf8mb4"], "mysql": ["utf8mb4"]}
STREAM = "method=stream"
LOAD_SECONDS = 15


def cost_of(site, tool):
    """The time that it takes, the CPU time of both servers, and that of the relay."""
    daemons = (site.primary, site.replica, site.relay)
    before = [daemon.cpu_seconds() for daemon in daemons]
    seconds = seconds_of(tool)
    primary, replica, relay = (daemon.cpu_seconds() - used for daemon, used in zip(daemons, before))
    return seconds, primary + replica, relay


def replication_delays(site, seconds):
    """From each of many commits on the primary until the replica has applied it."""
    flavour = site.primary.installation
    delays, end = [], time.monotonic() + seconds
    with site.primary.connect() as primary, site.replica.connect() as replica:
        while time.monotonic() < end:
            primary.sql("UPDATE percona.dsns SET parent_id = %s", len(delays))
            position = primary.value(flavour.gtid_position)
            delays.append(seconds_of(lambda: replica.sql(flavour.has_applied, position, 60)))
            time.sleep(0.005)
    cuts = statistics.quantiles(delays, n=100)
    return cuts[49], cuts[98]


def writes(site, rows):
    return running(site, on_table(site, rows, f"--rate={WRITES_PER_SECOND}", "--threads=4",
                                  f"--time={LONG_WAIT}", "run"))


def measure_under_writes(bench, site, rows):
    seconds = max(LOAD_SECONDS * bench.scale, 2)
    stopping = threading.Event()

    def diff_again_and_again():
        while not stopping.is_set():
            diff(site, STREAM)

    with writes(site, rows), ThreadPoolExecutor() as threads:
        calm = replication_delays(site, seconds)
        diffs = threads.submit(diff_again_and_again)
        try:
            busy = replication_delays(site, seconds)
        finally:
            stopping.set()
        diffs.result()
    for name, value, baseline in zip(("median", "p99"), busy, calm):
        bench.report(f"replica's delay during diffs, {name}", "s", value, baseline,
                     against="no diff")

    holds = site.metric("diff_hold_seconds_count")
    bench.report("holds", "", holds)
    if holds:
        bench.report("hold time, mean", "s", site.metric("diff_hold_seconds_sum") / holds)
        buckets = site.metrics("diff_hold_seconds_bucket")
        bench.report("hold time, p99 is at most", "s", quantile_bound(buckets, 0.99))


def compare(bench, site, rows, charset):
    """Makes the table, and gives the time of its diff."""
    site.primary.sql(f"ALTER DATABASE {site.database} CHARACTER SET {charset}")
    prepare(site, rows)
    site.replica.wait_caught_up(site.primary, LONG_WAIT)
    streamed, hashed, theirs = bench.medians(
        lambda tool: cost_of(site, tool), lambda: diff(site, STREAM, rows),
        lambda: diff(site, "method=checksum", rows), lambda: checksum(site, rows))
    name = f"{rows:,} rows, {charset}"
    bench.report(name, "s", streamed[0], theirs[0], against="pt", times=3)
    bench.report(f"{name}, method = checksum", "s", hashed[0], theirs[0], against="pt")
    bench.report(f"{name}, CPU of both servers", "s", streamed[1], theirs[1], against="pt")
    bench.report(f"{name}, CPU of the relay", "s", streamed[2])
    return streamed[0]


def run(bench):
    require("pt-table-checksum", "percona-toolkit")
    rows = bench.scaled(1_000_000, least=1000)
    site = Site(bench.lab, {"diff.tls.mode": "disabled"}, lambda: table_server(
        bench, (TIMES_LARGER + 1) * rows, LARGE_REDO_LOG[bench.flavour]))
    for charset in CHARSETS[bench.flavour]:
        streamed = compare(bench, site.use_new_database(), rows, charset)
    measure_under_writes(bench, site, rows)

    enlarge(site, rows)
    many = TIMES_LARGER * rows
    heap = peak_heap_during(site.relay, lambda: diff(site, STREAM, many))
    bench.report(f"{many:,} rows", "s",
                 *bench.medians(seconds_of, lambda: diff(site, STREAM, many)),
                 TIMES_LARGER * streamed, against="in proportion", times=0.8)
    bench.report(f"the relay's heap at {many:,} rows", "B", heap, limit=64 * MiB)
