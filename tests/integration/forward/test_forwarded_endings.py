"""However a forwarded session ends, it leaves nothing on the primary and repeats nothing."""

import pytest

from harness import gtids_of, wait_until
from support.failover_steps import promote, switch, wait_following
from support.forwarding import (LOST_CONNECTION, Background, create_account, error_of,
                                forwarded_processes, forwarding_relay, wait_until_none_forwarded)
from support.metrics import metric

# It never touches its socket, so the server would not notice by itself that the client has gone.
ENDLESS = "SELECT BENCHMARK(1000000000000, SHA2(n, 256)) FROM app.t FOR UPDATE"
DIGITS = "(" + " UNION ".join(f"SELECT {digit}" for digit in range(10)) + ")"
TEN_GIGABYTES = "SELECT REPEAT('x', 100000) FROM app.t, " + ", ".join(
    f"{DIGITS} AS d{place}" for place in range(5))


def start_without_waiting(session, statement, primary):
    session._execute_command(0x03, statement)
    wait_until(lambda: any(row["Info"] == statement for row in forwarded_processes(primary)))


def assert_nothing_is_left(primary):
    wait_until_none_forwarded(primary)
    primary.sql("SET lock_wait_timeout = 5, innodb_lock_wait_timeout = 5; UPDATE app.t SET n = 7")


def test_a_client_that_goes_away_leaves_no_lock_or_query(lab, primary, relay):
    primary.write()
    idle = relay.connect("cdc")
    idle.sql("FLUSH TABLES WITH READ LOCK")
    idle._force_close()
    assert_nothing_is_left(primary)

    for sent_ahead in (b"", b"\x01\0\0\0\x0e" * 14_000):
        busy = relay.connect("cdc")
        busy.sql("BEGIN")
        busy.sql("INSERT INTO app.t (n) VALUES (2)")
        start_without_waiting(busy, ENDLESS, primary)
        busy._sock.sendall(sent_ahead)
        busy._force_close()
        assert_nothing_is_left(primary)

    halfway = relay.connect("cdc")
    halfway._sock.sendall(b"\0\0\1\0\x03DELETE FROM app.t" + b" " * 5000)
    wait_until(lambda: metric(relay, "forwarded_request_bytes_total") > 5000)
    halfway._force_close()
    assert_nothing_is_left(primary)
    assert primary.value("SELECT COUNT(*) FROM app.t") == 1
    assert metric(relay, "forwarded_kills_failed_total") == 0


@pytest.mark.parametrize("ending", ["stop", "restart_in_place"])
def test_a_relay_that_stops_leaves_no_query(primary, relay, cdc, ending):
    primary.write()
    running = Background(cdc, ENDLESS, primary)
    getattr(relay, ending)()
    assert running.error() in LOST_CONNECTION
    assert_nothing_is_left(primary)


def test_a_client_that_stops_reading_holds_the_primary_back_and_is_dropped(lab, primary):
    primary.write()
    relay = forwarding_relay(lab, primary, {"limits.write_timeout": "500ms"})
    stalled = lab.own(relay.connect("cdc"))
    stalled.sql("LOCK TABLES app.t WRITE")
    stalled._execute_command(0x03, TEN_GIGABYTES)
    relay.wait_for_log("closing the connection of cdc.*limits.write_timeout")
    assert_nothing_is_left(primary)
    assert 0 < metric(relay, "forwarded_answer_bytes_total") < 50e6  # what sockets buffer


def test_the_idle_timeout_spares_a_running_statement(lab, primary):
    primary.write()
    relay = forwarding_relay(lab, primary, {"limits.idle_timeout": "500ms"})
    session = lab.own(relay.connect("cdc"))
    session.sql("LOCK TABLES app.t WRITE")
    assert session.value("SELECT SLEEP(0.8)") == 0
    relay.wait_for_log("closing the connection of cdc.*limits.idle_timeout")
    assert_nothing_is_left(primary)


def test_no_statement_or_kill_goes_to_another_server_at_the_same_address(lab, primary):
    primary.write()
    other, link = create_account(lab.server()), lab.proxy(primary)
    relay = forwarding_relay(lab, primary, through=link)
    session = relay.connect("cdc")
    start_without_waiting(session, "SELECT SLEEP(200)", primary)
    link.target = other
    kills = other.status("Com_kill")
    session._force_close()
    relay.wait_for_log("cannot kill connection .* leads to another server")
    assert other.status("Com_kill") == kills
    assert metric(relay, "forwarded_kills_failed_total") == 1
    assert error_of(lab.own(relay.connect("cdc")).sql, "CREATE DATABASE misplaced") == 1429


def test_a_switch_ends_sessions_and_replays_nothing_while_dumps_go_on(lab, primary, relay, replica):
    create_account(replica)
    before = primary.write()
    dump = lab.dump(relay, user="cdc").request_gtid(before, follow=True)
    idle, writing, locking = (lab.own(relay.connect("cdc")) for _ in range(3))
    idle.sql("SET @mine = 1")
    locking.sql("LOCK TABLES app.t WRITE")
    insert = Background(writing, "INSERT INTO app.t (n) VALUES (4711)", primary)
    locking_waits = Background(locking, "SELECT SLEEP(200)", primary)

    promote(replica, primary)
    switch(relay, replica)
    assert error_of(idle.sql, "SELECT @mine") in LOST_CONNECTION
    assert insert.error() in LOST_CONNECTION and locking_waits.error() in LOST_CONNECTION
    wait_until_none_forwarded(primary)

    wait_following(relay, replica, 2)
    with relay.connect("cdc") as again:
        assert again.value("SELECT @@server_id") == replica.server_id
        again.sql("INSERT INTO app.t (n) VALUES (5)")
    expected = gtids_of(lab.dump(replica).request_gtid(before).read_all())
    assert gtids_of(dump.read_until(lambda event: gtids_of([event]))) == expected
    assert replica.sql("SELECT n FROM app.t") == [(0,), (5,)]


def test_a_primary_that_ends_the_session_is_a_lost_connection(lab, primary):
    link = lab.proxy(primary)
    relay = forwarding_relay(lab, primary, through=link)
    timed_out, cut = relay.connect("cdc"), relay.connect("cdc")
    timed_out.sql("SET wait_timeout = 1")
    wait_until(lambda: metric(relay, "forwarded_sessions") == 1)
    assert error_of(timed_out.sql, "SELECT 1") in (*LOST_CONNECTION, 4031)

    link.cut_after(100_000)
    assert error_of(cut.sql, "SELECT REPEAT('x', 1000000)") in LOST_CONNECTION
