"""Purging by statement and by policy, and what holds files back."""

import shutil

import pytest

from harness import SqlError, binrelay, gtids_of, read_binlog, wait_until


def write_files(primary, relay, count, size=20):
    """Add that many finished files; returns the GTID position at the end of each."""
    ends = []
    for _ in range(count):
        ends.append(primary.write(3, size))
        primary.rotate()
    relay.wait_caught_up(primary)
    return ends


def wait_for_files(relay, names):
    def are_left():
        assert relay.binlog_names() == names
        assert list(relay.stored_files()) == names
        return True
    wait_until(are_left, f"only {names} to be left")


def test_purge_deletes_the_files_before_a_name_or_a_time(lab, flavour, primary, relay):
    ends = write_files(primary, relay, 4)
    names = relay.binlog_names()
    records = relay.row("SHOW INDEX STATUS")["Records"]
    with pytest.raises(SqlError) as unknown:
        relay.sql("PURGE BINARY LOGS TO '../1/%s'" % names[2])
    assert unknown.value.args[0] == 1373
    with pytest.raises(SqlError, match="is not a time"):
        relay.sql("PURGE BINARY LOGS BEFORE 'yesterday'")
    with pytest.raises(SqlError) as denied:
        relay.sql("PURGE BINARY LOGS TO %s", names[2], user="monitor")
    assert denied.value.args[0] == 1227
    relay.sql("PURGE BINARY LOGS BEFORE NOW() - INTERVAL 1 DAY")
    assert relay.binlog_names() == names

    relay.sql("PURGE BINARY LOGS TO %s", names[2])
    assert relay.binlog_names() == list(relay.stored_files()) == names[2:]
    wait_until(lambda: relay.row("SHOW INDEX STATUS")["Records"] < records, "the index to follow")
    if flavour == "mysql":
        assert relay.value("SELECT @@gtid_purged") == ends[1]
    assert len(gtids_of(lab.dump(relay).request_gtid(ends[1]))) == 6
    with pytest.raises(SqlError) as purged:
        lab.dump(relay).request_gtid(ends[0]).read_all()
    assert purged.value.args[0] == 1236

    relay.sql("PURGE MASTER LOGS BEFORE '2999-01-01'")
    assert list(relay.stored_files()) == names[-1:]


def test_a_pin_holds_files_across_a_restart_until_it_is_deleted(lab, primary, relay):
    write_files(primary, relay, 1)
    backup = primary.write(2)
    write_files(primary, relay, 2)
    names = relay.binlog_names()
    relay.sql("CREATE PIN 'it''s mine' AT %s FOR '24h'", backup)
    relay.restart()

    pin = relay.row("SHOW PINS")
    assert (pin["Name"], pin["Gtid"], pin["First_File"]) == ("it's mine", backup, names[1])
    assert pin["Bytes_Held"] == sum(row[1] for row in relay.sql("SHOW BINARY LOGS")[1:])
    with pytest.raises(SqlError, match=f"after 1 file: {names[1]} is held by pin 'it.*s mine'"):
        relay.sql("PURGE BINARY LOGS TO %s", names[-1])
    assert len(gtids_of(lab.dump(relay).request_gtid(backup))) == 6

    for arguments, message in [(("it's mine", backup, "1h"), "exists already"),
                               (("", backup, "1h"), "1 to 64 bytes"),
                               (("old", "", "1h"), "does not hold"),
                               (("bad", "nonsense", "1h"), "nonsense"),
                               (("bad", backup, "soon"), "soon"),
                               (("bad", backup, "0s"), "must last")]:
        with pytest.raises(SqlError, match=message):
            relay.sql("CREATE PIN %s AT %s FOR %s", *arguments)

    relay.sql("DELETE PIN 'it''s mine'")
    relay.restart()
    with pytest.raises(SqlError, match="there is no pin"):
        relay.sql("DELETE PIN 'it''s mine'")
    relay.sql("PURGE BINARY LOGS TO %s", names[-1])
    assert relay.binlog_names() == names[-1:]


@pytest.mark.only("mariadb")
def test_each_limit_purges_after_a_reload(primary, relay):
    ends = write_files(primary, relay, 4, size=10_000)
    names = relay.binlog_names()
    relay.reload({"retention.max_size": "100KB", "retention.max_age": "1d"})
    wait_for_files(relay, names[1:])

    relay.sql("CREATE PIN 'long' AT %s FOR '1h'", ends[2])
    relay.sql("CREATE PIN 'brief' AT %s FOR '1s'", ends[1])
    relay.reload({"retention.max_size": None, "retention.max_age": "1s"})
    relay.wait_for_log(f"retention.max_age wants .*{names[3]} purged, but it is held by pin 'long'")
    wait_for_files(relay, names[3:])
    assert [pin["Name"] for pin in relay.rows("SHOW PINS")] == ["long"]
    status = relay.row("SHOW RETENTION")
    assert (status["Oldest_File"], status["Due_To"]) == (names[3], "retention.max_age")
    assert status["Held_By"].startswith("pin 'long'")

    whole_disk = shutil.disk_usage(relay.data_dir).total
    relay.reload({"retention.max_age": None, "retention.min_free": whole_disk})
    relay.sql("DELETE PIN 'long'")
    wait_for_files(relay, names[-1:])
    relay.wait_for_log(f"purging .*{names[3]} .retention.min_free")


@pytest.mark.only("mariadb")
def test_a_connected_replica_holds_what_it_has_not_been_sent(lab, primary, relay):
    write_files(primary, relay, 1, size=8_000_000)
    write_files(primary, relay, 1)
    names = relay.binlog_names()
    slow = lab.dump(relay).shrink_receive_buffer().request_gtid("")
    slow.next_event()
    with pytest.raises(SqlError, match=f"held by the connected replica .* {slow.server_id}"):
        relay.sql("PURGE BINARY LOGS TO %s", names[-1])

    relay.reload({"retention.max_size": "1MiB"})
    relay.wait_for_log("held by the connected replica")
    assert len(gtids_of(slow)) == 8
    wait_for_files(relay, names[1:])


@pytest.mark.only("mysql")
def test_a_replica_holds_every_file_while_it_is_being_admitted(lab, primary):
    link = lab.proxy(primary)
    relay = lab.relay(link)
    # So large that the replica would still hold it, should a slow machine let the admission end.
    write_files(primary, relay, 1, size=8_000_000)
    names = relay.binlog_names()

    link.stall()  # the relay asks its primary about a replica that is ahead, and gets no answer
    ahead = lab.dump(relay).shrink_receive_buffer()
    ahead.request_gtid(f"{primary.uuid}:1000", follow=True)
    relay.wait_for_log(f"server id {ahead.server_id}. starts after")
    with pytest.raises(SqlError, match=f"{names[0]} is held by .* {ahead.server_id}"):
        relay.sql("PURGE BINARY LOGS TO %s", names[-1])
    assert relay.binlog_names() == names


@pytest.mark.parametrize("deletions", [0, 3])
def test_a_kill_in_mid_purge_leaves_a_consistent_store(lab, primary, relay, deletions):
    write_files(primary, relay, 6)
    names = relay.binlog_names()
    relay.stop()
    doomed = relay.binlog_folder() / names[deletions]
    relay.wrapper = ["strace", "-D", "-f", "-qq", "-o", "/dev/null", "-P", doomed,
                     "-e", "trace=unlink,unlinkat", "-e", "inject=unlink,unlinkat:signal=KILL"]
    relay.start()
    with pytest.raises(SqlError):
        relay.sql("PURGE BINARY LOGS TO %s", names[-1])
    assert relay.wait_for_exit() == -9

    relay.wrapper = []
    relay.start()
    assert relay.binlog_names() == list(relay.stored_files()) == names[deletions:]
    binrelay("verify", relay.data_dir, check=True)
    first = gtids_of(read_binlog(doomed))[0]
    assert relay.row("LOCATE GTID %s", first)["File"] == doomed.name
    primary.write(1)
    relay.assert_mirrors(primary, first=doomed.name)
