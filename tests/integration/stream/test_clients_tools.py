"""mariadb-binlog, mysqlbinlog and change-data-capture clients, which read binlogs themselves."""

import json
import struct
import types

import pytest

from harness import REMOTE_HOST, TIMEOUT, SqlError, gtids_of, run, spawn, wait_until
from harness.dump import COM_BINLOG_DUMP
from harness.events import Decoder, without_in_use_flag
from support.drivers import zongji_command


@pytest.fixture(scope="module")
def log(module_lab):
    """Three files, with `middle` (GTIDs) and `place` (file, offset) inside the second."""
    # MariaDB 11.8's mariadb-binlog rejects what its own server sends after a lookup in this index.
    has_gtid_index = module_lab.installation().version.startswith("11.")
    primary = module_lab.server(*["--binlog-gtid-index=OFF"] * has_gtid_index)
    primary.write(3)
    primary.rotate()
    middle, place = primary.write(3), primary.binlog_position()
    primary.write(3)
    primary.rotate()
    primary.write(3)
    relay = module_lab.relay(primary).wait_caught_up(primary)
    return types.SimpleNamespace(primary=primary, relay=relay, middle=middle, place=place)


def binlog_tool(source):
    return [source.installation.program("binlog"), "--no-defaults"]


def remote(source, *arguments):
    return [*source.client_command("binlog", "repl"), f"--host={REMOTE_HOST}", *arguments]


@pytest.mark.also("11.8")
def test_remote_reading_prints_what_the_primary_gives(log):
    name, offset = log.place
    by_gtid = {"mariadb": ["-R", f"--start-position={log.middle}"],
               "mysql": ["--read-from-remote-source=BINLOG-DUMP-GTIDS",
                         f"--exclude-gtids={log.middle}"]}[log.relay.flavour]
    for arguments, inserts in [(["-R", "bin.000001"], 3),
                               (["-R", "--to-last-log", "bin.000001"], 12),
                               (["-R", f"--start-position={offset}", name], 3),
                               ([*by_gtid, "--to-last-log", "bin.000001"], 6)]:
        ours, theirs = (run(remote(source, "-v", *arguments)).stdout.replace(
            f"server id {log.relay.server_id} ", f"server id {log.primary.server_id} ")
            for source in (log.relay, log.primary))
        assert ours.count("### INSERT INTO") == inserts
        assert without_generated_events(ours) == without_generated_events(theirs)


def without_generated_events(text):
    """Their checksums cover the server id, which is the relay's own."""
    return [line for line in text.splitlines() if not line.startswith("#700101")]


@pytest.mark.also("11.8")
def test_the_stored_files_read_like_the_primarys(log):
    def printed(source):
        files = [source.binlog_dir / name for name in log.primary.binlog_names()]
        text = run([*binlog_tool(source), "--verify-binlog-checksum", "-v", *files]).stdout
        return [line for line in text.splitlines() if line.startswith(("# at", "###", "SET"))]

    assert printed(log.relay) == printed(log.primary)
    assert printed(log.relay).count("### INSERT INTO `app`.`t`") == 12


@pytest.mark.also("11.8")
def test_a_raw_backup_that_never_stops(lab, primary, relay, tmp_path):
    primary.write(3)
    backup = spawn(remote(relay, "-R", "--raw", "--stop-never", f"--result-file={tmp_path}/",
                          "bin.000001"), tmp_path / "log")
    try:
        primary.rotate()
        primary.write(3)
        primary.rotate()
        for name in primary.binlog_names()[:-1]:
            expected = without_in_use_flag((primary.binlog_dir / name).read_bytes())
            copy = tmp_path / name
            wait_until(lambda: copy.exists() and copy.read_bytes() == expected, f"a copy of {name}")
        assert backup.poll() is None
    finally:
        backup.kill()
        backup.wait()


@pytest.mark.also("11.8")
def test_point_in_time_recovery(lab, primary, relay):
    """The steps of docs/guides/recover-data.md."""
    primary.write(5)
    backup = run([*primary.client_command("dump"), "--single-transaction", "--databases", "app"])
    start_file, start_offset = primary.binlog_position()
    primary.write(5)
    primary.rotate()
    primary.write(5)
    expected = primary.checksums()
    before_the_mistake = primary.binlog_position()
    primary.sql("DROP TABLE app.t")
    mistake = gtids_of(lab.dump(primary).request_file(*before_the_mistake).read_all())[0]
    relay.wait_caught_up(primary)

    found = relay.row("LOCATE GTID %s", mistake)
    folder = relay.binlog_folder(found["Timeline"])
    changes = run([*binlog_tool(relay), f"--start-position={start_offset}",
                   f"--stop-position={found['Position']}", folder / start_file,
                   folder / found["File"]])
    restored = lab.server()
    for script in (backup, changes):
        run(restored.client_command(), input=script.stdout)
    assert restored.checksums() == expected


@pytest.mark.only("mariadb")
@pytest.mark.also("11.8")
@pytest.mark.parametrize("coordinates", ["--master-data", "--dump-slave"])
@pytest.mark.parametrize("by_gtid", [True, False], ids=["gtid", "file"])
def test_a_server_restored_from_a_dump_goes_on_from_the_relay(lab, primary, relay, coordinates,
                                                              by_gtid):
    primary.write(5)
    dumped = primary
    if coordinates == "--dump-slave":
        dumped = lab.replica(relay)
        dumped.wait_caught_up(primary)
    backup = run([*dumped.client_command("dump"), "--single-transaction", coordinates,
                  *["--gtid"] * by_gtid, "--databases", "app"])
    primary.write(5)

    restored = lab.replica(relay, start=False)
    run([*restored.client_command(), "--init-command=SET sql_log_bin = 0"], input=backup.stdout)
    restored.sql("START REPLICA")
    restored.assert_same_data(primary)
    assert (restored.replica_status()["Using_Gtid"] != "No") == by_gtid


def test_zongji(lab, primary, relay, tmp_path):
    def command(**start):
        return zongji_command(relay, "repl", 3, **start)

    primary.sql("SET GLOBAL binlog_row_metadata = FULL")
    primary.create_table()
    primary.sql("CREATE TABLE app.people (id INT PRIMARY KEY, name VARCHAR(20))")
    before, (name, offset) = primary.gtid_position(), primary.binlog_position()
    relay.wait_caught_up(primary)

    live = spawn(command(startAtEnd=True), tmp_path / "live")
    try:
        wait_until(lambda: relay.sql("SHOW STREAMS") or live.poll() is not None, "zongji's dump")
        primary.sql("INSERT INTO app.people VALUES (1, 'Zoë'); UPDATE app.people SET name = 'Al'; "
                    "DELETE FROM app.people")
        assert live.wait(TIMEOUT) == 0, (tmp_path / "live").read_text()
    finally:
        live.kill()
    printed = (tmp_path / "live").read_text()
    old, new = {"id": 1, "name": "Zoë"}, {"id": 1, "name": "Al"}
    changes = [json.loads(line) for line in printed.splitlines()]
    assert [change["type"] for change in changes] == ["WriteRows", "UpdateRows", "DeleteRows"]
    assert [change["rows"] for change in changes] == [[old], [{"before": old, "after": new}], [new]]
    assert run(command(gtidSet=before)).stdout == printed
    assert run(command(filename=name, position=offset)).stdout == printed


# What other libraries send, after their source code. A statement that is for one flavour only
# comes with its name. The last item is the file name in their request by GTID.

CAPABILITY = "SET @mariadb_slave_capability=4"
STATUS = [("mariadb", "show master status"), ("mysql", "show binary log status")]
LIBRARIES = {
    "mysql-binlog-connector-java": ([
        "show global variables like 'gtid_purged'", *STATUS,
        "show global variables like 'binlog_checksum'",
        "set @master_binlog_checksum= @@global.binlog_checksum", "select @@server_id",
        "set @master_heartbeat_period=30000000000", "set net_write_timeout=60",
        "set net_read_timeout=60", ("mariadb", CAPABILITY),
        ("mariadb", "SET @slave_gtid_strict_mode = 0"),
        ("mariadb", "SET @slave_gtid_ignore_duplicates = 0")], ""),
    "Debezium": ([
        "SELECT version()", "SELECT 1", *STATUS,
        *(f"SHOW GLOBAL VARIABLES LIKE '{name}'"
          for name in ("binlog_format", "binlog_row_image", "GTID_MODE", "GTID_BINLOG_POS")),
        "SHOW VARIABLES", "SHOW VARIABLES WHERE Variable_name IN "
        "('character_set_server','collation_server','lower_case_table_names')",
        "SHOW SESSION STATUS LIKE 'Ssl_version'", "SHOW BINARY LOGS",
        ("mysql", "SELECT @@global.gtid_purged"),
        ("mysql", "SELECT GTID_SUBTRACT('3e11fa47-71ca-11e1-9e33-c80aa9429562:1-9', "
                  "'3e11fa47-71ca-11e1-9e33-c80aa9429562:3')"),
        "SHOW GRANTS FOR CURRENT_USER", "set @master_binlog_checksum= @@global.binlog_checksum",
        ("mariadb", CAPABILITY)], ""),
    "python-mysql-replication": ([
        "SET AUTOCOMMIT = 0", "SET NAMES utf8mb4", "SHOW GLOBAL VARIABLES LIKE 'BINLOG_CHECKSUM'",
        "SET @master_binlog_checksum= @@global.binlog_checksum",
        "SET @slave_uuid = 'a-uuid', @replica_uuid = 'a-uuid'",
        "SET @master_heartbeat_period = 30000000000", CAPABILITY, *STATUS,
        ("mariadb", "SET @slave_gtid_strict_mode=1"),
        ("mariadb", "SET @slave_gtid_ignore_duplicates=0"),
        "SHOW VARIABLES LIKE 'BINLOG_ROW_METADATA';"], "\0\0\0"),
    "go-mysql": ([
        "KILL 4000000", "SHOW GLOBAL VARIABLES LIKE 'BINLOG_CHECKSUM'",
        "SET @master_binlog_checksum='NONE', @source_binlog_checksum='NONE'",
        ("mariadb", CAPABILITY),
        "SET @master_heartbeat_period = 30000000000, @source_heartbeat_period = 30000000000",
        "SET @slave_uuid = 'b-uuid', @replica_uuid = 'b-uuid'",
        "SHOW VARIABLES WHERE Variable_name IN "
        "('rpl_semi_sync_master_enabled', 'rpl_semi_sync_source_enabled')",
        ("mariadb", "SET @slave_gtid_strict_mode=1")], ""),
}
# These tell of the server itself, so only the form of the answer can be the primary's.
ABOUT_ITSELF = ("select @@server_id", "SELECT version()", "SHOW VARIABLES",
                "SHOW GRANTS FOR CURRENT_USER", "SHOW SESSION STATUS LIKE 'Ssl_version'")


def answer(session, statement):
    try:
        rows = session.rows(statement)
    except SqlError as error:
        return error.args[0]
    if statement in ABOUT_ITSELF or "rpl_semi_sync" in statement:
        return "rpl_semi_sync" in statement or len(rows[0])
    return rows


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_librarys_opening_gets_the_primarys_answers(lab, log, library):
    statements, name = LIBRARIES[library]
    unset = {"master_binlog_checksum": None, "mariadb_slave_capability": None}
    ours, theirs = (lab.dump(source, server_id=0, variables=unset, database="information_schema")
                    for source in (log.relay, log.primary))
    for item in statements:
        only, statement = item if isinstance(item, tuple) else (lab.flavour, item)
        if only == lab.flavour:
            assert answer(ours.session, statement) == answer(theirs.session, statement), statement

    def transactions(client):
        client._decoder = Decoder(client.session.value("SELECT @master_binlog_checksum") == "CRC32")
        if lab.flavour == "mysql":
            client.request_gtid(log.middle, follow=True, name=name)
        else:
            client.session.sql("SET @slave_connect_state = %s", log.middle)
            client.send(struct.pack("<BIHI", COM_BINLOG_DUMP, 0, 0, 0) + name.encode())
        return gtids_of(client.read_all())  # server id 0 asks for an end

    received = transactions(ours)
    assert len(received) == 6 and received == transactions(theirs)
