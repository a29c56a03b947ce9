"""From a dump request to its first transaction, near the end of the large file."""

import statistics

from .big_log import MANY_SOURCES

# The relay's answer is so quick that one request would mostly measure the scheduler.
RELAY_REQUESTS_PER_ROUND = 21


def start_time(bench, source, position, requests=RELAY_REQUESTS_PER_ROUND):
    return statistics.median(
        bench.dump_load(source, [position], commits=1).start().wait().first_commits[0]
        for _ in range(requests))


def run(bench):
    log, mixed_log = bench.big_log(), bench.big_log(sources=MANY_SOURCES)
    primary = log.primary(bench.lab)
    relay, mixed_relay = bench.mirror(primary), bench.mirror(mixed_log.primary(bench.lab))
    ours, mixed, theirs = bench.medians(
        lambda request: start_time(bench, *request), (relay, log.near_end),
        (mixed_relay, mixed_log.near_end), (primary, log.near_end, 1))
    bench.report("request to first transaction", "s", ours, theirs, times=2000)
    bench.report(f"the same with {MANY_SOURCES} sources", "s", mixed, ours, against="1 source",
                 times=0.5)
