"""From a dump request to its first transaction, near the end of the large file and anywhere."""

import random
import statistics

from .big_log import MANY_SOURCES

# An answer from an index is so quick that one request would mostly measure the scheduler.
REQUESTS_PER_ROUND = 21
RANDOM_POSITIONS = 101


def start_time(bench, source, position, requests=REQUESTS_PER_ROUND):
    return statistics.median(
        bench.dump_load(source, [position], commits=1).start().wait().first_commits[0]
        for _ in range(requests))


def time_for_bytes(bench, relay, log, size):
    """From a request near the end until about that many bytes have come."""
    commits = max(size * log.transactions // log.size, 1)
    mark = log.marks[max(len(log.marks) - 2 - len(log.marks) * commits // log.transactions, 0)]
    return statistics.median(bench.dump_load(relay, [mark], commits=commits).start().wait().elapsed
                             for _ in range(REQUESTS_PER_ROUND))


def start_anywhere(bench, log, relay, primary):
    """A primary without an index would take minutes."""
    positions = random.Random(1).sample(log.marks, RANDOM_POSITIONS)

    def at_random(source):
        return statistics.median(start_time(bench, source, position, 1) for position in positions)

    sources = [relay, primary] if bench.has_gtid_index else [relay]
    bench.report("first transaction, at random positions", "s", *bench.medians(at_random, *sources),
                 times=3 if bench.has_gtid_index else None)


def run(bench):
    log, mixed_log = bench.big_log(), bench.big_log(sources=MANY_SOURCES)
    primary = log.primary(bench.lab)
    relay, mixed_relay = bench.mirror(primary), bench.mirror(mixed_log.primary(bench.lab))
    opening = bench.dump_load(mixed_relay, [mixed_log.near_end], commits=1).start().wait().bytes
    ours, mixed, same_bytes, theirs = bench.medians(
        lambda measure: measure(), lambda: start_time(bench, relay, log.near_end),
        lambda: start_time(bench, mixed_relay, mixed_log.near_end),
        lambda: time_for_bytes(bench, relay, log, opening),
        lambda: start_time(bench, primary, log.near_end,
                           REQUESTS_PER_ROUND if bench.has_gtid_index else 1))
    bench.report("first transaction, near the end", "s", ours, theirs,
                 times=None if bench.has_gtid_index else 2000)
    bench.report(f"first transaction, {MANY_SOURCES} sources", "s", mixed, ours, against="1 source",
                 times=0.5)
    bench.report("bytes sent until then", "B", opening)
    bench.report(f"{MANY_SOURCES} sources, beside as many bytes of 1", "s", mixed, same_bytes,
                 against="1 source")
    start_anywhere(bench, log, relay, primary)
