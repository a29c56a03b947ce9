"""A switch to a server whose open binlog is large, which commits should not have to wait for."""

import pytest

from support.failover_steps import WITNESS, WaitingCommit, switch, timelines, wait_following

MIB = 1 << 20
LARGE_MIB = 34
ROTATED = "has begun a new binlog"


class Switch:
    """A witness with a replica, the candidate, which has applied `mib` MiB into one binlog."""

    def __init__(self, lab, primary, mib=LARGE_MIB, user="admin", is_listed=False):
        primary.create_table()
        self.primary, self.link, self.candidate = primary, lab.proxy(primary), lab.server()
        listed = {"primary.candidates": [self.candidate.address],
                  "primary.failover_grace": "100ms"}
        self.candidate.sql("SET GLOBAL read_only = 1")
        self.relay = lab.relay(self.link, {**WITNESS, "primary.user": user,
                                           **(listed if is_listed else {})})
        self.relay.wait_caught_up(primary)
        primary.write(mib, size=MIB)
        self.candidate.replicate_from(self.relay).wait_caught_up(primary)
        self.old_file = self.candidate.binlog_position()[0]

    def promote(self, read_only=0):
        """As a failover tool does it, without FLUSH BINARY LOGS."""
        self.candidate.sql("STOP REPLICA; RESET REPLICA ALL")
        self.candidate.enable_semi_sync()
        self.candidate.sql("SET GLOBAL read_only = %s", read_only)

    def first_mirrored_file(self):
        wait_following(self.relay, self.candidate, timeline=2)
        name = timelines(self.relay)[1]["First_File"]
        self.relay.assert_mirrors(self.candidate, first=name)
        return name


@pytest.mark.also("11.8")
def test_a_new_primary_without_writes_of_its_own_is_rotated(lab, primary):
    to = Switch(lab, primary, user="repl")
    to.candidate.sql("SET sql_log_bin = 0; GRANT RELOAD ON *.* TO repl; SET sql_log_bin = 1")
    to.promote()
    switch(to.relay, to.candidate)
    assert to.first_mirrored_file() > to.old_file
    assert to.candidate.gtid_position() == primary.gtid_position()
    WaitingCommit(to.candidate).wait()


@pytest.mark.parametrize("route", ["candidates", "CHANGE MASTER"])
def test_candidates_are_rotated_before_one_is_promoted(lab, primary, route):
    to = Switch(lab, primary, is_listed=True)
    assert ROTATED not in to.relay.log()
    if route == "candidates":
        to.link.refuse()
    else:
        to.relay.sql("STOP REPLICA")
    to.relay.wait_for_log(ROTATED)
    to.promote()
    commit = WaitingCommit(to.candidate)
    if route == "CHANGE MASTER":
        switch(to.relay, to.candidate)
    commit.wait()
    assert to.first_mirrored_file() > to.old_file


@pytest.mark.only("mariadb")
def test_a_small_file_is_left_open(lab, primary):
    to = Switch(lab, primary, mib=1, is_listed=True)
    to.promote()
    switch(to.relay, to.candidate)
    assert to.first_mirrored_file() == to.old_file == to.candidate.binlog_position()[0]


@pytest.mark.only("mariadb")
def test_without_the_grant_the_server_reads_its_file_once(lab, primary):
    to = Switch(lab, primary, user="repl")
    to.promote()
    before = to.candidate.bytes_read()
    switch(to.relay, to.candidate)
    to.relay.wait_for_log("FLUSH BINARY LOGS failed there.*GRANT RELOAD")
    assert to.first_mirrored_file() == to.old_file
    # The look at the file's header also makes it read as much as the sockets take.
    assert to.candidate.bytes_read() - before < 2 * LARGE_MIB * MIB


@pytest.mark.parametrize("read_only", [0, 1])
def test_commits_that_wait_in_the_large_file_are_acknowledged(lab, primary, read_only):
    """The admin can write to a read-only server, where the relay's FLUSH then meets the commits."""
    to = Switch(lab, primary)
    to.promote(read_only)
    if lab.flavour == "mariadb":
        to.candidate.sql("SET GLOBAL rpl_semi_sync_master_wait_point = AFTER_SYNC")
    commit = WaitingCommit(to.candidate)
    switch(to.relay, to.candidate)
    commit.wait()
    assert to.first_mirrored_file() == to.old_file
    if not read_only:
        assert to.candidate.binlog_position()[0] == to.old_file


@pytest.mark.only("mariadb")
def test_start_replica_is_answered_though_the_new_primary_is_silent(lab, primary):
    relay = lab.relay(primary, {**WITNESS, "primary.connect_timeout": "5m"})
    silent = lab.proxy(primary)
    relay.wait_caught_up(primary)
    silent.stall()
    switch(relay, silent)
    assert relay.restart().replica_status()["Slave_IO_Running"] == "Connecting"
