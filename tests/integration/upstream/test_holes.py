"""Files that the primary will not send to their end: the relay records a hole there."""

import os

import pytest

from harness import SqlError, Type, binrelay, gtids_of, read_binlog, wait_until

MODES = ["OFF", "OFF_PERMISSIVE", "ON_PERMISSIVE", "ON"]


def set_gtid_mode(primary, wanted):
    """One step at a time, as on a running server. Each step begins a new file."""
    goal = MODES.index(wanted)
    while (mode := MODES.index(primary.value("SELECT @@gtid_mode"))) != goal:
        primary.sql(f"SET GLOBAL gtid_mode = {MODES[mode + 1 if mode < goal else mode - 1]}")


def write_without_gtids(primary):
    """Returns the place at which the anonymous transactions begin."""
    set_gtid_mode(primary, "OFF")
    place = primary.binlog_position()
    primary.write(1)
    set_gtid_mode(primary, "ON")
    return place


def holes(relay):
    return [(row["File"], row["Position"]) for row in relay.rows("SHOW HOLES")]


def assert_stops_at(hole, dump):
    """Returns the GTIDs that came before the error."""
    events = []
    with pytest.raises(SqlError, match=r"^.1236.*hole after %s:%d" % hole):
        events.extend(dump)
    return gtids_of(events)


def export(relay, position):
    folder = relay.folder / f"export{len(list(relay.folder.glob('export*')))}"
    return relay.command("export", "--from", position, folder)


@pytest.fixture
def late_primary(flavour, lab):
    """Its first file has transactions without GTIDs."""
    server = lab.server()
    set_gtid_mode(server, "OFF")
    server.reset_binlogs()
    server.hole = write_without_gtids(server)
    server.write(2)
    return server


@pytest.mark.only("mysql")
@pytest.mark.also("5.7")
def test_gtids_that_were_switched_on_online_leave_a_hole_at_the_start(lab, late_primary):
    primary, hole = late_primary, late_primary.hole
    relay = lab.relay(primary, start=False)
    check = relay.check_connect(check=True)
    assert "bin.000001" in check.stdout and "without GTIDs" in check.stdout

    relay.start().assert_mirrors(primary, first="bin.000002")
    relay.wait_for_log("hole after bin.000001")
    assert "torn" not in relay.log()
    chained = lab.relay(relay)
    chained.assert_mirrors(primary, first="bin.000002")
    first, second = f"{primary.uuid}:1", f"{primary.uuid}:2"

    for source in (relay, chained, relay):
        assert holes(source) == [hole]
        assert assert_stops_at(hole, lab.dump(source).request_file("bin.000001")) == []
        assert assert_stops_at(hole, lab.dump(source).request_gtid("")) == []
        assert gtids_of(lab.dump(source).request_file("bin.000002")) == [first, second]
        assert gtids_of(lab.dump(source).request_gtid(first)) == [second]
        assert "hole after" in export(source, "").stderr
        assert export(source, first).returncode == 0
        binrelay("verify", source.data_dir, check=True)
        assert source.rows("SHOW GAPS") == []
        source.kill()
        source.start()

    replica = lab.replica(relay, position=("bin.000001", 4))
    assert "hole after bin.000001" in replica.wait_for_io_error()["Last_IO_Error"]


@pytest.mark.only("mysql")
def test_a_start_at_the_latest_file_has_no_hole(lab, late_primary):
    relay = lab.relay(late_primary, {"primary.start_from": "latest"}, start=False)
    check = relay.check_connect(check=True)
    assert "without GTIDs" not in check.stdout
    relay.start().wait_caught_up(late_primary)
    assert holes(relay) == []


@pytest.mark.only("mysql")
def test_no_replica_crosses_a_time_when_gtids_were_off(lab, primary):
    link = lab.proxy(primary)
    early = primary.write(2)
    before = primary.write(1)
    relay = lab.relay(link).wait_caught_up(primary)
    replica = lab.replica(relay)
    replica.wait_caught_up(primary)

    link.refuse()
    hole = write_without_gtids(primary)
    after = primary.write(1)
    primary.write(1)
    link.accept()
    relay.wait_caught_up(primary)

    assert "hole after" in replica.wait_for_io_error()["Last_IO_Error"]
    assert replica.gtid_position() == before
    errant = "eeeeeeee-eeee-eeee-eeee-eeeeeeeeeeee:1"
    assert assert_stops_at(hole, lab.dump(relay).request_gtid(early)) == [f"{primary.uuid}:5"]
    assert "hole after" in export(relay, early).stderr
    relay.command("export", "--from", early, "--to", before, relay.folder / "up-to-it", check=True)

    # The record outlives the file: the next one still opens with the replica's own position.
    replica.sql("STOP REPLICA")
    wait_until(lambda: relay.sql("PURGE BINARY LOGS TO %s", primary.binlog_position()[0]) or
               len(relay.binlog_names()) == 1, "the purge")
    relay.restart()
    for position in (before, f"{before},{errant}"):
        assert assert_stops_at(hole, lab.dump(relay).request_gtid(position)) == []
        assert "hole after" in export(relay, position).stderr
    assert gtids_of(lab.dump(relay).request_gtid(after)) == [f"{primary.uuid}:7"]
    assert export(relay, after).returncode == 0


@pytest.mark.only("mysql")
def test_gtids_behind_an_anonymous_transaction_are_a_gap(lab, primary):
    primary.write(1)
    set_gtid_mode(primary, "ON_PERMISSIVE")
    before = primary.write(1)
    hole = primary.binlog_position()
    primary.sql("SET gtid_next = ANONYMOUS; INSERT INTO app.t (n) VALUES (0); "
                "SET gtid_next = AUTOMATIC")
    primary.write(2)
    set_gtid_mode(primary, "ON")
    primary.write(1)

    relay = lab.relay(primary).wait_caught_up(primary)
    for _ in ("at once", "after a restart"):
        assert relay.row("SHOW HOLES")["Missing_Gtid"] == f"{primary.uuid}:5-6"
        assert [(row["First"], row["Last"]) for row in relay.rows("SHOW GAPS")] == [(5, 6)]
        assert relay.value("SELECT @@gtid_purged") == f"{primary.uuid}:5-6"
        assert assert_stops_at(hole, lab.dump(relay).request_gtid(before)) == []
        binrelay("verify", relay.data_dir, check=True)
        relay.restart()


@pytest.mark.only("mysql")
def test_a_relay_that_stays_connected_keeps_what_has_no_gtids(lab, primary, relay):
    primary.write(1)
    relay.wait_caught_up(primary)
    set_gtid_mode(primary, "OFF")
    primary.write(1)
    relay.wait_caught_up(primary)
    set_gtid_mode(primary, "ON")
    primary.write(1)
    relay.assert_mirrors(primary)
    assert holes(relay) == []
    types = [event.type for event in lab.dump(relay).request_file("bin.000001")]
    assert types.count(Type.ANONYMOUS_GTID) == 1


@pytest.mark.only("mysql")
def test_a_link_that_broke_while_gtids_were_off_has_not_diverged(lab, primary):
    link = lab.proxy(primary)
    relay = lab.relay(link)
    relay.wait_for_log("mirroring")
    set_gtid_mode(primary, "OFF")
    primary.write(1)
    relay.wait_caught_up(primary)
    link.cut()
    relay.wait_for_io_error("gtid_mode is OFF")
    link.refuse()
    hole = write_without_gtids(primary)
    primary.write(1)
    link.accept()
    relay.wait_caught_up(primary)
    assert holes(relay) == [hole]


def forget_holes(relay, hole):
    """Leaves the files of a release that recorded no holes, with nothing else to tell by."""
    relay.stop()
    os.rename(relay.data_dir / "state", relay.folder / "old-state")
    assert (relay.binlog_dir / hole[0]).stat().st_size == hole[1]


@pytest.mark.only("mysql")
def test_an_unrecorded_hole_at_the_start_is_found_without_the_primary(lab, late_primary):
    link = lab.proxy(late_primary)
    relay = lab.relay(link).wait_caught_up(late_primary)
    forget_holes(relay, late_primary.hole)
    link.refuse()
    assert "hole after" in export(relay, "").stderr
    relay.start()
    assert assert_stops_at(late_primary.hole, lab.dump(relay).request_file("bin.000001")) == []


@pytest.mark.only("mysql")
def test_an_unrecorded_hole_further_on_is_found_by_asking_the_primary(lab, primary):
    before = primary.write(1)
    hole = write_without_gtids(primary)
    primary.write(1)
    relay = lab.relay(primary).wait_caught_up(primary)
    forget_holes(relay, hole)
    relay.start().wait_for_log("mirroring")
    assert holes(relay) == [hole]
    assert assert_stops_at(hole, lab.dump(relay).request_gtid(before)) == []


@pytest.mark.also("11.8")
def test_a_file_that_is_damaged_on_the_primary_is_passed_only_by_force(lab, primary):
    before = primary.write(2)
    hole = name, offset = primary.binlog_position()
    lost = primary.write(2)
    next_file = primary.rotate()
    primary.write(1)
    with open(primary.binlog_dir / name, "r+b") as file:
        file.seek(offset + 9)
        file.write(b"\1\0\0\0")  # the size of the first event

    relay = lab.relay(primary)
    relay.wait_for_io_error(f"cannot send {name} beyond offset {offset}.*START REPLICA FORCE")
    assert holes(relay) == [] and relay.binlog_names() == [name]
    relay.sql("STOP REPLICA")
    relay.sql("START REPLICA FORCE")
    relay.assert_mirrors(primary, first=next_file)

    last = gtids_of(read_binlog(primary.binlog_dir / next_file))
    for source in (relay, lab.relay(relay).wait_caught_up(primary)):
        assert holes(source) == [hole]
        assert assert_stops_at(hole, lab.dump(source).request_gtid(before)) == []
        assert "hole after" in export(source, before).stderr
        binrelay("verify", source.data_dir, check=True)
        if primary.flavour == "mariadb":  # where a GTID set tells all that a server has
            assert gtids_of(lab.dump(source).request_gtid(lost)) == last
            assert export(source, lost).returncode == 0


def test_a_file_whose_end_is_cut_off_without_a_crash_is_not_taken_for_torn(lab, primary):
    primary.write(2)
    name, offset = primary.binlog_position()
    primary.rotate()
    os.truncate(primary.binlog_dir / name, offset + 10)
    relay = lab.relay(primary)
    relay.wait_for_io_error(f"cannot send {name} beyond offset {offset}")
    assert "torn" not in relay.log()
