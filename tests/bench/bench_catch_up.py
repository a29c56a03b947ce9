"""The server's CPU time for sending a replica the whole binlog."""

from .frame import GB, cpu_seconds_during


def cpu_per_gb(bench, log, source, replicas=1, tls=False):
    clients = bench.dump_load(source, [""] * replicas, tls=tls)
    seconds, _ = cpu_seconds_during(source, lambda: clients.start().wait())
    assert clients.commits == log.transactions * replicas
    return seconds / (clients.bytes / GB)


def run(bench):
    log = bench.big_log()
    primary = log.primary(bench.lab)
    relay = bench.mirror(primary)
    figures = bench.medians(lambda source: cpu_per_gb(bench, log, source), relay, primary)
    bench.report("CPU per GB sent, 1 replica", "s", *figures, times=5)
