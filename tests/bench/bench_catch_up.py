"""The server's CPU time for sending replicas the binlog from its start."""

from harness.certificates import Authority
from harness.system import scratch_folder

from . import bare
from .big_log import LARGE_TRANSACTION_BYTES
from .frame import GB, cpu_seconds_during

MANY = 16
SHARE_FOR_MANY = 8  # each reads an eighth of the log, or the primary would take minutes


def cpu_per_gb(bench, log, source, replicas=1, tls=False):
    commits = log.transactions // SHARE_FOR_MANY if replicas > 1 else 0
    clients = bench.dump_load(source, [""] * replicas, commits=commits, tls=tls)
    seconds, _ = cpu_seconds_during(source, lambda: clients.start().wait())
    assert clients.commits == (commits or log.transactions) * replicas
    return seconds / (clients.bytes / GB)


def comparison(bench, log):
    """A function that reports one figure of a relay and a primary that hold `log`."""
    cert, key = Authority(scratch_folder("tls") / "authority").issue("primary")
    primary = log.primary(bench.lab, f"--ssl-cert={cert}", f"--ssl-key={key}")
    relay = bench.mirror(primary)

    def compare(name, times, **clients):
        ours, theirs = bench.medians(lambda source: cpu_per_gb(bench, log, source, **clients),
                                     relay, primary)
        bench.report(f"CPU per GB, {name}", "s", ours, theirs, times=times)
        return ours
    return compare


def run(bench):
    log = bench.big_log()
    compare = comparison(bench, log)
    one = compare("1 replica", times=6)
    bench.report("CPU per GB, 1 replica, beside a bare copy", "s", one,
                 *bench.medians(bare.sending_cpu_per_gb, log.path), against="bare")
    compare(f"{MANY} replicas", times=10 if bench.server == "11.8" else 6, replicas=MANY)
    compare("1 replica, TLS", times=2, tls=True)
    compare(f"{MANY} replicas, TLS", times=5 if bench.server == "11.8" else 2, replicas=MANY,
            tls=True)
    compare = comparison(bench, bench.big_log(transaction_bytes=LARGE_TRANSACTION_BYTES))
    compare("1 replica, large rows", times=2 if bench.server == "11.8" else None)
