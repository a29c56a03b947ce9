"""A forwarded point query beside a plain TCP proxy, and a forwarded dump beside a direct one."""

import os
import re

from harness import HOST, PASSWORD, SqlError, run as run_command, spawn, wait_until
from harness.sql import Session
from support.forwarding import PRIMARY_PASSWORD, forwarding_relay

from .frame import LONG_WAIT, PLAIN_LINK, MiB, cpu_seconds_during, peak_heap_during, seconds_of
from .programs import WITHOUT_TLS, require, sysbench

ROWS = 10_000
DUMPED_ROW_BYTES = 200
QUERY_SECONDS = 2
TURNS = 5  # in each round, since a query's time varies much with what else the machine does


class Socat:
    """A plain TCP proxy in front of a server."""

    def __init__(self, lab, server):
        self.port = lab.port().port
        listen = f"TCP-LISTEN:{self.port},bind={HOST},reuseaddr,fork,nodelay"
        self._process = spawn(["socat", listen, f"TCP:{HOST}:{server.port},nodelay"], os.devnull)
        wait_until(self._answers, "socat to listen")

    def _answers(self):
        try:
            Session(self.port).close()
        except SqlError:
            return False
        return True

    def close(self):
        self._process.kill()
        self._process.wait()


def point_selects(port, password, *arguments):
    return run_command(sysbench("oltp_point_select", port, "app", ROWS, "--db-ps-mode=disable",
                                *arguments, user="cdc", password=password)).stdout


def seconds_per_query(target):
    printed = point_selects(*target, f"--time={QUERY_SECONDS}", "run")
    return 1 / float(re.search(r"queries: .*\(([\d.]+) per sec", printed)[1])


def fill_large_table(primary, size):
    """Copies of sysbench's rows, outside the binlog."""
    primary.sql("SET sql_log_bin = 0; CREATE TABLE app.large "
                "(id INT PRIMARY KEY, k INT, c CHAR(120), pad CHAR(60))")
    for first in range(0, size // DUMPED_ROW_BYTES, ROWS):
        primary.sql(f"INSERT INTO app.large SELECT id + {first}, k, c, pad FROM app.sbtest1")


def dump_seconds(source, password):
    return seconds_of(run_command, [
        *source.client_command("dump", user="cdc"), f"--password={password}",
        WITHOUT_TLS[source.flavour], "--single-transaction", f"--result-file={os.devnull}", "app",
        "large"], timeout=LONG_WAIT)


def run(bench):
    require("socat")
    primary = bench.lab.server(in_memory=False)
    primary.sql("CREATE DATABASE app")
    relay = forwarding_relay(bench.lab, primary, PLAIN_LINK)
    relay.connect("cdc").close()  # after which MySQL takes the password without TLS
    point_selects(primary.port, PRIMARY_PASSWORD, "prepare")

    targets = [(relay.port, PASSWORD), (bench.lab.own(Socat(bench.lab, primary)).port,
                                        PRIMARY_PASSWORD), (primary.port, PRIMARY_PASSWORD)]
    turns = bench.medians(seconds_per_query, *targets * TURNS)
    ours, proxied, direct = (sorted(turns[place::3])[TURNS // 2] for place in range(3))
    bench.report("a point query", "s", ours, proxied, "TCP proxy", times=0.667)
    bench.report("a point query, beside no proxy", "s", ours, direct)

    fill_large_table(primary, bench.size)
    idle = relay.memory()
    (cpu, ours), (_, direct) = bench.medians(
        lambda login: cpu_seconds_during(relay, lambda: dump_seconds(*login)),
        (relay, PASSWORD), (primary, PRIMARY_PASSWORD))
    bench.report(f"a dump of {bench.scale:g} GB", "s", ours, direct, times=0.834)
    bench.report("the relay's CPU for it", "s", cpu)
    bench.report("its heap meanwhile", "B",
                 peak_heap_during(relay, lambda: dump_seconds(relay, PASSWORD)), idle,
                 against="idle", limit=idle + MiB)
