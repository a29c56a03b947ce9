"""The index's statements, and its answers beside a real primary's."""

import datetime
import random
import shutil

import pytest

from harness import SqlError, Type, read_binlog
from support.indexing import wait_until_ready


@pytest.fixture
def relay(lab, primary):
    """Has two files of many leaves."""
    for _ in range(2):
        primary.write(150)
        primary.rotate()
    return lab.relay(primary, {"index.span": "1KiB"}).wait_caught_up(primary)


def assert_locates_all(relay, primary):
    for name in primary.binlog_names():
        for event in [e for e in read_binlog(primary.binlog_dir / name) if e.gtid][::7]:
            found = relay.row("LOCATE GTID %s", event.gtid)
            assert (found["Timeline"], found["File"], found["Position"], found["Gtid"]) == (
                1, name, event.offset, event.gtid)
            assert found["Time"].replace(tzinfo=datetime.timezone.utc).timestamp() == event.time


def test_locate_finds_a_gtid_and_a_time(primary, relay):
    with primary.connect() as session:
        session.sql("SET timestamp = 2000000000")
        session.sql("INSERT INTO app.t (n) VALUES (0)")
    primary.write(20)
    relay.wait_caught_up(primary)
    assert_locates_all(relay, primary)

    name = primary.binlog_names()[-1]
    late = next(e for e in read_binlog(primary.binlog_dir / name) if e.gtid)
    assert relay.row("LOCATE TIME '2033-05-18 03:33:20'")["Gtid"] == late.gtid
    assert relay.row("LOCATE TIME '2001-01-01'")["File"] == primary.binlog_names()[0]
    assert relay.rows("LOCATE TIME '2033-05-18 03:33:21'") == []
    assert relay.rows("LOCATE GTID %s", late.gtid + "000") == []
    for statement in "LOCATE GTID 'nonsense'", "LOCATE TIME 'nonsense'":
        with pytest.raises(SqlError, match="nonsense"):
            relay.sql(statement)
    assert relay.row("SHOW INDEX STATUS")["Fallback_Scans"] == 0


@pytest.mark.only("mariadb")
def test_binlog_gtid_pos_answers_as_the_primary(primary, relay):
    for domain, server, number in (7, 1, 100), (7, 2, 50), (8, 1, 1):
        primary.sql(f"SET gtid_domain_id = {domain}, server_id = {server}, gtid_seq_no = {number};"
                    "INSERT INTO app.t (n) VALUES (0)")
    primary.disconnect()
    relay.wait_caught_up(primary)

    def position(server, name, offset):
        text = server.value("SELECT BINLOG_GTID_POS(%s, %s)", name, offset)
        return text and sorted(text.split(","))

    for name in primary.binlog_names():
        events = read_binlog(primary.binlog_dir / name)
        for event in events[:5] + events[::41] + events[-16:]:
            for offset in 0, event.offset, event.offset + 1, event.end, event.end + 1:
                assert position(relay, name, offset) == position(primary, name, offset), offset
    for name in "", "bin.999999":
        assert position(relay, name, 4) == position(primary, name, 4)


@pytest.mark.only("mariadb")
def test_it_is_built_again_whatever_has_happened_to_it(primary, relay):
    records = wait_until_ready(relay)["Records"]
    relay.sql("REBUILD INDEX")
    assert_locates_all(relay, primary)
    assert wait_until_ready(relay)["Records"] == records

    file = relay.data_dir / "index/data.mdb"
    for mishap in (lambda: shutil.rmtree(file.parent),
                   lambda: file.write_bytes(file.read_bytes()[:9000]),
                   lambda: file.write_bytes(file.read_bytes()[:8192]
                                            + random.Random(1).randbytes(50_000))):
        relay.stop()
        mishap()
        assert_locates_all(relay.start(), primary)
        assert wait_until_ready(relay)["Records"] == records

    primary.write(100)
    relay.wait_caught_up(primary).kill()
    assert_locates_all(relay.start(), primary)
    relay.configure({"index.span": "1MiB"})
    relay.sql("RELOAD")
    status = wait_until_ready(relay)
    # The files are shorter than the span, so only an event between transactions ends a leaf.
    lone_events = [event for name in primary.binlog_names()
                   for event in read_binlog(primary.binlog_dir / name)
                   if event.type in (Type.BINLOG_CHECKPOINT, Type.ROTATE)]
    assert (status["Span"], status["Records"]) == (2**20, len(lone_events))
    assert status["Log_Bytes"] == sum(row[1] for row in primary.sql("SHOW BINARY LOGS"))
