"""With ten large files stored: a restart after a kill, and the start of a stream."""

import statistics
import time

from harness import wait_until

from .bench_start import start_time
from .big_log import link_or_copy
from .frame import LONG_WAIT, PLAIN_LINK
from .long_log import FILES, LongLog


def wait_for_index(relay):
    wait_until(lambda: relay.row("SHOW INDEX STATUS")["State"] == "ready", "the index", LONG_WAIT)


def relay_without_last_file(bench, history):
    """It has adopted the other files and indexed them, and has not yet seen a primary."""
    relay = bench.lab.relay(bench.lab.port(), PLAIN_LINK, start=False)
    relay.binlog_folder(1).mkdir(parents=True)
    for path in history.paths[:-1]:
        link_or_copy(path, relay.binlog_folder(1) / path.name)
    wait_for_index(relay.start())
    relay.stop()
    return relay


def restart_time(relay, path, size):
    """Kill the relay once its file at `path` has that size. Until it answers a statement again."""
    began = time.monotonic()
    while not path.exists() or path.stat().st_size < size:
        assert relay.running and time.monotonic() - began < LONG_WAIT, relay.log()
        time.sleep(0.001)
    relay.kill()
    began = time.monotonic()
    relay.start().binlog_position()
    return time.monotonic() - began


def run(bench):
    history = LongLog(bench)
    log, primary = history.log, history.primary(bench.lab)
    stored = f"{FILES * log.size / 1e9:.2g} GB"
    relay = relay_without_last_file(bench, history)
    relay.configure({"primary.address": primary.address})
    relay.start()

    last = relay.binlog_folder(2) / history.paths[-1].name  # adopted files are a timeline apart
    times = [restart_time(relay, last, log.size * kill // (bench.rounds + 1))
             for kill in range(1, bench.rounds + 1)]
    bench.report(f"restart after a kill, {stored} stored", "s", statistics.median(times), limit=1)

    wait_for_index(relay.wait_caught_up(primary, LONG_WAIT))
    small = bench.mirror(log.primary(bench.lab))
    figures = bench.medians(lambda request: start_time(bench, *request),
                            (relay, history.near_end_of(FILES)), (small, log.near_end))
    bench.report(f"request to first transaction, {stored} stored", "s", *figures,
                 against="one file", times=0.5)
