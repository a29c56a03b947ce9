"""From a dump request to its first transaction, near the end of the large file."""

import statistics

# The relay's answer is so quick that one request would mostly measure the scheduler.
RELAY_REQUESTS_PER_ROUND = 21


def start_time(bench, source, position, requests=1):
    return statistics.median(
        bench.dump_load(source, [position], commits=1).start().wait().first_commits[0]
        for _ in range(requests))


def run(bench):
    log = bench.big_log()
    primary = log.primary(bench.lab)
    relay = bench.mirror(primary)

    def measure(source):
        requests = RELAY_REQUESTS_PER_ROUND if source is relay else 1
        return start_time(bench, source, log.near_end, requests)

    bench.report("request to first transaction", "s", *bench.medians(measure, relay, primary),
                 times=1000)
