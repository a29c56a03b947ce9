"""Replicas log in and ask for random positions at once, until the last has a transaction."""

import random

from .frame import PEER

REPLICAS = 200
REPLICAS_OF_PRIMARY = 8  # it reads half the file for each
COMMITS = 10_000  # those that have started go on reading, and compete with the others


def until_all_stream(bench, log, *crowds):
    """The median time for each crowd, which is a source and a number of replicas."""
    rng = random.Random(1)

    def measure(crowd):
        source, replicas = crowd
        positions = rng.sample(log.marks, replicas)
        clients = bench.dump_load(source, positions, commits=COMMITS).start().wait()
        assert len(clients.first_commits) == replicas
        return clients.login_time + clients.until_all_began

    return bench.medians(measure, *crowds)


def beside_peer(bench):
    """The peer has an index only of a log that it has written itself."""
    log = bench.big_log(version=PEER)
    primary = log.primary(bench.lab, f"--max-connections={2 * REPLICAS}")
    relay = bench.mirror(primary)
    for replicas in REPLICAS, REPLICAS_OF_PRIMARY:
        bench.report(f"{replicas} replicas reconnect, beside {PEER}", "s",
                     *until_all_stream(bench, log, (relay, replicas), (primary, replicas)),
                     against=PEER)


def run(bench):
    log = bench.big_log()
    primary = log.primary(bench.lab)
    relay = bench.mirror(primary)
    many, few, theirs = until_all_stream(
        bench, log, (relay, REPLICAS), (relay, REPLICAS_OF_PRIMARY), (primary, REPLICAS_OF_PRIMARY))
    bench.report(f"{REPLICAS} replicas reconnect", "s", many, limit=1)
    bench.report(f"{REPLICAS_OF_PRIMARY} replicas reconnect", "s", few, theirs)
    if bench.flavour == "mariadb":
        beside_peer(bench)
