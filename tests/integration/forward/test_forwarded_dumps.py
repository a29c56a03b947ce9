"""The relay serves a forwarded user's dumps, and says how far back history goes."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import SqlError, Type, gtids_of, wait_until
from support.archived import FolderArchive, free_local_files, write_files
from support.failover_steps import switch_over
from support.forwarding import (LOST_CONNECTION, create_account, error_of, forwarding_relay,
                                wait_until_none_forwarded)
from support.metrics import metric


def told_position(session, server):
    return session.sql(server.installation.binlog_status)[0][:2]


def all_from(lab, source, position, **login):
    return gtids_of(lab.dump(source, **login).request_file(*position).read_all())


def test_a_dump_starts_where_the_snapshot_was_before_the_relay_is_there(lab, primary, relay, cdc):
    relay.sql("STOP REPLICA")
    primary.write(3)
    primary.rotate()
    primary.write(3)
    cdc.sql("FLUSH TABLES WITH READ LOCK")
    position, gtids = told_position(cdc, primary), cdc.value(primary.installation.gtid_position)
    cdc.sql("UNLOCK TABLES")
    assert position == primary.binlog_position() != relay.binlog_position()
    primary.write(3)
    expected = all_from(lab, primary, position)
    assert len(expected) == 3

    dumps = [request for follow in (False, True) for request in (
        lab.dump(relay, user="cdc").request_file(*position, follow=follow),
        lab.dump(relay, user="cdc").request_gtid(gtids, follow=follow))]
    with ThreadPoolExecutor() as threads:
        files = threads.submit(cdc.sql, "SHOW BINARY LOGS")
        wait_until(lambda: len(relay.sql("SHOW STREAMS")) == 2)
        relay.sql("START REPLICA")
        assert [row[0] for row in files.result()] == primary.binlog_names()
    for dump in dumps:
        events = dump.read_until(lambda event: gtids_of([event]) == expected[-1:])
        assert gtids_of(events) == expected
    cdc.close()
    wait_until_none_forwarded(primary)


@pytest.mark.torture
def test_the_wait_for_a_relay_that_stays_behind_ends(primary, relay, cdc):
    stored = relay.binlog_names()
    relay.sql("STOP REPLICA")
    primary.rotate()
    assert [row[0] for row in cdc.sql("SHOW BINARY LOGS")] == stored
    relay.wait_for_log("the relay is behind the primary")


def test_a_client_that_leaves_during_that_wait_leaves_no_lock(primary, relay, cdc):
    relay.sql("STOP REPLICA")
    primary.write()
    cdc.sql("FLUSH TABLES WITH READ LOCK")
    cdc._execute_command(0x03, "SHOW BINARY LOGS")
    cdc._force_close()
    wait_until_none_forwarded(primary)
    assert "the relay is behind the primary" not in relay.log()


def test_a_dump_gets_the_variables_that_were_set_on_the_primary(lab, primary, relay):
    primary.write(3)
    dump = lab.dump(relay, user="cdc")
    dump.session.sql("SELECT COUNT(*) * 10000000 INTO @master_heartbeat_period FROM app.t")
    dump.session.sql("SET sql_select_limit = 0, character_set_results = utf16")
    dump.request_gtid(primary.gtid_position(), follow=True)
    assert gtids_of(dump.read_until(lambda event: event.type == Type.HEARTBEAT)) == []


def test_a_replica_can_use_the_account(lab, primary, relay):
    replica = lab.replica(relay, user="cdc")
    primary.write(10)
    replica.assert_same_data(primary)
    assert [row[0] for row in relay.sql("SHOW REPLICAS")] == [replica.server_id]
    wait_until_none_forwarded(primary)


def test_a_reader_resumes_from_history_that_only_the_archive_has(lab, primary):
    archive = lab.own(FolderArchive())
    relay = forwarding_relay(lab, primary, archive.settings)
    gtids, position = primary.write(), primary.binlog_position()
    write_files(primary, 3)
    names, expected = primary.binlog_names(), all_from(lab, primary, position)
    questions = [f"SHOW BINLOG EVENTS IN '{position[0]}' FROM {position[1]} LIMIT 1", *{
        "mariadb": ["SELECT BINLOG_GTID_POS('{}', {})".format(*position)],
        "mysql": ["SELECT @@global.gtid_purged", "select @@GTID_PURGED as gone",
                  "show global variables like 'gtid_purged'"]}[lab.flavour]]
    answers = [primary.sql(question) for question in questions]
    relay.wait_caught_up(primary)
    free_local_files(relay)
    primary.purge_to(names[-1])

    session = lab.own(relay.connect("cdc"))
    assert [row[0] for row in session.sql("SHOW BINARY LOGS")] == names
    assert [session.sql(question) for question in questions] == answers
    assert session.value("SELECT @@server_id") == primary.server_id
    assert all_from(lab, relay, position, user="cdc") == expected
    assert gtids_of(lab.dump(relay, user="cdc").request_gtid(gtids).read_all()) == expected


@pytest.mark.parametrize("fault", ["refuse", pytest.param("stall", marks=pytest.mark.torture)])
def test_a_reader_resumes_while_the_primary_is_away(lab, primary, fault):
    link = lab.proxy(primary)
    relay = forwarding_relay(lab, primary, {"primary.connect_timeout": "1s"}, through=link)
    gtids = primary.write()
    primary.write(3)
    expected = gtids_of(lab.dump(primary).request_gtid(gtids).read_all())
    relay.wait_caught_up(primary)
    getattr(link, fault)()

    assert gtids_of(lab.dump(relay, user="cdc").request_gtid(gtids).read_all()) == expected
    session = lab.own(relay.connect("cdc"))
    assert told_position(session, primary) == primary.binlog_position()
    for statement in ("SELECT * FROM app.t", "SHOW DATABASES", "FLUSH TABLES WITH READ LOCK"):
        with pytest.raises(SqlError, match="1429.*The primary was away"):
            session.sql(statement)
    assert metric(relay, "forwarded_sessions_without_primary") == 1

    link.accept()
    link.resume()
    wait_until(lambda: error_of(session.sql, "SELECT 1") in LOST_CONNECTION)
    assert relay.value("SELECT COUNT(*) FROM app.t", user="cdc") == 4


def test_after_a_switch_a_told_position_means_the_new_primary(lab, primary, relay, replica):
    create_account(replica)
    primary.write()
    primary.rotate()
    switch_over(relay, primary, replica)
    session = lab.own(relay.connect("cdc"))
    positions = [told_position(session, replica)]
    if lab.flavour == "mariadb":
        replica.write()
        file, offset = dict(session.sql("SHOW STATUS LIKE 'binlog_snapshot_%'")).values()
        positions.append((file, int(offset)))
    replica.write()
    untold = replica.binlog_position()
    replica.write()

    for position in positions:
        assert all_from(lab, relay, position, user="cdc") == all_from(lab, replica, position)
    with pytest.raises(SqlError, match="may be a file of timeline 1 or 2"):
        all_from(lab, relay, untold, user="cdc")


def test_a_relay_behind_a_relay_forwards_through_it(lab, primary, relay):
    through_first = {"user": "cdc", "password": relay.config["users"][-1]["password"]}
    users = [*relay.config["users"][:-1], {**relay.config["users"][-1], "forward": through_first}]
    second = lab.relay(relay, {"users": users}).wait_caught_up(primary)
    gtids = primary.write()
    session, victim = (lab.own(second.connect("cdc")) for _ in range(2))
    session.sql("INSERT INTO app.t (n) VALUES (1)")
    assert gtids_of(lab.dump(second, user="cdc").request_gtid(gtids).read_all()) == gtids_of(
        lab.dump(primary).request_gtid(gtids).read_all())
    session.sql(f"KILL {victim.thread_id()}")
    wait_until(lambda: error_of(victim.sql, "SELECT 1"))
    session._execute_command(0x03, "SELECT SLEEP(200)")
    session._force_close()
    wait_until_none_forwarded(primary)
