"""What an encrypted archive on MinIO costs while it follows a primary under sysbench."""

import bisect
import re
import subprocess
import time
from pathlib import Path

from harness import run as run_program, wait_until
from harness.object_stores import Minio
from support.archived import BucketArchive, archive_status, flush
from support.metrics import metric

from .bench_failover import COMMITS, RelayWitness, witnessed_commits
from .frame import GB, LONG_WAIT, PLAIN_LINK
from .programs import oltp_write_only

INTERVAL = 2
SECONDS = 40
FILE_BYTES = 64 * 2**20  # so that several files finish in that time


def loop_cpu_seconds(relay):
    return int(Path(f"/proc/{relay.pid}/task/{relay.pid}/schedstat").read_text().split()[0]) / 1e9


def last_number(gtids):
    return int(re.split("[-:]", gtids)[-1])


def longest_lag(primary, relay, plain, writing):
    """The age of the oldest commit that the archive lacks, by the primary's own position."""
    times, numbers, longest = [], [], 0
    while writing.poll() is None:
        times.append(time.monotonic())
        numbers.append(last_number(primary.gtid_position()))
        first_lacking = bisect.bisect(numbers, last_number(archive_status(relay)["Archived_Gtid"]))
        if first_lacking < len(times):
            longest = max(longest, time.monotonic() - times[max(first_lacking - 1, 0)])
        archive_status(plain)  # so that both relays pay for being asked
        time.sleep(0.02)
    assert writing.returncode == 0
    return longest


def follow_writes(bench, store):
    primary = bench.lab.server(f"--max-binlog-size={FILE_BYTES}", "--sync-binlog=0",
                               "--innodb-flush-log-at-trx-commit=0")
    primary.sql("CREATE DATABASE app")
    run_program(oltp_write_only(primary, "prepare"))
    primary.purge_to(primary.rotate())
    archive = bench.lab.own(BucketArchive(store, encrypted=True, interval=f"{INTERVAL}s"))
    plain = bench.mirror(primary, {"scrub.rate": 0})
    relay = bench.mirror(primary, archive.settings | {
        "scrub.rate": 0, "metrics.listen": bench.lab.port().address})
    flush(relay, primary)

    def cpu_beyond_plain():
        return (relay.cpu_seconds() - plain.cpu_seconds(),
                loop_cpu_seconds(relay) - loop_cpu_seconds(plain))

    before = cpu_beyond_plain()
    command = oltp_write_only(primary, f"--time={bench.scaled(SECONDS, least=5)}", "run")
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as writing:
        lag = longest_lag(primary, relay, plain, writing)
    primary.rotate()
    flush(relay, primary)
    plain.wait_caught_up(primary, LONG_WAIT)
    status = archive_status(relay)
    cpu, loop_cpu = ((now - then) / (status["Log_Bytes"] / GB)
                     for now, then in zip(cpu_beyond_plain(), before))

    bench.report("stored size, as a share of the log", "%",
                 100 * status["Stored_Bytes"] / status["Log_Bytes"], limit=100 / 3)
    bench.report("CPU per GB, pieces and whole files", "s", cpu, limit=6)
    bench.report("the loop's part of that", "s", max(loop_cpu, 0))
    bench.report(f"longest lag, with an interval of {INTERVAL} s", "s", lag, limit=INTERVAL + 1)
    bench.report("bytes uploaded, per byte stored", "",
                 metric(relay, "archive_sent_bytes_total") / status["Stored_Bytes"], limit=2.1)

    newest = f"pieces/1/{primary.binlog_names()[-1]}/"
    wait_until(lambda: archive.keys("pieces/") == archive.keys(newest), "old pieces to go")
    time.sleep(INTERVAL)
    requests = metric(relay, "archive_requests_total")
    time.sleep(3 * INTERVAL)
    bench.report("requests in three idle intervals", "",
                 metric(relay, "archive_requests_total") - requests, limit=0)


def compare_witnesses(bench, store):
    primary = bench.lab.server()
    primary.create_table()
    primary.enable_semi_sync()
    archive = bench.lab.own(BucketArchive(store, encrypted=True, interval=f"{INTERVAL}s"))
    witnesses = [RelayWitness(bench.lab, primary, PLAIN_LINK | settings)
                 for settings in (archive.settings, {})]
    for witness in witnesses:
        witness.stop()
    for writers, commits in COMMITS.items():
        figures = bench.medians(lambda witness: witnessed_commits(
            bench, primary, witness, writers, 20 * commits), *witnesses)
        bench.report(f"semi-sync commits, {writers} writer{'s' * (writers > 1)}", "/s", *figures,
                     against="no archive", higher_is_better=True, times=0.95)


def run(bench):
    store = bench.lab.own(Minio())
    follow_writes(bench, store)
    compare_witnesses(bench, store)
