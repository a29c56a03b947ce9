"""The bytes that a relay and the primary send for a sysbench log, and how well max_rate holds."""

import functools

from harness import run as run_program

from .big_log import SysbenchLog
from .frame import GB, LONG_WAIT, PLAIN_LINK, MiB, cpu_seconds_during, discard
from .programs import oltp_write_only

LIVE_COMMITS = 5000
LIVE_COMMITS_A_SECOND = 250
RATE_SECONDS = 10


def follower(bench, link, source, method):
    """A relay that has all of `source`, through a proxy that counts what it receives."""
    settings = {**PLAIN_LINK, "primary.compress": method}
    return bench.lab.relay(link, settings).wait_caught_up(source, LONG_WAIT)


def report_catch_up(bench, log, relay, primary):
    @functools.cache
    def transfer(source, method):
        """Link bytes per log byte, and the CPU time per GB of the sender and of the receiver."""
        link = bench.lab.proxy(source)
        seconds, second = cpu_seconds_during(source, lambda: follower(bench, link, source, method))
        receiving = second.cpu_seconds()
        discard(second)
        return link.forwarded / log.size, seconds * GB / log.size, receiving * GB / log.size

    for method, limit in ("zstd", 0.4), ("zlib", None), ("none", None):
        lacks_it = (bench.flavour, method) == ("mariadb", "zstd")
        ours, theirs = transfer(relay, method), transfer(primary, "zlib" if lacks_it else method)
        bench.report(f"Link bytes per log byte, {method}", "", ours[0], theirs[0], limit=limit)
        bench.report(f"Sender's CPU per GB, {method}", "s", ours[1], theirs[1])
        bench.report(f"Receiver's CPU per GB, {method}", "s", ours[2])


def report_live(bench):
    """Here each commit is compressed alone."""
    primary = bench.lab.server()
    primary.sql("CREATE DATABASE app")
    run_program(oltp_write_only(primary, "prepare"))
    relay = bench.mirror(primary)
    link = bench.lab.proxy(relay)
    second = follower(bench, link, relay, "zstd")
    link_before, (_, log_before) = link.forwarded, primary.binlog_position()
    run_program(oltp_write_only(primary, "--time=0", f"--rate={LIVE_COMMITS_A_SECOND}",
                                f"--events={bench.scaled(LIVE_COMMITS, 250)}", "run"))
    second.wait_caught_up(primary)
    bench.report("Link bytes per log byte, zstd, live", "",
                 (link.forwarded - link_before) / (primary.binlog_position()[1] - log_before),
                 limit=0.4)


def report_rate(bench, log, relay, rate, replicas):
    user, = (user for user in relay.config["users"] if user["name"] == "repl")
    user["max_rate"] = rate
    relay.configure({})
    relay.sql("RELOAD")
    share = min(rate * RATE_SECONDS / replicas / log.size, 1)
    clients = bench.dump_load(relay, [log.marks[0]] * replicas,
                              commits=int(log.transactions * share * 0.9)).start().wait()
    bench.report(f"Error of max_rate at {rate / MiB:g} MiB/s, {replicas} "
                 f"{'replica' if replicas == 1 else 'replicas'}", "%",
                 100 * abs(clients.bytes / clients.elapsed / rate - 1), limit=5)


def run(bench):
    log = SysbenchLog(bench.lineup, bench.size)
    primary = log.primary(bench.lab)
    relay = bench.mirror(primary)
    report_catch_up(bench, log, relay, primary)
    for rate, replicas in [(MiB // 8, 1), (20 * MiB, 1), (20 * MiB, 16), (100 * MiB, 4)]:
        report_rate(bench, log, relay, rate, replicas)
    report_live(bench)
