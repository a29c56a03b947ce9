"""Replicas log in and ask for random positions at once, until the last has a transaction."""

import random

REPLICAS = 200
FEW_REPLICAS = 8  # a primary without an index reads half the file for each
COMMITS = 10_000  # those that have started go on reading, and compete with the others


def until_all_stream(bench, log, replicas, *sources):
    """The median time for each source."""
    rng = random.Random(1)

    def measure(source):
        positions = rng.sample(log.marks, replicas)
        clients = bench.dump_load(source, positions, commits=COMMITS).start().wait()
        assert len(clients.first_commits) == replicas
        return clients.login_time + clients.until_all_began

    return bench.medians(measure, *sources)


def run(bench):
    log = bench.big_log()
    primary = log.primary(bench.lab, f"--max-connections={2 * REPLICAS}")
    relay = bench.mirror(primary)
    sources = [relay, primary] if bench.has_gtid_index else [relay]
    bench.report(f"{REPLICAS} replicas reconnect", "s",
                 *until_all_stream(bench, log, REPLICAS, *sources), limit=1)
    bench.report(f"{FEW_REPLICAS} replicas reconnect", "s",
                 *until_all_stream(bench, log, FEW_REPLICAS, relay, primary))
