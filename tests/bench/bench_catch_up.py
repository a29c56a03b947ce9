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


def comparison(bench, log, certificate):
    """A function that reports one figure of a relay and a primary that hold `log`."""
    primary = log.primary(bench.lab, f"--ssl-cert={certificate[0]}", f"--ssl-key={certificate[1]}")
    relay = bench.mirror(primary)

    def compare(name, times, bare_copy=None, **clients):
        ours, theirs, *least = bench.medians(
            lambda measure: measure(), lambda: cpu_per_gb(bench, log, relay, **clients),
            lambda: cpu_per_gb(bench, log, primary, **clients), *filter(None, [bare_copy]))
        bench.report(f"CPU per GB, {name}", "s", ours, theirs, times=times)
        if least:
            bench.report(f"CPU per GB, {name}, beside a bare copy", "s", ours, *least,
                         against="bare")
    return compare


def run(bench):
    has_index = bench.server == "11.8"
    certificate = Authority(scratch_folder("tls") / "authority").issue("primary")
    log = bench.big_log()
    compare = comparison(bench, log, certificate)
    compare("1 replica", 6, lambda: bare.sending_cpu_per_gb(log.path))
    compare(f"{MANY} replicas", 10 if has_index else 6,
            lambda: bare.fanning_cpu_per_gb(log.size, MANY), replicas=MANY)
    compare("1 replica, TLS", 2, tls=True)
    compare(f"{MANY} replicas, TLS", 5 if has_index else 2,
            lambda: bare.fanning_cpu_per_gb(log.size, MANY, certificate), replicas=MANY, tls=True)
    large = bench.big_log(transaction_bytes=LARGE_TRANSACTION_BYTES)
    comparison(bench, large, certificate)("1 replica, large rows", 2 if has_index else None,
                                          lambda: bare.sending_cpu_per_gb(large.path))
