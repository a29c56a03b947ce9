"""CPU time for mirroring the binlog, beside the server's --raw tool, a bare copy and a replica."""

import functools
import resource
import tempfile

from harness import wait_until
from harness import run as run_program
from harness.events import MAGIC

from . import bare
from .big_log import FIRST_FILE, LARGE_TRANSACTION_BYTES
from .frame import GB, LONG_WAIT, cpu_seconds_during, discard
from .programs import WITHOUT_TLS

TIMES_BARE = 1.5


def cpu_of_ended_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def mirror_with_relay(bench, primary):
    discard(bench.mirror(primary))


def mirror_with_tool(bench, primary):
    key = ["--get-server-public-key"] if bench.flavour == "mysql" else []
    with tempfile.TemporaryDirectory() as folder:
        run_program([*primary.client_command("binlog", "repl"), WITHOUT_TLS[bench.flavour], *key,
                     "--read-from-remote-server", "--raw", f"--result-file={folder}/", FIRST_FILE],
                    timeout=LONG_WAIT)


def cpu_of_replica(bench, primary):
    """Of a replica's I/O thread, which stores what it gets in a relay log and applies nothing."""
    replica = bench.lab.server(in_memory=False)
    last = primary.binlog_names()[-1]
    replica.replicate_from(primary, (FIRST_FILE, len(MAGIC)), start=False, ssl=0)

    def fetch():
        replica.sql("START REPLICA IO_THREAD")
        wait_until(lambda: replica.replica_status()["Master_Log_File"] == last,
                   "the replica to have the log", LONG_WAIT)

    seconds, _ = cpu_seconds_during(replica, fetch)
    replica.sql("STOP REPLICA; RESET REPLICA ALL")
    replica.stop()
    return seconds


def compare(bench, name, log, times=None):
    primary = log.primary(bench.lab)

    def cpu_per_gb(mirror):
        """Of the whole process, from its start to its exit."""
        before = cpu_of_ended_children()
        mirror(bench, primary)
        return (cpu_of_ended_children() - before) / (log.size / GB)

    ours, theirs, floor = bench.medians(
        lambda measure: measure(), functools.partial(cpu_per_gb, mirror_with_relay),
        functools.partial(cpu_per_gb, mirror_with_tool),
        functools.partial(bare.storing_cpu_per_gb, log.path))
    bench.report(name, "s", ours, theirs, against="--raw", times=times)
    bench.report(f"{name}, beside a bare copy", "s", ours, floor, against="bare",
                 times=round(1 / TIMES_BARE, 3))
    bench.report(f"{name}, beside a replica", "s", ours,
                 cpu_of_replica(bench, primary) / (log.size / GB), against="replica")


def run(bench):
    compare(bench, "CPU per GB", bench.big_log(), times=8)
    compare(bench, "CPU per GB, large rows",
            bench.big_log(transaction_bytes=LARGE_TRANSACTION_BYTES))
