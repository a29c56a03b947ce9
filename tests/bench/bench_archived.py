"""Serving a sysbench log that is only in an encrypted archive on MinIO, and rebuilding a relay."""

import time

from harness.object_stores import Minio
from support.archived import BucketArchive, archive_status, free_local_files, lose_disk
from support.metrics import metric
from support.many_files import gtid_in, relay_with_files

from .big_log import SysbenchLog
from .distant import DistantStore
from .frame import GB, MiB, cpu_seconds_during, peak_heap_during

SERVERS = ["mariadb", "11.8"]  # nothing here depends on the flavour
DELAY = 0.030
REPLICAS = 16


def archived_relay(bench, log, distant, store):
    primary = log.primary(bench.lab)
    relay = bench.mirror(primary, {"scrub.rate": 0, "metrics.listen": bench.lab.port().address})
    relay.configure(bench.lab.own(BucketArchive(store, distant, encrypted=True)).settings)
    relay.restart()
    seconds, _ = cpu_seconds_during(relay, lambda: free_local_files(relay))
    status = archive_status(relay)
    bench.report("CPU per GB to store a file and read it back", "s",
                 seconds / (status["Log_Bytes"] / GB), limit=6)
    return relay


def measure_start(bench, log, relay):
    def requests_for(position):
        before = metric(relay, "archive_requests_total")
        bench.dump_load(relay, [position], commits=1).start().wait()
        relay.sql("FLUSH ARCHIVE")
        return metric(relay, "archive_requests_total") - before

    bench.report("most requests for a start in the file", "",
                 max(map(requests_for, log.marks[1::7])), limit=4)


def measure_catch_up(bench, log, relay, distant):
    def speed(delay):
        distant.delay = delay
        clients = bench.dump_load(relay, [""]).start().wait()
        assert clients.commits >= log.transactions
        return clients.bytes / clients.elapsed / 1e6

    delayed, near = bench.medians(speed, DELAY, 0)
    name = f"catch-up, {DELAY * 1000:.0f} ms for each request"
    bench.report(name, "MB/s", delayed, higher_is_better=True, limit=200)
    bench.report(f"{name}, beside none", "MB/s", delayed, near, against="no delay",
                 higher_is_better=True, times=0.5)

    distant.delay = DELAY
    places = [log.marks[len(log.marks) * 3 * nth // (4 * REPLICAS)] for nth in range(REPLICAS)]
    clients = bench.dump_load(relay, places, commits=log.transactions // 8)
    bench.report(f"heap, {REPLICAS} replicas at different places", "B",
                 peak_heap_during(relay, lambda: clients.start().wait()), limit=96 * MiB)
    bench.report("their speed together", "MB/s", clients.bytes / clients.elapsed / 1e6)


def measure_rebuild(bench, distant, store):
    count = bench.scaled(10_000, least=100)
    distant.delay = 0
    archive = bench.lab.own(BucketArchive(store, distant, encrypted=True))
    relay = relay_with_files(bench.lab, count, archive.settings)
    while archive_status(relay)["Files"] < count:
        time.sleep(1)
    relay.sql("FLUSH ARCHIVE")
    distant.delay = DELAY

    def seconds_until_served(_):
        lose_disk(relay)
        began = time.monotonic()
        bench.dump_load(relay.start(), [gtid_in(count // 2)], commits=1).start().wait()
        return time.monotonic() - began

    bench.report(f"rebuild from {count:,} files, until it serves", "s",
                 *bench.medians(seconds_until_served, None), limit=5)


def run(bench):
    store = bench.lab.own(Minio())
    distant = bench.lab.own(DistantStore(store))
    log = SysbenchLog(bench.lineup, bench.size)
    relay = archived_relay(bench, log, distant, store)
    measure_start(bench, log, relay)
    measure_catch_up(bench, log, relay, distant)
    measure_rebuild(bench, distant, store)
