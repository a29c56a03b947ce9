"""Semi-sync commits with the relay as witness, and how long a switch keeps replicas waiting."""

import statistics
import time

from harness import HOST, wait_until
from support.failover_steps import WITNESS, promote, semi_sync_status, wait_for_witnesses

from .big_log import FIRST_FILE, with_tables
from .frame import GB, LONG_WAIT
from .writers import INSERT, commits_per_second

COMMITS = {1: 1000, 16: 3200}  # by the number of writers, at full size


class RelayWitness:
    def __init__(self, lab, primary, settings=None):
        self.relay = lab.relay(primary, WITNESS | (settings or {})).wait_caught_up(primary)

    def start(self, primary):
        self.relay.sql("START REPLICA")
        self.relay.wait_caught_up(primary, LONG_WAIT)

    def stop(self):
        self.relay.sql("STOP REPLICA")


class ReplicaWitness:
    """Only receives, so that applying does not take the processor from the primary."""

    def __init__(self, lab, primary):
        self.server = lab.server("--sync-relay-log=1", in_memory=False)
        if lab.flavour == "mysql":
            self.server.sql("INSTALL PLUGIN rpl_semi_sync_replica SONAME 'semisync_replica.so'")
        role = {"mariadb": "slave", "mysql": "replica"}[lab.flavour]
        self.server.sql(f"SET GLOBAL rpl_semi_sync_{role}_enabled = 1")
        self.server.replicate_from(primary, primary.binlog_position(), start=False)

    def start(self, _primary):
        self.server.sql("START REPLICA IO_THREAD")

    def stop(self):
        self.server.sql("STOP REPLICA")


def witnessed_commits(bench, primary, witness, writers, commits):
    witness.start(primary)
    wait_for_witnesses(primary)
    primary.sql(INSERT)  # returns once the witness has caught up
    commits = bench.scaled(commits, least=50 * writers)
    unacknowledged = semi_sync_status(primary, "no_tx")
    rate = commits_per_second(primary, commits, writers)
    assert semi_sync_status(primary, "no_tx") == unacknowledged
    witness.stop()
    primary.drop_connections(dumps_only=True)
    return rate


def compare_witnesses(bench):
    primary = bench.lab.server()
    primary.create_table()
    primary.enable_semi_sync()
    witnesses = RelayWitness(bench.lab, primary), ReplicaWitness(bench.lab, primary)
    for writers, commits in COMMITS.items():
        figures = bench.medians(lambda witness: witnessed_commits(
            bench, primary, witness, writers, commits), *witnesses)
        bench.report(f"Semi-sync commits, {writers} writer{'s' * (writers > 1)}", "/s", *figures,
                     against="replica", higher_is_better=True, times=1)


def time_switch(relay, candidate, replica):
    """From START REPLICA on the relay until a commit on the candidate is applied on the replica."""
    relay.sql("STOP REPLICA")
    relay.sql("CHANGE MASTER TO MASTER_HOST = %s, MASTER_PORT = %s", HOST, candidate.port)
    began = time.monotonic()
    relay.sql("START REPLICA")
    candidate.sql(f"CREATE DATABASE after_{time.monotonic_ns()}")
    replica.wait_caught_up(candidate, LONG_WAIT)
    return time.monotonic() - began


def switch_after_flush(bench):
    lab = bench.lab
    primary = lab.server()
    primary.write(1000)
    relay = bench.mirror(primary)
    replica = lab.replica(relay)
    times = []
    for _ in range(bench.rounds):
        replica.wait_caught_up(primary)
        primary = promote(lab.replica(relay), primary)
        times.append(time_switch(relay, primary, replica))
    bench.report("START REPLICA to a commit on a replica", "s", statistics.median(times), limit=1)


def switch_with_overlap(bench):
    """The old primary and the replica are restored from near the end of the candidate's file."""
    lab, log = bench.lab, bench.big_log()
    primary, replica, candidate = lab.server(), lab.server(), log.primary(lab)
    for server in (primary, replica):
        with_tables(server).set_history(log.near_end)
    relay = bench.mirror(primary)
    replica.replicate_from(relay)
    wait_until(lambda: relay.rows("SHOW STREAMS"), "the replica to connect")
    seconds = time_switch(relay, candidate, replica)
    assert relay.rows("SHOW TIMELINES")[1]["First_File"] == FIRST_FILE
    bench.report(f"The same after {log.size / GB:.2g} GB of overlap (one round)", "s", seconds)


def run(bench):
    compare_witnesses(bench)
    switch_after_flush(bench)
    switch_with_overlap(bench)
