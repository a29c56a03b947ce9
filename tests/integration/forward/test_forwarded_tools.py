"""Real tools, with the relay as the only host that they know."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from harness import HOST, PASSWORD, TIMEOUT, Missing, gtids_of, run, spawn, wait_until
from harness.cache import CACHE
from support.drivers import java_command, zongji_command
from support.forwarding import PRIMARY_PASSWORD, wait_until_none_forwarded

HERE = Path(__file__).parent


def restore(server, script):
    run([*server.client_command(), "--init-command=SET sql_log_bin = 0"], input=script)


def jdbc_url(source, password=PASSWORD, options=""):
    return (f"jdbc:mariadb://{HOST}:{source.port}/app?user=cdc&password={password}"
            f"&allowPublicKeyRetrieval=true{options}")


@pytest.mark.also("11.8")
def test_a_dump_under_load_starts_a_replica(lab, primary, relay):
    primary.write(200)
    coordinates = ["--master-data", "--gtid"] if lab.flavour == "mariadb" else ["--source-data=2"]
    with lab.load(primary) as load:
        load.wait_for_commits(20)
        backup = run([*relay.client_command("dump", user="cdc"), "--single-transaction",
                      *coordinates, "--databases", "app"])
        replica = lab.replica(relay, start=False)
        restore(replica, backup.stdout)
        replica.sql("START REPLICA")
        load.wait_for_commits(20)
    replica.assert_same_data(primary)
    wait_until_none_forwarded(primary)


# Debian's mydumper is older than MySQL 8.4's words for the binlog's position.
@pytest.mark.also("8.0")
def test_mydumper_under_load(lab, primary, relay, tmp_path):
    path = f"{os.environ['PATH']}:{CACHE}/debian-12/bin"  # Debian 13 has none
    if not shutil.which("mydumper", path=path):
        raise Missing("install mydumper, or run `scripts/unpack-debian 12`")

    def tool(name, source, user, *options):
        run([shutil.which(name, path=path), "--defaults-file=/dev/null",
             f"--host={HOST}", f"--port={source.port}",
             f"--user={user}", f"--password={PASSWORD}", "--threads=3", *options])

    primary.write(500)
    knows_position = primary.installation.binlog_status == "SHOW MASTER STATUS"
    load = lab.load(primary, writers=2 * knows_position)
    tool("mydumper", relay, "cdc", "--database=app", "--rows=100", f"--outputdir={tmp_path}")
    restored = lab.server()
    tool("myloader", restored, "admin", f"--directory={tmp_path}")
    if knows_position:
        file, offset = re.search(r"Log: (.*)\s+Pos: (\d+)",
                                 (tmp_path / "metadata").read_text()).groups()
        restored.replicate_from(relay, (file, int(offset)))
        load.wait_for_commits(20)
    load.stop()
    expected = primary.checksums()
    wait_until(lambda: restored.checksums() == expected, "the same data")


def test_zongji_looks_up_its_columns(primary, relay, tmp_path):
    assert primary.value("SELECT @@binlog_row_metadata") != "FULL"
    primary.sql("CREATE DATABASE app; "
                "CREATE TABLE app.people (id INT PRIMARY KEY, name TEXT, mood ENUM('ok', 'sad'))")
    reader = spawn(zongji_command(relay, "cdc", 2, startAtEnd=True), tmp_path / "printed")
    try:
        wait_until(lambda: relay.sql("SHOW STREAMS") or reader.poll() is not None, "zongji's dump")
        primary.sql("INSERT INTO app.people VALUES (1, 'Zoë', 'sad'); DELETE FROM app.people")
        assert reader.wait(TIMEOUT) == 0, (tmp_path / "printed").read_text()
    finally:
        reader.kill()
    changes = [json.loads(line) for line in (tmp_path / "printed").read_text().splitlines()]
    assert [change["rows"] for change in changes] == [[{"id": 1, "name": "Zoë", "mood": "sad"}]] * 2


def test_connector_j_with_server_side_prepares(primary, relay):
    primary.sql("CREATE DATABASE app; CREATE TABLE app.j (id INT, name TEXT, body LONGBLOB); "
                "CREATE PROCEDURE app.twice(n INT, OUT doubled INT) "
                "BEGIN SELECT n; SELECT -n; SET doubled = 2 * n; END")
    options = "&useServerPrepStmts=true&useBatchMultiSend=true"
    direct, *forwarded = run(java_command(
        HERE / "Forwarded.java", jdbc_url(primary, PRIMARY_PASSWORD, options),
        *(jdbc_url(relay, options=options + more) for more in (
            "", "&useCompression=true", "&useSsl=true&trustServerCertificate=true")),
    )).stdout.splitlines()
    assert direct.startswith("500|481|") and direct.endswith("|300000|21|-21|42|1317|0|")
    assert forwarded == [direct] * 3


def test_debeziums_snapshot_and_resume_as_replayed_through_connector_j(lab, primary, relay):
    def capture(urls, *arguments):
        return run(java_command(HERE / "Capture.java", urls, primary.installation.binlog_status,
                                *arguments)).stdout.splitlines()

    def insert(session, _rng):
        session.sql("INSERT INTO app.t (n) VALUES (1)")

    primary.write(10)
    with lab.load(primary, transaction=insert, pause=0.005) as load:
        position, *snapshot = capture(jdbc_url(relay), "snapshot")
        load.wait_for_commits(10)
    file, offset, gtids = position.split()
    newest = primary.rotate()
    relay.wait_caught_up(primary)
    primary.purge_to(newest)

    both = f"{jdbc_url(primary, PRIMARY_PASSWORD)} {jdbc_url(relay)}"
    assert capture(both, "resume", file, gtids) == ["false", "true"]
    streamed = gtids_of(lab.dump(relay, user="cdc").request_gtid(gtids).read_all())
    assert streamed == gtids_of(
        lab.dump(relay, user="cdc").request_file(file, int(offset)).read_all())
    assert len(snapshot) + len(streamed) == primary.value("SELECT COUNT(*) FROM app.t")
