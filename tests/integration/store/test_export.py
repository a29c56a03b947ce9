"""`binrelay export`: stock tools replay its files, and apply each transaction once."""

import datetime

import pytest

from harness import SqlError, gtids_of, read_binlog, run, wait_until
from support.changes import switch


def insert(server, *values):
    """One transaction for each value, into a table without a key; returns the GTID position."""
    for value in values:
        server.sql(f"INSERT INTO app.keyless VALUES ({value}, NULL)")
    return server.gtid_position()


def contents(server):
    return [row[0] for row in server.sql("SELECT n FROM app.keyless ORDER BY n")]


@pytest.fixture
def primary(flavour, lab):
    server = lab.server()
    server.sql("CREATE DATABASE app; CREATE TABLE app.keyless (n INT, body LONGBLOB)")
    return server


def export(relay, name, *arguments):
    """The files of a new export, whose events all have true positions and checksums."""
    folder = relay.folder / name
    relay.command("export", *arguments, folder, check=True)
    files = sorted(folder.iterdir())
    assert all(event.log_pos == event.end for file in files for event in read_binlog(file))
    return files


def exported_gtids(files):
    return [gtid for file in files for gtid in gtids_of(read_binlog(file))]


def replay(files, server):
    statements = run([server.installation.program("binlog"), "--no-defaults", *files]).stdout
    run([*server.client_command(), "--max-allowed-packet=1G"], input=statements)


def test_overlapping_timelines_give_each_transaction_once(lab, primary, relay):
    successor = lab.replica(primary)
    backup = insert(primary, 1, 2)
    primary.rotate()
    primary.sql("INSERT INTO app.keyless VALUES (3, REPEAT('x', 3000000))")
    insert(primary, 4)
    successor.wait_caught_up(primary)
    relay.wait_caught_up(primary)
    successor.sql("STOP REPLICA; RESET REPLICA ALL")
    switch(relay, successor)
    before_mistake = insert(successor, 5, 6)
    successor.sql("DELETE FROM app.keyless")
    relay.wait_caught_up(successor)
    assert sum(b"x" * 1000 in data for timeline in (1, 2)
               for data in relay.stored_files(timeline).values()) == 2

    restored = lab.server()
    replay(export(relay, "backup", "--from", "", "--to", backup), restored)
    assert contents(restored) == [1, 2]
    files = export(relay, "rest", "--from", backup, "--to", before_mistake)
    assert len(exported_gtids(files)) == 4
    replay(files, restored)
    assert contents(restored) == [1, 2, 3, 4, 5, 6]
    assert restored.value("SELECT SUM(LENGTH(body)) FROM app.keyless") == 3_000_000

    everything = exported_gtids(export(relay, "all", "--from", ""))
    assert len(everything) == len(set(everything)) == 9
    relay.sql("PURGE BINARY LOGS TO %s", relay.binlog_names()[0])
    assert exported_gtids(export(relay, "from the second", "--from", "")) == everything


def test_what_a_forced_switch_has_lost_is_left_out(lab, primary, relay):
    successor = lab.replica(primary)
    insert(primary, 1)
    successor.wait_caught_up(primary)
    successor.sql("STOP REPLICA; RESET REPLICA ALL")
    insert(primary, 2, 3)
    primary.rotate()
    insert(primary, 4)
    relay.wait_caught_up(primary)
    switch(relay, successor, "START REPLICA FORCE")
    insert(successor, 5, 6)
    relay.wait_caught_up(successor)

    restored = lab.server()
    replay(export(relay, "all", "--from", ""), restored)
    assert contents(restored) == [1, 5, 6]


def test_of_a_reused_gtid_the_new_transaction_is_written(lab, primary, relay):
    insert(primary, 1)
    primary.rotate()
    insert(primary, 2)
    primary.rotate()
    relay.wait_caught_up(primary).sql("STOP REPLICA")
    primary.sql("DROP DATABASE app")
    primary.reset_binlogs()
    primary.sql("CREATE DATABASE app; CREATE TABLE app.keyless (n INT, body LONGBLOB)")
    insert(primary, 7, 8, 9)
    switch(relay, primary, "START REPLICA FORCE")

    restored = lab.server()
    replay(export(relay, "all", "--from", ""), restored)
    assert contents(restored) == [7, 8, 9]


def test_until_ends_before_the_first_transaction_of_that_time(primary, relay):
    start = primary.gtid_position()
    insert(primary, 1, 2)
    second = primary.value("SELECT UNIX_TIMESTAMP()") + 1
    wait_until(lambda: primary.value("SELECT UNIX_TIMESTAMP()") >= second, "the next second")
    insert(primary, 3)
    relay.wait_caught_up(primary)
    time = datetime.datetime.fromtimestamp(second, datetime.timezone.utc).strftime("%F %T")
    assert len(exported_gtids(export(relay, "out", "--from", start, "--until", time))) == 2


@pytest.mark.only("mariadb")
def test_numbers_that_go_backwards_lose_nothing(primary, relay):
    gtids = ["0-1-100", "0-1-101", "0-2-50", "0-1-102"]
    files = []
    for gtid in gtids:
        _, server, number = gtid.split("-")
        primary.sql(f"SET server_id = {server}, gtid_seq_no = {number}")
        insert(primary, number)
        files.append(primary.rotate())
    primary.disconnect()
    relay.wait_caught_up(primary)
    for index, gtid in enumerate(gtids):
        assert exported_gtids(export(relay, gtid, "--from", gtid)) == gtids[index + 1:]

    relay.sql("PURGE BINARY LOGS TO %s", files[2])
    result = relay.command("export", "--from", "0-1-101", relay.folder / "short")
    assert (result.returncode, "does not hold all" in result.stderr) == (1, True), result.stderr
    with pytest.raises(SqlError, match="does not hold"):
        relay.sql("CREATE PIN 'short' AT '0-1-101' FOR '1h'")
    assert exported_gtids(export(relay, "rest", "--from", "0-2-50")) == gtids[3:]


def test_a_range_that_is_not_all_there_is_refused(primary, relay):
    start = insert(primary, 1)
    middle = insert(primary, 2)
    newest = primary.rotate()
    end = insert(primary, 3)
    relay.wait_caught_up(primary).sql("PURGE BINARY LOGS TO %s", newest)
    folder = relay.folder / "out"
    for arguments, status, message in [
            (["--from", start], 1, "does not hold all of the range"),
            (["--from", middle, "--to", end + "0"], 1, "history ends at"),
            (["--from", "nonsense"], 1, "--from"),
            (["--from", middle, "--until", "noon"], 2, "--until takes a time"),
            (["--from", middle, "--to", end, "--until", "2030-01-01"], 2, "not both"),
            ([], 2, "--from is missing")]:
        result = relay.command("export", *arguments, folder)
        assert (result.returncode, message in result.stderr) == (status, True), result.stderr
        assert not list(folder.glob("*"))

    assert len(exported_gtids(export(relay, "out", "--from", middle))) == 1
    assert "is not empty" in relay.command("export", "--from", middle, folder).stderr
