"""Gaps in GTID sequences, each made by its real cause."""

import datetime
import struct
import zlib

import pytest

from harness import SqlError, Type, gtids_of, read_binlog, wait_until
from support.failover_steps import switch
from support.metrics import metrics

FOREIGN = "aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa"
# A sequence that the servers never number by themselves.
SOURCE = {"mariadb": "7", "mysql": FOREIGN}
INSERT = "INSERT INTO app.t (id, n) VALUES ({}, 0)"
QUICK = {"gaps.expire_after": "100ms"}


def commit(server, *numbers, source=None):
    """Commit one row under each of these numbers of SOURCE."""
    server.create_table()
    source = source or SOURCE[server.flavour]
    with server.connect() as session:
        for number in numbers:
            if server.flavour == "mariadb":
                session.sql(f"SET server_id = 1, gtid_domain_id = {source}, gtid_seq_no = {number}")
            else:
                session.sql(f"SET gtid_next = '{source}:{number}'")
            session.sql(INSERT.format("NULL"))


def gaps(relay, which=""):
    return [(row["First"], row["Last"], row["State"]) for row in relay.rows(f"SHOW {which} GAPS")]


def notes(relay, which=""):
    """Without the advice, which every expired gap must give, and no other."""
    advice = "check each replica with CREATE DIFF ON 'replica:port'"
    rows = relay.rows(f"SHOW {which} GAPS")
    assert all(row["Note"].endswith(advice) == (row["State"] == "expired") for row in rows)
    return {row["First"]: (row["State"], row["Note"].removesuffix(advice).removesuffix("; "))
            for row in rows}


def findings(relay):
    return {row["Kind"]: (row["Count"], row["Last_Gtid"])
            for row in relay.rows("SHOW GAP FINDINGS")}


def sequence(relay, source=None):
    """(Next, Open_Gaps, Expired_Gaps, Out_Of_Order)"""
    return relay.sql("SHOW SEQUENCES LIKE %s", source or SOURCE[relay.flavour])[0][1:]


def wait_for(read, relay, expected):
    def equal():
        assert read(relay) == expected
        return True
    wait_until(equal, f"{read.__name__} to be {expected}")


def test_a_gap_opens_splits_expires_and_is_filled_late(lab, primary):
    relay = lab.relay(primary, {"metrics.listen": lab.port().address})
    commit(primary, 1, 2, 10, 10**15, 5)
    relay.wait_caught_up(primary)
    assert gaps(relay) == [(3, 4, "open"), (6, 9, "open"), (11, 10**15 - 1, "open")]
    assert sequence(relay) == (10**15 + 1, 3, 0, 1)
    lower, upper, _ = relay.rows("SHOW GAPS")
    assert lower["Detected_At"] == upper["Detected_At"]
    assert lower["Expires_At"] - lower["Detected_At"] == datetime.timedelta(hours=2)
    assert metrics(relay)["gaps_open"] == 3
    wait_until(lambda: metrics(relay)["gap_oldest_age_seconds"] > 0.1)

    relay.configure(QUICK)
    relay.sql("RELOAD")
    wait_for(sequence, relay, (10**15 + 1, 0, 3, 1))
    relay.wait_for_log("numbers 3 to 4. is expired: .*CREATE DIFF ON")

    commit(primary, 3, 4, 7)
    relay.assert_mirrors(primary)
    assert gaps(relay) == [(6, 6, "expired"), (8, 9, "expired"), (11, 10**15 - 1, "expired")]
    late = [first for first, (_, note) in notes(relay, "ALL").items() if "late" in note]
    assert sorted(late) == [3, 4, 7]
    seen = metrics(relay)
    assert seen["gaps_open"] == 0
    assert seen["gaps_expired"] == seen["gaps_late_total"] == 3


def test_gaps_survive_kills_rebuilds_and_purges(primary, relay):
    commit(primary, 1, 3, 6, 9)
    relay.wait_caught_up(primary)
    first, second, third = (row["Id"] for row in relay.rows("SHOW GAPS"))
    relay.wait_for_log(f"gap {third} .* is open")  # only then is it old enough to be saved
    relay.sql(f"EXPIRE GAP {first}")
    relay.sql(f"DELETE GAP {second}")
    before = relay.rows("SHOW GAPS")
    assert gaps(relay) == [(2, 2, "expired"), (7, 8, "open")]

    commit(primary, 12)  # younger than any save
    relay.wait_caught_up(primary)
    relay.kill()
    relay.start()
    wait_for(gaps, relay, [(2, 2, "expired"), (7, 8, "open"), (10, 11, "open")])
    assert relay.rows("SHOW GAPS")[:2] == before

    before = relay.rows("SHOW GAPS")
    newest = primary.rotate()
    relay.wait_caught_up(primary)
    relay.sql("PURGE BINARY LOGS TO %s", newest)
    relay.sql("REBUILD INDEX")
    assert relay.binlog_names() == [newest]
    relay.restart()
    assert relay.rows("SHOW GAPS") == before

    with pytest.raises(SqlError, match=f"there is no gap {second}"):
        relay.sql(f"EXPIRE GAP {second}")
    with pytest.raises(SqlError):
        relay.sql(f"DELETE GAP {first}", user="monitor")


def test_history_before_the_first_file_is_no_gap_but_its_holes_are(lab, primary):
    commit(primary, 1, 2, 5)
    primary.purge_to(primary.rotate())
    commit(primary, 6)
    relay = lab.relay(primary).wait_caught_up(primary)
    # A MariaDB file opens with the last numbers only.
    assert gaps(relay) == ([(3, 4, "open")] if primary.flavour == "mysql" else [])
    assert sequence(relay)[0] == 7


def test_a_restored_primary_starts_without_gaps(lab, primary):
    primary.set_history("7-1-500" if primary.flavour == "mariadb" else f"{FOREIGN}:1-500")
    commit(primary, 501)
    relay = lab.relay(primary).wait_caught_up(primary)
    assert gaps(relay, "ALL") == []
    assert sequence(relay) == (502, 0, 0, 0)


def test_past_the_limit_it_relays_on_and_says_so(lab, primary):
    relay = lab.relay(primary, {"gaps.max_open": 40})
    commit(primary, *range(1, 102, 2))
    relay.assert_mirrors(primary)
    assert sequence(relay) == (102, 40, 0, 0)
    assert findings(relay)["untracked"][0] == 10
    relay.wait_for_log("gap tracking is incomplete")
    relay.stop()
    assert 0 < relay.log().count(" is open") <= 30

    relay.start().sql("RESET GAP FINDINGS")
    assert findings(relay) == {}


@pytest.mark.also("11.8")
def test_a_replica_inside_a_gap_gets_what_the_primary_gives(lab, primary, relay):
    commit(primary, 1, 5, 6)
    relay.wait_caught_up(primary)
    position = "7-1-3" if primary.flavour == "mariadb" else f"{FOREIGN}:1-3"
    ours, theirs = (gtids_of(lab.dump(each).request_gtid(position)) for each in (relay, primary))
    assert ours == theirs and ours[-1].endswith("6")
    relay.wait_for_log("starts inside gap 1 .*numbers 2 to 4")


@pytest.mark.also("11.8", "10.11+11.8", "11.8+10.11")
def test_a_switch_reports_what_the_new_primary_fills_and_leaves(lab, primary, relay):
    commit(primary, 1, 3, 6)
    successor = lab.replica(primary)
    successor.wait_caught_up(primary)
    relay.wait_caught_up(primary)
    left = relay.rows("SHOW GAPS")[1]
    successor.sql("STOP REPLICA")
    commit(successor, 2, 7)

    switch(relay, successor)
    relay.wait_for_log(r"new primary .* fills 1 of the gaps: gap 1 .*number 2\)")
    relay.wait_for_log(r"new primary .* leaves 1 of the gaps: gap 2 .*numbers 4 to 5\)")
    assert relay.rows("SHOW GAPS") == [left]
    assert notes(relay, "ALL")[2] == ("filled", "filled by the new primary")
    assert sequence(relay) == (8, 1, 0, 1)
    assert "repeated" not in findings(relay)


@pytest.mark.only("mariadb")
def test_numbers_that_go_backwards_or_repeat_are_findings(primary, relay):
    commit(primary, 99, 100, 101, 50, 102, 102)
    relay.assert_mirrors(primary)
    assert gaps(relay, "ALL") == []
    assert findings(relay) == {"backwards": (1, "7-1-50"), "repeated": (1, "7-1-102")}
    assert sequence(relay) == (103, 0, 0, 2)


@pytest.mark.only("mariadb")
def test_a_filtering_intermediate_leaves_gaps_that_expire(lab, primary):
    primary.create_table()
    primary.sql("CREATE TABLE app.private (n INT)")
    middle = lab.server()
    middle.sql("SET GLOBAL replicate_ignore_table = 'app.private'")
    middle.replicate_from(primary)
    middle.wait_caught_up(primary)  # its gtid_slave_pos is now ahead of its binlog
    relay = lab.relay(middle, QUICK).wait_caught_up(middle)
    for table in ("private", "t", "private", "private", "t"):
        primary.sql(f"INSERT INTO app.{table} (n) VALUES (1)")
    wait_for(gaps, relay, [(3, 4, "expired"), (6, 7, "expired")])
    replica = lab.replica(relay)
    replica.assert_same_data(middle)


@pytest.mark.only("mysql")
def test_automatic_numbers_fill_a_gap_of_the_primarys_own(primary, relay):
    commit(primary, 6, source=primary.uuid)
    wait_for(gaps, relay, [(3, 5, "open")])
    primary.write(3)
    relay.wait_caught_up(primary)
    assert gaps(relay) == [] and gaps(relay, "ALL") == [(3, 5, "filled")]
    assert findings(relay) == {}


@pytest.mark.only("mysql")
def test_the_primary_is_asked_at_expiry(primary, relay):
    commit(primary, 1)
    with primary.connect() as owner:
        owner.sql(f"SET gtid_next = '{FOREIGN}:2'")
        commit(primary, 3, 5, 8)
        commit(primary, 2, source=f"{FOREIGN}:batch")
        relay.wait_caught_up(primary)
        primary.set_history(f"+{FOREIGN}:6")
        relay.wait_caught_up(primary).configure(QUICK)
        relay.restart()
        wait_for(notes, relay, {
            1: ("expired", "never issued on the primary"),
            2: ("open", "still owned by a session on the primary"),
            4: ("expired", "never issued on the primary"),
            6: ("expired", "purged on the primary")})
        assert sequence(relay, f"{FOREIGN}:batch") == (3, 0, 1, 0)
        owner.sql(INSERT.format("NULL"))
    wait_until(lambda: notes(relay, "ALL")[2] == ("filled", ""), "the owner's commit")


def renumber(path, old, new):
    """Give a transaction another number in a MySQL binlog, behind the server's back."""
    event = next(event for event in read_binlog(path)
                 if event.type == Type.MYSQL_GTID and event.gtid == f"{FOREIGN}:{old}")
    raw = bytearray(event.raw[:-4])
    struct.pack_into("<Q", raw, len(raw) - len(event.body) + 17, new)
    with open(path, "r+b") as file:
        file.seek(event.offset)
        file.write(raw + struct.pack("<I", zlib.crc32(raw)))


@pytest.mark.only("mysql")
def test_a_transaction_that_the_primary_executed_and_never_sent_is_an_error(lab, primary):
    commit(primary, 1, 2, 3)
    renumber(primary.binlog_dir / primary.binlog_position()[0], 2, 4)
    relay = lab.relay(primary, {**QUICK, "primary.heartbeat": "200ms",
                                "metrics.listen": lab.port().address})
    wait_for(notes, relay, {2: ("expired", "executed on the primary but missing here")})
    relay.wait_for_log("(?i)error.*number 2. is expired")
    assert metrics(relay)["gaps_lost"] == 1


@pytest.mark.only("mysql")
def test_a_gap_expires_without_the_primary_and_is_explained_later(primary, relay):
    commit(primary, 2)
    relay.wait_caught_up(primary)
    relay.sql("STOP REPLICA")
    relay.configure(QUICK)
    relay.sql("RELOAD")
    wait_for(notes, relay, {1: ("expired", "the primary could not be asked")})
    relay.sql("START REPLICA")
    wait_for(notes, relay, {1: ("expired", "never issued on the primary")})


@pytest.mark.only("mysql")
def test_only_a_uuid_from_outside_the_primarys_history_is_a_finding(lab, primary):
    errant = FOREIGN.replace("a", "b")
    commit(primary, 2)
    relay = lab.relay(primary, QUICK)
    wait_for(notes, relay, {1: ("expired", "never issued on the primary")})  # so it has been asked
    relay.restart()
    commit(primary, 1, source=f"{FOREIGN}:tag")
    commit(primary, 1, 2, source=errant)
    relay.wait_caught_up(primary)
    wait_for(findings, relay, {"unknown uuid": (1, f"{errant}:1")})


@pytest.mark.only("mysql")
def test_the_blocks_of_a_replication_group_are_not_gaps(flavour, lab):
    primary = lab.server("--plugin-load-add=group_replication.so",
                         f"--group-replication-group-name={FOREIGN}",
                         "--group-replication-start-on-boot=OFF")
    commit(primary, 1, 2, 1000001, 3)
    relay = lab.relay(primary, QUICK)
    wait_for(findings, relay, {"group block": (1, f"{FOREIGN}:1000001")})
    commit(primary, 2000001, 1000002, 4)
    relay.wait_caught_up(primary)
    assert findings(relay) == {"group block": (2, f"{FOREIGN}:2000001")}
    assert gaps(relay, "ALL") == []


@pytest.mark.only("mysql")
def test_every_gap_of_a_parallel_replica_fills(lab, primary):
    primary.create_table()
    primary.sql(INSERT.format(1))
    middle = lab.server()
    middle.sql("SET GLOBAL replica_preserve_commit_order = OFF, "
               "GLOBAL replica_parallel_workers = 8")
    middle.replicate_from(primary).wait_caught_up(primary)
    relay = lab.relay(middle).wait_caught_up(middle)
    replica = lab.replica(relay)

    with middle.connect() as blocker:  # makes sure that some commits overtake another
        blocker.sql("BEGIN")
        blocker.sql("SELECT n FROM app.t WHERE id = 1 FOR UPDATE")
        primary.sql("UPDATE app.t SET n = 1 WHERE id = 1")
        primary.write(3)
        wait_until(lambda: (4, 4, "open") in gaps(relay), "the blocked transaction's gap")
    primary.write(1000)

    replica.assert_same_data(primary)
    assert gaps(relay) == []
    following, open_gaps, expired, out_of_order = sequence(relay, primary.uuid)
    assert (following, open_gaps, expired) == (1008, 0, 0) and out_of_order > 0
    assert findings(relay) == {}
    assert relay.log().count(" is open") <= 10
