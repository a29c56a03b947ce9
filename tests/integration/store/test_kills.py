"""kill -9 at random moments, while the relay rotates, purges, rebuilds, diffs and switches."""

import random
import time

import pytest

from harness import HOST, PASSWORD, wait_until
from support.witnessed import (SETTINGS, Chores, assert_nothing_lost, holds, newest_acknowledged,
                               start_acknowledged_load)


def kill_soon(relay, rng, longest):
    time.sleep(rng.uniform(0, longest))  # the random moment, not a wait for anything
    relay.kill()


class Cluster:
    """Two servers that take turns as the primary, the relay behind one link each, a replica."""

    def __init__(self, lab, seed):
        self.lab, self.rng = lab, random.Random(seed)
        self.primary, self.standby = lab.server(), lab.server()
        self.links = {server: lab.proxy(server) for server in (self.primary, self.standby)}
        for server in self.links:
            server.sql("SET GLOBAL max_binlog_size = 16384")
        self.standby.replicate_from(self.primary)
        self.relay = lab.relay(self.links[self.primary], {
            **SETTINGS, "diff.source": self.primary.address}).wait_caught_up(self.primary)
        self.replica = lab.replica(self.relay)
        self.load = start_acknowledged_load(lab, self.primary, pause=0.01)
        self.chores = lab.own(Chores([
            (self.relay, "REBUILD INDEX"),
            (self.relay, f"CREATE DIFF ON '{self.replica.address}'"),
            (self.relay, self.purge_what_is_applied),
            (self.relay, "SHOW DIFFS"),
            (self.relay, "DELETE DIFF ALL")]))

    def purge_what_is_applied(self, session):
        """A replica that is not connected holds nothing back, so a pin stands in for it."""
        with self.replica.connect() as replica:
            position = replica.value(self.replica.installation.gtid_position)
        names = [row["Name"] for row in session.rows("SHOW PINS")]
        session.sql("CREATE PIN %s AT %s FOR '1h'", f"pin{time.monotonic_ns()}", position)
        for name in names:
            session.sql("DELETE PIN %s", name)
        return "PURGE BINARY LOGS BEFORE '2100-01-01'"

    def kill_under_load(self):
        link = self.links[self.primary]
        self.load.wait_for_commits(1)
        kill_soon(self.relay, self.rng, 0.15)
        link.refuse()
        if self.rng.random() < 0.2:  # during its recovery too
            kill_soon(self.relay.start(wait=False), self.rng, 0.05)
        self.relay.start()
        assert holds(self.relay, newest_acknowledged(self.load))
        link.accept()
        self.replica.sql("STOP REPLICA IO_THREAD; START REPLICA IO_THREAD")

    def kill_in_a_switch(self):
        self.load.stop()
        self.standby.wait_caught_up(self.primary)
        self.standby.sql("STOP REPLICA; RESET REPLICA ALL")
        self.standby.rotate()
        self.primary.sql(f"SET GLOBAL {self.primary.installation.semi_sync_variable}enabled = 0")
        if self.primary.flavour == "mariadb":
            self.primary.sql("SET GLOBAL gtid_slave_pos = @@gtid_binlog_pos")
        self.primary, self.standby = self.standby, self.primary
        self.standby.replicate_from(self.primary)

        steps = ["STOP REPLICA", f"CHANGE MASTER TO MASTER_HOST = '{HOST}', MASTER_USER = 'repl', "
                 f"MASTER_PORT = {self.links[self.primary].port}, MASTER_PASSWORD = '{PASSWORD}'",
                 "START REPLICA"]
        done = self.rng.choice([1, 2, 3, 3, 3])
        for step in steps[:done]:
            self.relay.sql(step)
        kill_soon(self.relay, self.rng, 0.05)
        self.relay.start()
        for step in steps[done:]:
            self.relay.sql(step)
        self.load = start_acknowledged_load(self.lab, self.primary, pause=0.01)


def kill_repeatedly(lab, kills, switch_every, seed):
    cluster = Cluster(lab, seed)
    for kill in range(1, kills + 1):
        print(f"seed {seed}, kill {kill}")
        if kill % switch_every == 0:
            cluster.kill_in_a_switch()
        else:
            cluster.kill_under_load()
    cluster.load.wait_for_commits(5)
    cluster.load.stop()
    wait_until(lambda: cluster.chores.done > 5)
    cluster.chores.close()
    assert len(cluster.relay.rows("SHOW TIMELINES")) == 1 + kills // switch_every
    assert_nothing_lost(cluster.primary, cluster.relay, cluster.replica)


def test_kills_under_load_lose_nothing(flavour, lab):
    kill_repeatedly(lab, kills=9, switch_every=5, seed=1)


@pytest.mark.torture
@pytest.mark.parametrize("seed", [2, 3])
def test_a_thousand_kills(flavour, lab, seed):
    kill_repeatedly(lab, kills=250, switch_every=15, seed=seed)


def test_idle_restarts_make_no_new_files(primary, relay):
    def files():
        return sorted(path for path in relay.data_dir.rglob("*") if path.is_file())

    primary.write(5)
    relay.wait_caught_up(primary)
    before = files()
    for end in (relay.kill, relay.stop, relay.kill):
        end()
        relay.start().wait_for_log(" mirroring ")
    assert files() == before
    relay.assert_mirrors(primary)
