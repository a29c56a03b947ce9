"""binrelay import: older binlogs of a real primary, and those that do not fit."""

import gzip
import shutil

import pytest

from harness import SqlError, gtids_of, read_binlog, wait_until
from support.archived import (FolderArchive, all_gtids, archive_status, exported_gtids, lose_disk,
                              pipe, primary_bytes, write_files)
from support.indexing import wait_until_ready
from support.many_files import content_of, gtid_in, name_of, relay_with_files, time_of


class Backup:
    """A copy of the primary's binlog folder, of which the primary keeps only the last file."""

    def __init__(self, primary, folder):
        self.folder = folder
        folder.mkdir()
        self.names = primary.binlog_names()[:-1]
        self.files = {name: primary_bytes(primary, name) for name in self.names}
        self.gtids = [gtid for name in self.names
                      for gtid in gtids_of(read_binlog(primary.binlog_dir / name))]
        for path in primary.binlog_dir.glob("bin.*"):
            shutil.copy(path, folder)
        primary.purge_to(primary.binlog_names()[-1])

    def compress(self, name, suffix):
        """In two members, as a parallel compressor writes them."""
        compress = gzip.compress if suffix == ".gz" else lambda part: pipe(["zstd"], part)
        content = (self.folder / name).read_bytes()
        (self.folder / name).unlink()
        path = self.folder / (name + suffix)
        path.write_bytes(compress(content[:300]) + compress(content[300:]))
        return path


@pytest.fixture
def backup(primary, tmp_path):
    write_files(primary, 4, size=100_000)
    return Backup(primary, tmp_path / "backup")


@pytest.fixture
def relay(lab, primary, backup):
    return lab.relay(primary).wait_caught_up(primary)


def refusal(relay, *paths):
    result = relay.command("import", *paths)
    assert result.returncode == 1, result
    assert not (relay.data_dir / "import").exists()
    return result.stderr


def test_a_replica_starts_from_imported_files(lab, flavour, primary, backup, relay):
    with pytest.raises(SqlError):
        lab.dump(relay).request_file(backup.names[0]).read_all()
    backup.compress(backup.names[0], ".gz")
    backup.compress(backup.names[2], ".zst")
    with lab.load(primary):
        result = relay.command("import", backup.folder, check=True)
    assert result.stdout == "Imported 4 files. The history begins with bin.000001.\n"
    again = relay.command("import", *backup.folder.iterdir(), check=True)
    assert "Imported 0 files" in again.stdout

    for _ in range(2):
        assert backup.files.items() < relay.stored_files().items()
        assert relay.row("LOCATE GTID %s", backup.gtids[-4])["File"] == backup.names[-2]
        assert flavour == "mariadb" or relay.value("SELECT @@gtid_purged") == ""
        assert relay.row("SHOW RETENTION")["Stored_Bytes"] == sum(
            row[1] for row in relay.wait_caught_up(primary).sql("SHOW BINARY LOGS"))
        relay.restart()
    lab.replica(relay).assert_same_data(primary)
    assert "no damage" in relay.command("verify", check=True).stdout


def test_imported_files_go_to_the_archive_and_leave_the_disk(lab, primary, backup):
    archive = lab.own(FolderArchive(encrypted=True))
    relay = lab.relay(primary, archive.settings | {"retention.max_size": 1})
    write_files(primary, 1)
    relay.wait_caught_up(primary)
    wait_until(lambda: len(relay.stored_files()) == 1, "the first file to be freed")
    expected = backup.gtids + gtids_of(read_binlog(primary.binlog_dir / "bin.000005"))
    for names in (backup.names[2:], backup.names[:2]):
        relay.command("import", *(backup.folder / name for name in names), check=True)
        wait_until(lambda: len(relay.stored_files()) == 1, "the imported files to be freed")
    assert archive_status(relay)["Files"] == 6
    assert archive.unpack(archive.whole("bin.000001")) == backup.files["bin.000001"]
    assert all_gtids(lab, relay) == exported_gtids(lab, archive) == expected
    lose_disk(relay)
    assert all_gtids(lab, relay.start()) == expected


def test_a_hole_and_foreign_files_are_named(lab, primary, backup, relay):
    first, second, third, fourth = (backup.folder / name for name in backup.names)
    assert "the 2 files from bin.000003 up to bin.000005 are missing" in refusal(relay, second)
    assert f"{second}: there is a hole: bin.000003 is missing" in refusal(relay, second, fourth)
    assert relay.binlog_names() == ["bin.000004", "bin.000005"]

    other = lab.server()
    write_files(other, 3)
    assert "foreign file: it is from server id" in refusal(relay, other.binlog_dir / third.name)
    renamed = shutil.copy(third, backup.folder / "mysql-bin.000003")
    assert f"{renamed}: it is a foreign file" in refusal(relay, renamed)
    good = third.read_bytes()
    for bad, cause in [(second.read_bytes(), "cut short, or a foreign file: it ends at"),
                       (good[:len(good) // 2], "cut short, or a foreign file"),
                       (good[:5000] + b"?" + good[5001:], "checksum"),
                       (b"SELECT 1;\n" * 20, "does not begin as a binlog"), (b"", "bin.000003")]:
        third.write_bytes(bad)
        assert cause in refusal(relay, third)
    for suffix in (".gz", ".zst"):
        third.write_bytes(good)
        packed = backup.compress(third.name, suffix)
        packed.write_bytes(packed.read_bytes()[:-3])
        assert "data is cut short" in refusal(relay, packed)
    assert "are both bin.000003" in refusal(relay, backup.folder)
    assert "No such file" in refusal(relay, backup.folder / "bin.000009")
    assert list(relay.stored_files()) == relay.binlog_names() == ["bin.000004", "bin.000005"]


@pytest.mark.only("mariadb")
def test_a_crashed_file_and_a_deleted_domain_fit(lab, flavour, tmp_path):
    primary = lab.server("--sync-binlog=1")
    primary.write(1)
    primary.sql("SET gtid_domain_id = 7; INSERT INTO app.t (n) VALUES (7); SET gtid_domain_id = 0")
    primary.purge_to(primary.rotate())
    primary.write(1)
    primary.sql("FLUSH BINARY LOGS DELETE_DOMAIN_ID = (7)")
    primary.write(2)
    primary.kill()
    primary.start()
    backup = Backup(primary, tmp_path / "backup")
    crashed = backup.folder / backup.names[-1]
    crashed.write_bytes(crashed.read_bytes() + crashed.read_bytes()[-120:-50][:10])
    relay = lab.relay(primary).wait_caught_up(primary)
    relay.command("import", backup.folder, check=True)
    assert [(relay.binlog_dir / name).read_bytes() for name in backup.names] == list(
        backup.files.values())


def test_many_files_are_found_once_imported_and_retention_is_asked_first(lab, tmp_path):
    relay = relay_with_files(lab, 3, first=151)
    for number in range(1, 151):
        (tmp_path / name_of(number)).write_bytes(content_of(number))
    relay.configure({"retention.max_age": "1d", "retention.min_age": "9000d"})
    relay.sql("RELOAD")
    relay.command("import", tmp_path / name_of(150), check=True)
    relay.sql("CREATE PIN 'all' AT %s FOR '1h'", gtid_in(150))
    relay.configure({"retention.min_age": None})
    relay.sql("RELOAD")
    assert "retention.max_age would delete it at once" in refusal(relay, tmp_path)

    relay.configure({"retention.max_age": None})
    relay.sql("RELOAD")
    relay.sql("DELETE PIN 'all'")
    for _ in range(2):
        relay.command("import", tmp_path, check=True)
        wait_until_ready(relay)
        for number in (1, 22, 23, 86, 87, 150, 152):
            assert relay.row("LOCATE GTID %s", gtid_in(number))["File"] == name_of(number)
            assert relay.row("LOCATE TIME %s", time_of(number))["File"] == name_of(number)
        relay.sql("PURGE BINARY LOGS TO %s", name_of(100))
