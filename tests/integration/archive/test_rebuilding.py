"""An empty data folder, a read-only relay, a second writer, and kills."""

import random
import shutil

import pytest

from harness import SqlError, wait_until
from support.archived import (FolderArchive, all_gtids, archive_status, exported_gtids, flush,
                              free_local_files, lose_disk, primary_bytes, reader_of,
                              wait_for_state)
from support.failover_steps import switch_over, wait_following


@pytest.fixture
def archive(lab):
    return lab.own(FolderArchive(encrypted=True))


@pytest.fixture
def relay(lab, primary, archive):
    primary.write(3)
    primary.rotate()
    primary.write(3)
    relay = lab.relay(primary, archive.settings)
    flush(relay, primary)
    return relay


def test_a_lost_disk_comes_back_and_mirroring_goes_on(lab, primary, relay, archive):
    backup = primary.gtid_position()
    relay.sql("CREATE PIN 'backup' AT %s FOR '1h'", backup)
    second = lab.replica(relay)
    switch_over(relay, primary, second)
    second.write(3)
    second.rotate()
    second.write(3)
    flush(relay, second)
    listings = ["SHOW BINARY LOGS", "SHOW TIMELINES", "SHOW PINS", "SHOW MASTER STATUS"]
    before = [relay.rows(listing) for listing in listings]

    lose_disk(relay)
    relay.start()
    assert [relay.rows(listing) for listing in listings] == before
    assert not (relay.data_dir / "binlog/1").exists()
    wait_following(relay, second, 2)

    second.write(3)
    second.rotate()
    flush(relay, second)
    assert archive_status(relay)["State"] == "archiving"
    name = second.binlog_names()[-2]
    assert archive.unpack(archive.whole(name, timeline=2)) == primary_bytes(second, name)
    lab.replica(relay).assert_same_data(second)


def test_a_rebuilt_relay_serves_without_its_primary(lab, primary, relay):
    expected = all_gtids(lab, primary)
    position = primary.gtid_position()
    lose_disk(relay)
    relay.configure({"primary.address": lab.port().address})
    relay.start()
    assert all_gtids(lab, relay) == expected
    wait_for_state(relay, "standby")
    assert archive_status(relay)["Archived_Gtid"] == position


@pytest.mark.only("mariadb")
def test_a_stop_archives_the_end_of_the_log(lab, primary, relay, archive):
    relay.configure({"archive.interval": "1h"})
    relay.restart()
    for _ in range(2):
        primary.write(1)
        relay.wait_caught_up(primary)
    relay.stop()
    assert exported_gtids(lab, archive) == all_gtids(lab, primary)


@pytest.mark.only("mariadb")
def test_a_rebuild_names_what_is_wrong_and_starts_no_other_history(lab, primary, relay, archive):
    for _ in range(2):
        primary.write(1)
        flush(relay, primary)
    lose_disk(relay)

    def refusal():
        relay.start(wait=False)
        line = relay.wait_for_log("cannot start")
        assert relay.wait_for_exit() == 1
        return line

    relay.configure(lab.own(FolderArchive(encrypted=True)).settings
                    | {"archive.url": archive.settings["archive.url"]})
    assert "identit" in refusal()
    relay.configure(archive.settings)

    piece = archive.pieces("bin.000002")[-2]
    good = piece.read_bytes()
    piece.write_bytes(good[:-1] + bytes([good[-1] ^ 1]))
    assert f"{piece} is unusable" in refusal()
    piece.unlink()
    assert f"lacks the piece that starts at offset {int(piece.name[:12])}" in refusal()
    piece.write_bytes(good)
    relay.start().assert_mirrors(primary, first="bin.000002")


def test_a_read_only_relay_follows_the_writer(lab, primary, relay, archive):
    reader = reader_of(lab, archive)
    replica = lab.replica(reader)
    replica.assert_same_data(primary)
    for statement in ("FLUSH ARCHIVE", "START REPLICA"):
        with pytest.raises(SqlError, match="read_only"):
            reader.sql(statement)

    primary.write(2, size=900_000)
    primary.rotate()
    second = lab.replica(relay)
    switch_over(relay, primary, second)
    second.write(5)
    replica.assert_same_data(second)
    reader.assert_mirrors(second, first=min(relay.stored_files(2)))
    assert reader.stored_files(1).items() <= relay.stored_files(1).items()
    assert archive_status(reader)["State"] == "following"
    reader.sql("PURGE BINARY LOGS BEFORE '2999-01-01'")
    assert all_gtids(lab, reader) == exported_gtids(lab, archive)

    # It may take the place of a writer that is lost.
    flush(relay, second)
    lose_disk(relay)
    reader.restart()
    wait_until(lambda: archive_status(reader)["Archived_Gtid"], "a look at the final archive")
    reader.stop()
    reader.configure({"archive.read_only": None, "primary": relay.config["primary"]})
    reader.start().sql("FLUSH ARCHIVE")
    wait_following(reader, second, 2)


@pytest.mark.only("mariadb")
def test_other_writers_are_refused_and_change_nothing(lab, primary, relay, archive):
    other = lab.server()
    other.write(2)
    stranger = lab.relay(other).wait_caught_up(other)
    stranger.configure(archive.settings)
    objects = archive.objects()
    assert "another cluster" in wait_for_state(stranger.restart(), "refused")
    with pytest.raises(SqlError, match="another cluster"):
        stranger.sql("FLUSH ARCHIVE")
    stranger.stop()
    assert archive.objects() == objects

    twin = lab.relay(primary, archive.settings)
    wait_for_state(twin, "standby")
    primary.write(2)
    writer_uuid = relay.value("SELECT @@server_uuid")
    assert f"another relay, with the uuid {writer_uuid}" in wait_for_state(twin, "refused")
    assert writer_uuid in wait_for_state(twin.restart(), "refused")
    primary.rotate()
    flush(relay, primary)
    with pytest.raises(SqlError, match="held by the archive"):
        twin.wait_caught_up(primary).sql("PURGE BINARY LOGS TO 'bin.000003'")
    assert exported_gtids(lab, archive) == all_gtids(lab, primary)


@pytest.mark.only("mariadb")
def test_a_writer_whose_place_was_taken_stops(lab, primary, relay, archive):
    relay.stop()
    copy = lab.relay(primary, archive.settings, start=False)
    shutil.copytree(relay.data_dir, copy.data_dir)
    for twin in (relay, copy):
        wait_for_state(twin.start(), "archiving")
    copy.sql("CREATE PIN 'first' AT '' FOR '1h'")
    copy.sql("FLUSH ARCHIVE")
    objects = archive.objects()
    relay.sql("CREATE PIN 'second' AT '' FOR '1h'")
    assert "another relay has begun to write" in wait_for_state(relay, "refused")
    assert archive.objects() == objects


@pytest.mark.only("mariadb")
def test_freed_files_are_not_looked_for_in_another_archive(lab, primary, relay):
    free_local_files(relay)
    empty = lab.own(FolderArchive())
    relay.configure({"archive": None, **empty.settings})
    assert "does not have bin.000001" in wait_for_state(relay.restart(), "refused")
    assert not empty.objects()
    relay.configure({"archive": None})
    with pytest.raises(SqlError, match="only in the archive, and archive.url is not set"):
        relay.restart().sql("LOCATE TIME NOW() - INTERVAL 1 HOUR")


@pytest.mark.only("mariadb")
@pytest.mark.parametrize("kills", [8, *(pytest.param(kills, marks=pytest.mark.torture)
                                        for kills in range(48, 54))])
def test_a_kill_at_any_time_leaves_an_archive_that_restores(lab, primary, relay, archive, kills):
    """Each kill has the whole history exported, which grows meanwhile, so a run must be short."""
    rng = random.Random(kills)
    relay.configure({"retention.max_size": 1})
    relay.restart()
    primary.sql("SET GLOBAL max_binlog_size = 8192")
    archived = []
    with lab.load(primary, writers=1, pause=0.005) as load:
        for _ in range(kills):
            load.wait_for_commits(rng.randrange(1, 40))
            relay.kill()
            earlier, archived = archived, exported_gtids(lab, archive)
            assert archived[:len(earlier)] == earlier
            relay.start()

    flush(relay, primary)
    every = all_gtids(lab, primary)
    assert every[:len(archived)] == archived and exported_gtids(lab, archive) == every
    assert all_gtids(lab, relay) == every
    *finished, newest = primary.binlog_names()

    def is_tidy():
        assert {path for path in archive.folder.rglob("*")
                if path.is_file() and "manifest" not in path.parts} == {
                    *map(archive.whole, finished), *archive.pieces(newest)}
        return True
    wait_until(is_tidy, "nothing but the files to be left")
