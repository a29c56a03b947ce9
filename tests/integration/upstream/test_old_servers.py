"""MySQL 5.7 as a primary, its files on an upgraded server, and still older files in `verify`."""

import re
import shutil

import pytest

from harness import (binrelay, debian_packages, gtids_of, installation, read_binlog, run,
                     wait_until)
from support.varied_history import FOREIGN_UUIDS, SCHEMA, SEVERAL, SINGLE

MYSQL_57, MYSQL_80 = "5.7.20", "8.0.33"

pytestmark = pytest.mark.only("mysql")


def write_every_kind_of_transaction(primary):
    """With no length in a GTID event, each of these has to be ended by its own last event."""
    rows = primary.folder / "rows.txt"
    rows.write_text("one\ntwo\n")
    # With GTIDs, 5.7 refuses CREATE TABLE ... SELECT.
    statements = [statement for statement in SINGLE + SEVERAL
                  if "SELECT id FROM h.a" not in statement]
    statements += [f"LOAD DATA INFILE '{rows}' INTO TABLE h.a (v)",
                   "CREATE PROCEDURE h.p{n}() BEGIN COMMIT; END",
                   f"SET gtid_next = '{FOREIGN_UUIDS[0]}:{{n}}'; BEGIN; COMMIT; "
                   "SET gtid_next = AUTOMATIC"]
    primary.sql(SCHEMA + "; SET binlog_rows_query_log_events = ON")
    number = 0
    for binlog_format in ("ROW", "STATEMENT"):
        primary.sql(f"SET binlog_format = {binlog_format}")
        for statement in statements:
            number += 1
            primary.sql(statement.format(n=number, size=30, padding="c"))
            yield


def test_a_5_7_primary_is_mirrored_one_whole_transaction_at_a_time(flavour, lab):
    primary = lab.server(version=MYSQL_57)
    relay = lab.relay(primary)
    relay.installation = primary.installation
    for _ in write_every_kind_of_transaction(primary):
        relay.wait_caught_up(primary)
        assert relay.gtid_position() == primary.gtid_position()
    primary.rotate()
    primary.write(3)
    relay.assert_mirrors(primary)

    for version in (MYSQL_57, None):
        replica = lab.server(version=version).replicate_from(relay)
        replica.wait_caught_up(primary)
        assert replica.sql("SELECT * FROM h.a") == primary.sql("SELECT * FROM h.a")

    # From each GTID on, the relay leaves out the same events as the server.
    events = read_binlog(primary.binlog_dir / "bin.000001")
    for count in range(1, len(gtids_of(events)), 5):
        position = primary.value("SELECT GTID_SUBTRACT(%s, '')", ",".join(gtids_of(events)[:count]))
        ours, theirs = ([event for event in lab.dump(source).request_gtid(position)
                         if event.log_pos and not event.is_heartbeat]
                        for source in (relay, primary))
        assert ours == theirs

    total = len(gtids_of(events)) + 5
    assert f"{total} transactions" in binrelay("verify", relay.data_dir, check=True).stdout


def test_half_a_5_7_transaction_is_not_served(flavour, lab):
    primary = lab.server(version=MYSQL_57)
    link = lab.proxy(primary)
    before = primary.write(1)
    relay = lab.relay(link).wait_caught_up(primary)
    link.cut_after(b"the second row", refuse=True)
    primary.sql("SET binlog_format = STATEMENT; BEGIN; INSERT INTO app.t (n) VALUES (1); "
                "INSERT INTO app.t (n, body) VALUES (2, 'the second row'); COMMIT")
    relay.wait_for_io_error()
    assert relay.gtid_position() == before
    link.accept()
    relay.assert_mirrors(primary)


def test_the_files_of_5_7_are_mirrored_after_an_upgrade_in_place(flavour, lab):
    primary = lab.server("--innodb-fast-shutdown=0", version=MYSQL_57)
    primary.write(5)
    early = lab.relay(primary).wait_caught_up(primary)
    primary.stop()
    primary.installation = installation("mysql", MYSQL_80)
    primary.start().write(5)

    late = lab.relay(primary, start=False)
    assert late.check_connect().returncode == 0
    for relay in (early, late.start()):
        relay.assert_mirrors(primary)
        wait_until(lambda: relay.value("SELECT VERSION()").startswith(MYSQL_80), "the new version")
        assert "12 transactions" in binrelay("verify", relay.data_dir, check=True).stdout
        assert relay.rows("SHOW HOLES") == []
    lab.replica(late).assert_same_data(primary)

    late.command("export", "--from", "", late.folder / "export", check=True)
    files = sorted((late.folder / "export").iterdir())
    restored = lab.server()
    statements = run([restored.installation.program("binlog"), "--no-defaults", *files]).stdout
    run(restored.client_command(), input=statements)
    assert restored.checksums() == primary.checksums()


# Files that real servers wrote, from the test data of Debian's MariaDB.
OLDER_FILES = {
    "MySQL 5.0": "std_data/binlog_transaction.000001",
    "MySQL 5.1": "suite/binlog/std_data/ver_5_1_23.001",
    "MySQL 5.6": "suite/binlog/std_data/ver_trunk_row_v2.001",
    "MariaDB 5.5": "std_data/mariadb-5.5-binlog.000001",
    "MariaDB 10.0": "std_data/mdev6020-mysql-bin.000001",
}


def old_file(path):
    return next(debian_packages("mariadb-test-data").glob(f"usr/share/*/*-test/{path}"))


def folder_with(lab, source):
    relay = lab.relay(lab.port(), start=False)
    relay.start().stop()
    relay.binlog_folder(1).mkdir()
    return relay, shutil.copy(source, relay.binlog_folder(1) / "bin.000001")


@pytest.mark.parametrize("path", OLDER_FILES.values(), ids=OLDER_FILES)
def test_verify_reads_the_files_of_older_servers(flavour, lab, path):
    relay, file = folder_with(lab, old_file(path))
    decoded = run([installation("mariadb").program("binlog"), "--no-defaults", file]).stdout
    commits = decoded.count("\nCOMMIT")
    report = binrelay("verify", relay.data_dir, check=True).stdout
    assert commits <= int(re.search(r"(\d+) transactions", report)[1]) <= decoded.count("\n# at ")
    assert f"{file.stat().st_size} bytes" in report

    last = int(re.findall(r"\n# at (\d+)", decoded)[-1])
    with open(file, "r+b") as opened:
        opened.seek(last + 9)
        opened.write(b"\1\0\0\0")  # the event's size
    damaged = binrelay("verify", relay.data_dir)
    assert damaged.returncode == 1 and f"offset {last}" in damaged.stdout + damaged.stderr


def test_a_file_from_before_gtids_is_refused_with_the_remedy(flavour, lab):
    primary = lab.server(version=MYSQL_57)
    primary.rotate()
    primary.write(1)
    shutil.copy(old_file(OLDER_FILES["MySQL 5.6"]), primary.binlog_dir / "bin.000001")

    relay = lab.relay(primary, start=False)
    check = relay.check_connect()
    assert check.returncode == 1 and "before the server had GTIDs; purge it" in check.stderr
    relay.start().wait_for_io_error("bin.000001.*5.6.4.*primary.start_from")

    relay.configure({"primary.start_from": "latest"})
    assert relay.check_connect().returncode == 0
    relay.restart().assert_mirrors(primary, first="bin.000002")
