"""What a relay puts into its archive, what retention then frees, and what is served from there."""

import time

import pytest

from harness import PASSWORD, SqlError, gtids_of, read_binlog, wait_until
from support.archived import (FolderArchive, all_gtids, archive_status, flush, free_local_files,
                              pipe, primary_bytes, wait_for_state, write_files, write_noise)
from support.failover_steps import switch_over
from support.many_files import gtid_in, name_of, relay_with_files
from support.metrics import metric
from support.terminal import shown_on_a_terminal


@pytest.fixture
def archive(lab):
    return lab.own(FolderArchive())


@pytest.fixture
def relay(lab, primary, archive):
    return lab.relay(primary, archive.settings).wait_caught_up(primary)


@pytest.mark.parametrize("encrypted", [False, True])
def test_stock_tools_give_back_the_primarys_bytes(lab, primary, encrypted):
    archive = lab.own(FolderArchive(encrypted))
    write_files(primary, 1, size=200_000)
    relay = lab.relay(primary).wait_caught_up(primary)
    assert archive_status(relay)["State"] == "off"
    with pytest.raises(SqlError, match="there is no archive"):
        relay.sql("FLUSH ARCHIVE")
    relay.configure(archive.settings)
    relay.restart()

    for _ in range(3):
        position = primary.write(2)
        wait_until(lambda: archive_status(relay)["Archived_Gtid"] == position, "a piece")
    first, second = primary.binlog_names()
    assert archive.unpack(archive.whole(first)) == primary_bytes(primary, first)
    assert len(archive.pieces(second)) >= 3
    assert archive.join_pieces(second) == primary_bytes(primary, second)

    primary.rotate()
    flush(relay, primary)
    assert archive.unpack(archive.whole(second)) == primary_bytes(primary, second)
    wait_until(lambda: not archive.pieces(second), "the pieces to be deleted")
    status = archive_status(relay)
    assert (status["State"], status["Seconds_Behind"], status["Last_Error"]) == ("archiving", 0, "")
    assert (status["Files"], status["Log_Bytes"]) == (
        3, sum(row[1] for row in primary.sql("SHOW BINARY LOGS")))
    assert status["Stored_Bytes"] == sum(len(stored) for key, stored in archive.objects().items()
                                         if not key.startswith("manifest/"))
    if encrypted:
        assert all(stored.startswith(b"age-encryption.org/v1")
                   for stored in archive.objects().values())


def test_all_that_reads_covers_the_freed_files(lab, flavour, primary, relay):
    write_noise(primary, 100)
    middle = primary.write(2)
    place = primary.binlog_position()
    write_noise(primary, 30)
    write_files(primary, 2)
    second = lab.replica(relay)
    switch_over(relay, primary, second)
    write_files(second, 2)
    second.write(2)
    relay.wait_caught_up(second)

    def answers():
        every = all_gtids(lab, relay)
        by_file = lab.dump(relay)
        by_file.session.sql("SET @binrelay_timeline = 1")
        folder = relay.folder / f"export-{time.monotonic_ns()}"
        relay.command("export", "--from", middle, folder, check=True)
        return {
            "all": every,
            "from the middle": lab.dump(relay).request_gtid(middle).read_all(),
            "by position": by_file.request_file(*place).read_all(),
            "located": [relay.row("LOCATE GTID %s", gtid) for gtid in every[::7]],
            "by time": relay.row("LOCATE TIME %s", relay.row("LOCATE GTID %s", every[110])["Time"]),
            "exported": [path.read_bytes() for path in sorted(folder.iterdir())],
            "timelines": relay.rows("SHOW TIMELINES"),
            "logs": relay.sql("SHOW BINARY LOGS"),
            "purged": flavour == "mysql" and relay.value("SELECT @@gtid_purged"),
        }

    local = answers()
    free_local_files(relay)
    assert answers() == local
    relay.restart()
    assert answers() == local
    relay.sql("CREATE PIN 'old' AT %s FOR '1h'", middle)
    assert relay.row("SHOW PINS")["First_File"] == place[0]
    assert relay.row("SHOW INDEX STATUS")["Fallback_Scans"] == 0
    assert relay.command("verify").returncode == 0
    lab.replica(relay).assert_same_data(second)


@pytest.mark.only("mariadb")
def test_a_start_takes_few_requests_and_an_idle_relay_none(lab, primary, archive):
    settings = {"metrics.listen": lab.port().address, "scrub.rate": "1GB"}
    relay = lab.relay(primary, archive.settings | settings)
    write_noise(primary, 400)
    near_end = primary.write(1)
    write_files(primary, 1)
    relay.wait_caught_up(primary)
    free_local_files(relay)
    relay.restart()
    relay.sql("REBUILD INDEX")
    relay.sql("FLUSH ARCHIVE")
    wait_until(lambda: not archive.pieces("bin.000001"), "the pieces to be deleted")

    requests, received = (metric(relay, f"archive_{name}_total")
                          for name in ("requests", "received_bytes"))
    assert len(gtids_of(lab.dump(relay).request_gtid(near_end))) == 3
    assert metric(relay, "archive_requests_total") - requests <= 4
    size = archive.whole("bin.000001").stat().st_size
    assert metric(relay, "archive_received_bytes_total") - received < size / 2

    requests = metric(relay, "archive_requests_total")
    assert relay.value("SELECT MASTER_GTID_WAIT('9-9-9', 0.5)") == -1  # for ten intervals
    relay.sql("FLUSH ARCHIVE")
    assert metric(relay, "archive_requests_total") == requests


@pytest.mark.only("mariadb")
def test_the_limits_free_local_files_and_only_max_age_deletes(lab, primary, relay, archive):
    ends = write_files(primary, 3)
    flush(relay, primary)
    names = relay.binlog_names()
    relay.reload({"retention.max_size": 1, "retention.min_age": "1h", "archive.max_age": "1s"})
    relay.wait_for_log(f"retention.max_size wants .*{names[0]} purged, .* by retention.min_age")
    assert list(relay.stored_files()) == names

    relay.sql("CREATE PIN 'backup' AT %s FOR '1h'", ends[0])
    relay.reload({"retention.min_age": None})
    wait_until(lambda: list(relay.stored_files()) == names[-1:], "the local files to be freed")
    wait_until(lambda: not archive.whole(names[0]).exists(), "the oldest file to be deleted")
    relay.reload({"retention.max_size": None})
    relay.wait_for_log(f"archive.max_age wants .*{names[1]} purged, but it is held by pin 'backup'")
    assert relay.binlog_names() == names[1:]
    assert len(gtids_of(lab.dump(relay).request_gtid(ends[0]))) == 6
    assert archive_status(relay)["Files"] == 3

    relay.sql("DELETE PIN 'backup'")
    wait_until(lambda: not list(archive.folder.glob("binlog/1/*")), "all whole files to go")
    assert relay.restart().binlog_names() == names[-1:]
    wait_for_state(relay, "archiving")


@pytest.mark.only("mariadb")
@pytest.mark.parametrize("encrypted", [False, True])
def test_a_bad_object_is_named_and_never_served(lab, primary, encrypted):
    archive = lab.own(FolderArchive(encrypted))
    relay = lab.relay(primary, archive.settings)
    write_files(primary, 3, size=2000)
    relay.wait_caught_up(primary)
    free_local_files(relay)
    name = "bin.000002"
    path, good = archive.whole(name), archive.whole(name).read_bytes()
    middle = len(good) // 2
    for bad in (good[:middle] + bytes([good[middle] ^ 1]) + good[middle + 1:], good[:-1], b"",
                archive.whole("bin.000003").read_bytes(), None):
        path.unlink()
        if bad is not None:
            path.write_bytes(bad)
        dump = lab.dump(relay).request_file(name)
        with pytest.raises(SqlError, match=f"object file://{path} is unusable"):
            while True:
                assert not dump.next_event().gtid
        assert str(path) in archive_status(relay)["Last_Error"]
        assert not relay.sql("SHOW DAMAGE")
        verdict = relay.command("verify", "--archive")
        assert verdict.returncode == 1 and "damage in 1 place." in verdict.stdout
        assert f"{path} is unusable" in verdict.stderr

    path.write_bytes(good)
    assert "Checked 4 files" in relay.command("verify", "--archive", check=True).stdout
    assert gtids_of(lab.dump(relay).request_file(name))[:3] == gtids_of(
        read_binlog(primary.binlog_dir / name))


@pytest.mark.only("mariadb")
def test_an_object_that_stock_age_has_encrypted_is_served(lab, primary):
    archive = lab.own(FolderArchive(encrypted=True))
    relay = lab.relay(primary, archive.settings)
    write_noise(primary, 100)
    primary.rotate()
    free_local_files(relay.wait_caught_up(primary))
    path, key = archive.whole("bin.000001"), ["-i", archive.identity]
    path.write_bytes(pipe(["age", "-e", *key], pipe(["age", "-d", *key], path.read_bytes())))
    assert all_gtids(lab, relay) == all_gtids(lab, primary)


@pytest.mark.only("mariadb")
def test_verify_draws_a_progress_bar_on_a_terminal(primary, relay):
    write_files(primary, 1)
    flush(relay, primary)
    assert "%  Verifying" in shown_on_a_terminal("verify", "--config", relay.config_path,
                                                 "--archive", streams=["stderr"])


@pytest.mark.only("mariadb")
def test_a_file_is_not_freed_until_a_sound_object_replaces_a_bad_one(lab, primary, relay, archive):
    write_files(primary, 1)
    flush(relay, primary)
    path = archive.whole("bin.000001")
    damaged = path.read_bytes()[:20] + b"?" + path.read_bytes()[21:]
    path.write_bytes(damaged)
    with pytest.raises(SqlError, match=f"after 0 files: .* {path.as_uri()} is unusable"):
        relay.sql("PURGE BINARY LOGS TO 'bin.000002'")
    assert "bin.000001" in relay.stored_files()

    second = path.with_name("bin.000001.v2.zst")
    wait_until(second.exists, "another object")
    free_local_files(relay)
    assert path.read_bytes() == damaged
    assert archive.unpack(second) == primary_bytes(primary, "bin.000001")
    assert len(all_gtids(lab, relay)) == 5


@pytest.mark.only("mariadb")
def test_an_archive_that_is_away_delays_nothing_and_frees_nothing(lab, primary, archive):
    primary.enable_semi_sync()
    relay = lab.relay(primary, archive.settings | {"primary.semi_sync": True})
    write_files(primary, 1)
    relay.wait_caught_up(primary)
    free_local_files(relay)
    away = archive.folder.rename(archive.folder.with_name("away"))
    archive.folder.write_text("no folder")

    local_from = primary.gtid_position()
    write_files(primary, 2)
    assert str(archive.folder) in wait_for_state(relay, "failing")
    assert len(gtids_of(lab.dump(relay.wait_caught_up(primary)).request_gtid(local_from))) == 6
    with pytest.raises(SqlError, match=str(archive.folder)):
        relay.sql("FLUSH ARCHIVE")
    with pytest.raises(SqlError, match="held by the archive"):
        relay.sql("PURGE BINARY LOGS TO 'bin.000004'")
    with pytest.raises(SqlError, match=str(archive.folder)) as unavailable:
        relay.sql("LOCATE GTID %s", local_from)
    assert "damaged" not in str(unavailable.value)
    assert archive_status(relay)["Seconds_Behind"] > 0
    relay.restart()

    archive.folder.unlink()
    away.rename(archive.folder)
    free_local_files(relay.wait_caught_up(primary))
    assert len(all_gtids(lab, relay)) == 11
    assert not relay.sql("SHOW DAMAGE")


@pytest.mark.only("mariadb")
def test_a_password_reaches_no_archive_that_is_not_encrypted(primary, relay, archive):
    primary.sql("SET sql_log_bin = 0; CREATE USER other IDENTIFIED BY 'not-the-files'; "
                "GRANT ALL ON *.* TO other; SET sql_log_bin = 1")
    relay.sql("STOP REPLICA")
    relay.sql("CHANGE MASTER TO MASTER_USER = 'other', MASTER_PASSWORD = 'not-the-files'")
    relay.sql("FLUSH ARCHIVE")
    manifest = b"".join(map(archive.unpack, archive.folder.glob("manifest/[0-9]*")))
    assert b"upstream/choice" in manifest
    assert b"not-the-files" not in manifest and PASSWORD.encode() not in manifest


@pytest.mark.only("mariadb")
def test_a_long_run_of_small_pieces_is_merged(primary, relay, archive):
    primary.create_table()
    for _ in range(130):
        primary.write(1)
        flush(relay, primary)
    assert len(archive.pieces("bin.000001")) >= 130
    primary.write(1)
    wait_until(lambda: len(archive.pieces("bin.000001")) < 10, "the merge")
    assert archive.join_pieces("bin.000001") == primary_bytes(primary, "bin.000001")


def test_the_manifest_of_many_files_stays_a_few_objects(lab):
    archive = lab.own(FolderArchive())
    relay = relay_with_files(lab, 120, archive.settings)
    free_local_files(relay)
    assert len(list(archive.folder.glob("manifest/[0-9]*"))) <= 32
    assert relay.row("LOCATE GTID %s", gtid_in(77))["File"] == name_of(77)
