"""Replicas log in and ask for random positions at once, until the last has a transaction."""

import random

REPLICAS = 200
REPLICAS_OF_PRIMARY = 8  # it reads half the file for each
COMMITS = 10_000  # those that have started go on reading, and compete with the others


def run(bench):
    log = bench.big_log()
    primary = log.primary(bench.lab)
    relay = bench.mirror(primary)
    rng = random.Random(1)

    def until_all_stream(crowd):
        source, replicas = crowd
        positions = rng.sample(log.marks, replicas)
        clients = bench.dump_load(source, positions, commits=COMMITS).start().wait()
        assert len(clients.first_commits) == replicas
        return clients.login_time + clients.until_all_began

    many, few, theirs = bench.medians(until_all_stream, (relay, REPLICAS),
                                      (relay, REPLICAS_OF_PRIMARY), (primary, REPLICAS_OF_PRIMARY))
    bench.report(f"{REPLICAS} replicas reconnect", "s", many, limit=1)
    bench.report(f"{REPLICAS_OF_PRIMARY} replicas reconnect", "s", few, theirs)
