"""With 1,000 and with 10,000 small files stored: a start, lookups, metrics, a purge and a stop."""

import statistics
import time
import urllib.request

from harness import wait_until
from support.many_files import gtid_in, name_of, relay_with_files, time_of

from .frame import LONG_WAIT, seconds_of

SERVERS = ["mariadb"]  # the files are generated, and no server takes part
REPEATS = 20


def typical_seconds_of(action):
    return statistics.median(seconds_of(action) for _ in range(REPEATS))


def first_transaction(bench, relay, position):
    dump = bench.lab.dump(relay)
    began = time.monotonic()
    dump.request_gtid(position)
    while not dump.next_event().gtid:
        pass
    took = time.monotonic() - began
    dump.close()
    return took


def scrape(relay):
    with urllib.request.urlopen(f"http://{relay.config['metrics']['listen']}/metrics") as answer:
        answer.read()


def stop_in_mid_purge(relay):
    relay.configure({"retention.max_size": "1KiB"})
    relay.sql("RELOAD")
    wait_until(lambda: relay.row("SHOW RETENTION")["Due_To"] == ""
               or relay.row("SHOW RETENTION")["Oldest_File"] == relay.binlog_position()[0],
               "the purge to begin")
    return seconds_of(relay.stop)


def figures_with(bench, count):
    settings = {"metrics.listen": bench.lab.port().address}
    relay = relay_with_files(bench.lab, count, settings, LONG_WAIT)
    relay.stop()
    figures = {"start": seconds_of(relay.start)}
    relay.sql("CREATE PIN 'late' AT %s FOR '1h'", gtid_in(count))
    for name, statement in [("LOCATE GTID", f"LOCATE GTID '{gtid_in(count - 1)}'"),
                            ("LOCATE TIME", f"LOCATE TIME '{time_of(count - 1)}'"),
                            ("SHOW PINS", "SHOW PINS")]:
        figures[name] = typical_seconds_of(lambda: relay.sql(statement))
    figures["metrics"] = typical_seconds_of(lambda: scrape(relay))
    figures["purge of half"] = seconds_of(
        lambda: relay.sql("PURGE BINARY LOGS TO %s", name_of(count // 2)))
    figures["stream start in the oldest file"] = statistics.median(
        first_transaction(bench, relay, gtid_in(count // 2)) for _ in range(REPEATS))
    relay.sql("DELETE PIN 'late'")
    figures["stop in mid-purge"] = stop_in_mid_purge(relay)
    return figures


def run(bench):
    few, many = bench.scaled(1000, least=100), bench.scaled(10_000, least=1000)
    baselines = figures_with(bench, few)
    for name, value in figures_with(bench, many).items():
        bench.report(f"{name}, {many:,} files", "s", value, baselines[name],
                     against=f"{few:,} files", limit=1 if name.startswith("stop") else None)
