"""Links that are half-open, silent or cut: the primary goes on, and the relay fetches little."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Type, gtids_of, read_binlog, wait_until
from support.dump_proxy import DumpProxy
from support.failover_steps import (WITNESS, WaitingCommit, semi_sync_status, timelines,
                                    wait_for_witnesses)
from support.metrics import metric

MIB = 1 << 20
PLAIN = {"primary.tls.mode": "disabled"}
QUICK = {**PLAIN, "primary.heartbeat": "300ms"}


def relay_behind_proxy(lab, primary, settings):
    primary.create_table()
    if settings.get("primary.semi_sync"):
        primary.enable_semi_sync()
    proxy = lab.own(DumpProxy(primary))
    relay = lab.relay(proxy, settings)
    relay.wait_for_log(" mirroring ")
    return proxy, relay.wait_caught_up(primary)


def insert_rows(session, count, size):
    insert = f"INSERT INTO app.t (n, body) VALUES (0, REPEAT('x', {size}))"
    for statement in ["BEGIN", *[insert] * count, "COMMIT"]:
        session.sql(statement)


def reconnects(relay):
    return int(relay.status("Binrelay_primary_reconnects"))


@pytest.mark.also("11.8")
def test_a_half_open_witness_link_delays_a_commit_and_hangs_nothing(lab, primary):
    proxy, relay = relay_behind_proxy(lab, primary, {**QUICK, **WITNESS})
    unacknowledged = semi_sync_status(primary, "no_tx")
    for _ in range(2):
        proxy.abandon_dump_after(MIB)
        with primary.connect(read_timeout=45) as session:
            insert_rows(session, 20, MIB)
        assert proxy.abandon_at is None
        primary.connect().close()

    proxy.abandon_dumps()  # while it is idle
    WaitingCommit(primary).wait()
    proxy.forget_abandoned()
    WaitingCommit(primary).wait()
    assert semi_sync_status(primary, "no_tx") == unacknowledged
    relay.assert_mirrors(primary)
    hosts = "SHOW SLAVE HOSTS" if primary.flavour == "mariadb" else "SHOW REPLICAS"
    assert {row[0] for row in primary.sql(hosts)} == {relay.server_id}


@pytest.mark.also("11.8")
def test_a_new_dump_does_not_wait_for_one_that_is_stuck_in_a_write(lab, primary):
    primary.sql("SET GLOBAL net_write_timeout = 3600")
    proxy, relay = relay_behind_proxy(lab, primary, QUICK)
    proxy.abandon_dump_after(MIB)
    with primary.connect() as session:
        insert_rows(session, 20, MIB)
    relay.assert_mirrors(primary)
    assert proxy.abandon_at is None


@pytest.mark.also("11.8")
def test_a_witness_that_restarts_behind_a_half_open_link_hangs_nothing(lab, primary):
    proxy, relay = relay_behind_proxy(lab, primary, {**PLAIN, **WITNESS})
    proxy.abandon_dump_after(MIB)
    with primary.connect(read_timeout=45) as session, ThreadPoolExecutor() as threads:
        writing = threads.submit(insert_rows, session, 20, MIB)
        wait_until(lambda: proxy.abandon_at is None, "the link to go half-open")
        relay.kill()
        relay.start()
        writing.result()
    WaitingCommit(primary).wait()
    relay.assert_mirrors(primary)


@pytest.mark.only("mysql")
def test_a_relay_that_reconnects_is_still_one_witness(lab, primary):
    proxy, relay = relay_behind_proxy(lab, primary, {**QUICK, **WITNESS})
    wait_for_witnesses(primary)
    primary.sql("SET GLOBAL rpl_semi_sync_source_wait_for_replica_count = 2")
    commit = WaitingCommit(primary)
    for count in (1, 2):
        relay.wait_caught_up(primary)
        proxy.abandon_dumps()
        wait_until(lambda: reconnects(relay) >= count, "a new dump")
    assert semi_sync_status(primary, "wait_sessions") == "1" and not commit.is_acknowledged


@pytest.mark.only("mariadb")
def test_a_client_that_keeps_reconnecting_does_not_cost_the_relay_its_link(lab, primary):
    proxy, relay = relay_behind_proxy(lab, primary, {**PLAIN, "primary.heartbeat": "1s"})
    stopping = threading.Event()
    rounds = []

    def reconnect():
        while not stopping.wait(0.2):
            rounds.append(lab.dump(primary, server_id=77).request_file(follow=True).next_event())

    client = threading.Thread(target=reconnect)
    client.start()
    try:
        wait_until(lambda: len(rounds) >= 15, "longer than silence takes to end a link")
        assert reconnects(relay) == 0
        proxy.abandon_dumps()
        primary.write()
        relay.assert_mirrors(primary)
    finally:
        stopping.set()
        client.join()


@pytest.mark.only("mariadb")
def test_an_idle_half_open_dump_is_given_up(lab, primary):
    proxy, relay = relay_behind_proxy(lab, primary, QUICK)
    proxy.abandon_dumps()
    relay.wait_for_log("without even a heartbeat")


# Each ends the binlog with a transaction of 24 MiB.
LARGE = {
    "many events": lambda primary: insert_rows(primary.session(), 48, MIB // 2),
    "one event": lambda primary: insert_rows(primary.session(), 1, 24 * MIB),
    "a large last event": lambda primary: primary.sql(
        f"CREATE TABLE app.other (n INT /* {'x' * 24 * MIB} */)"),
}


@pytest.mark.also("11.8")
@pytest.mark.parametrize("shape, is_witness", [("many events", True), ("one event", False),
                                               ("a large last event", True)])
def test_a_reconnect_does_not_fetch_a_large_transaction_again(lab, primary, shape, is_witness):
    """It counts what the relay reads. The proxy reads ahead, the more the slower the relay is."""
    proxy, relay = relay_behind_proxy(lab, primary, {**PLAIN, "primary.semi_sync": is_witness,
                                                     "metrics.listen": lab.port().address})
    LARGE[shape](primary)
    relay.wait_caught_up(primary)
    before = metric(relay, "upstream_link_bytes_total")
    assert before > 24 * MIB
    proxy.cut()
    WaitingCommit(primary).wait()
    relay.assert_mirrors(primary)
    assert MIB < metric(relay, "upstream_link_bytes_total") - before < 4 * MIB


@pytest.mark.parametrize("shape, place", [("many events", "first"), ("many events", "last"),
                                          ("a large last event", "first"),
                                          ("a large last event", "missing")])
def test_another_large_transaction_in_the_same_place_is_a_divergence(lab, primary, shape, place):
    primary.create_table()
    relay = lab.relay(primary)
    LARGE[shape](primary)
    relay.wait_caught_up(primary).sql("STOP REPLICA")
    stored = relay.stored_files()
    path = primary.binlog_dir / primary.binlog_position()[0]
    primary.rotate()

    events = read_binlog(path)
    last_gtid = gtids_of(events)[-1]
    changed = {"first": next(event for event in events if event.gtid == last_gtid)}.get(
        place, [event for event in events if event.type != Type.ROTATE][-1])
    with path.open("r+b") as file:
        if place == "missing":
            file.truncate(changed.end - MIB)
        else:
            file.seek(changed.offset)
            file.write((changed.time + 1).to_bytes(4, "little"))

    relay.sql("START REPLICA")
    relay.wait_for_io_error("diverged")
    assert relay.stored_files() == stored and len(timelines(relay)) == 1
