"""SHOW REPLICA HEALTH, its metrics, and the pins of expected replicas."""

import datetime
import re
import socket
import time

import pytest

from harness import HOST, PASSWORD, SqlError, wait_until
from support.metrics import metrics

NO_ACCOUNT = {"diff.user": "monitor", "diff.password": "not the one there"}


def health(relay, user="admin"):
    return {row["Address"]: row for row in relay.rows("SHOW REPLICA HEALTH", user=user)}


def wait_state(relay, address, state, user="admin", **columns):
    def reached():
        row = health(relay, user).get(address)
        assert row and row == {**row, "State": state, **columns}, row
        return row
    return wait_until(reached, f"{address} to be {state}")


def pins(relay):
    return {row["Name"]: row for row in relay.rows("SHOW PINS")}


def write_in_the_past(primary, seconds):
    """Commits one row with such an old time, and returns that time."""
    then = int(time.time()) - seconds
    primary.sql(f"SET timestamp = {then}; INSERT INTO app.t (n) VALUES (0); "
                "SET timestamp = DEFAULT")
    return then


def assert_behind_since(relay, address, then):
    earliest = int(time.time())
    behind = health(relay)[address]["Seconds_Behind"]
    assert earliest - then - 1 <= behind <= time.time() - then


def expecting(lab, primary, settings=None, **options):
    """A relay, and a replica that it expects and that has caught up."""
    replica = lab.server()
    relay = lab.relay(primary, {"replicas.expected": [replica.address], **(settings or {})})
    primary.write(3)
    replica.replicate_from(relay.wait_caught_up(primary), **options).wait_caught_up(primary)
    wait_state(relay, replica.address, "ok")
    return relay, replica


def listening(lab):
    """A socket that takes connections and never answers, and its address."""
    silent = lab.own(socket.create_server((HOST, 0)))
    silent.setblocking(False)
    return silent, f"{HOST}:{silent.getsockname()[1]}"


def register(lab, relay, primary, address, server_id):
    """A client that streams, and says that it is the replica at that address."""
    host, port = address.split(":")
    client = lab.dump(relay, server_id=server_id)
    client.register(host, int(port))
    client.request_gtid(primary.gtid_position(), follow=True)
    return client


@pytest.mark.also("5.7")
def test_a_stopped_thread_shows_with_its_error_and_the_true_lag(lab, primary):
    relay, replica = expecting(lab, primary, {"metrics.listen": lab.port().address})
    applied = primary.gtid_position()
    assert health(relay) == {replica.address: {
        "Address": replica.address, "Server_Id": replica.server_id, "State": "ok",
        "Applied_Gtid": applied, "Seconds_Behind": 0, "Errant_Gtid": "", "Verified_Gtid": None,
        "Drifted_Rows": None, "Error": ""}}

    replica.sql("SET sql_log_bin = 0; INSERT INTO app.t (n) VALUES (7); SET sql_log_bin = 1")
    then = write_in_the_past(primary, 500)
    primary.rotate()
    primary.write(20)
    # Unasked: no statement has the relay look.
    target = f'target="{replica.address}"'
    wait_until(lambda: metrics(relay)[f'replica_state{{state="stopped",{target}}}'] == 1)
    seen = metrics(relay, "replica_")
    assert sum(value for name, value in seen.items() if "state" in name) == 1
    assert seen[f"replica_behind_seconds{{{target}}}"] >= 500
    assert seen[f"replica_answering{{{target}}}"] == 1
    row = wait_state(relay, replica.address, "stopped", user="monitor", Applied_Gtid=applied)
    assert row["Error"] == "its SQL thread has stopped with error 1062"
    assert re.match(row["Error"] + ": .*Duplicate entry", health(relay)[replica.address]["Error"])
    assert_behind_since(relay, replica.address, then)

    replica.sql("SET sql_log_bin = 0; DELETE FROM app.t WHERE n = 7; SET sql_log_bin = 1; "
                "START REPLICA")
    wait_state(relay, replica.address, "ok", Seconds_Behind=0, Error="")
    replica.drop_connections()
    assert health(relay)[replica.address]["Error"] == ""
    replica.sql("STOP REPLICA IO_THREAD")
    wait_state(relay, replica.address, "stopped", Error="its I/O thread has stopped")


@pytest.mark.parametrize("by_gtid", [True, False], ids=["gtid", "position"])
def test_lag_counts_from_the_first_unapplied_transaction_and_allows_for_a_delay(lab, primary,
                                                                                by_gtid):
    relay = lab.relay(primary, {"index.span": "1KiB"})
    replica = lab.server()
    if by_gtid:
        primary.write(50)
        start = None
    else:
        primary.create_table()
        write_in_the_past(primary, 9000)  # which the replica is never to get
        replica.sql("SET sql_log_bin = 0")
        replica.create_table()
        replica.sql("SET sql_log_bin = 1")
        start = primary.binlog_position()
    replica.replicate_from(relay.wait_caught_up(primary), start)
    if by_gtid:  # a lag of 0 can still be most of a second
        replica.wait_caught_up(primary)
    wait_state(relay, replica.address, "ok", Seconds_Behind=0)

    with replica.connect() as blocker:
        blocker.sql("LOCK TABLES app.t READ")
        then = write_in_the_past(primary, 600)
        primary.write(50)
        wait_state(relay, replica.address, "lagging", Error="")
        assert_behind_since(relay, replica.address, then)
    wait_until(lambda: replica.value("SELECT COUNT(*) FROM app.t WHERE n = 49") == 1 + by_gtid)
    wait_state(relay, replica.address, "ok", Seconds_Behind=0)

    change = replica.installation.change_source
    delay = replica.installation.source_option_name("delay")
    replica.sql(f"STOP REPLICA; {change} {delay} = 3600; START REPLICA")
    then = write_in_the_past(primary, 600)
    relay.wait_caught_up(primary)
    wait_state(relay, replica.address, "ok")
    assert_behind_since(relay, replica.address, then)
    with replica.connect() as blocker:
        blocker.sql("LOCK TABLES app.t READ")
        replica.sql(f"STOP REPLICA; {change} {delay} = 500")
        replica.sql("START REPLICA")
        wait_state(relay, replica.address, "lagging")


def test_a_write_on_the_replica_is_errant_until_it_is_settled(lab, primary):
    relay, replica = expecting(lab, primary)
    replica.sql("CREATE DATABASE own")
    own = replica.gtid_position() if lab.flavour == "mariadb" else f"{replica.uuid}:1"
    primary.write(5)
    replica.wait_caught_up(primary)
    wait_state(relay, replica.address, "errant", Errant_Gtid=own, Seconds_Behind=0)

    if lab.flavour == "mariadb":
        replica.sql("STOP REPLICA; RESET MASTER; START REPLICA")
    else:
        primary.sql(f"SET gtid_next = '{own}'; BEGIN; COMMIT; SET gtid_next = AUTOMATIC")
    wait_state(relay, replica.address, "ok", Errant_Gtid="")


def test_a_replica_ahead_of_the_relay_is_not_errant_and_the_primary_is_not_pinned(lab, primary):
    replica = lab.replica(primary)
    relay = lab.relay(primary, {"replicas.expected": [replica.address, primary.address]})
    primary.write(3)
    relay.wait_caught_up(primary).sql("STOP REPLICA")
    ahead = primary.write(3)
    wait_state(relay, replica.address, "ok", Applied_Gtid=ahead, Errant_Gtid="", Seconds_Behind=0)
    wait_state(relay, primary.address, "ok", Error="it is the primary now")
    assert list(pins(relay)) == [f"replica {replica.address}"]


def test_without_an_account_the_stream_tells(lab, primary):
    relay, replica = expecting(lab, primary, NO_ACCOUNT)
    replica.sql("STOP REPLICA SQL_THREAD")
    primary.rotate()
    sent = primary.write(3)
    row = wait_state(relay, replica.address, "ok", Applied_Gtid=sent, Seconds_Behind=0)
    assert re.match("cannot ask it: .*Access denied", row["Error"])

    replica.sql("STOP REPLICA")
    primary.write(1)  # at which the relay finds the connection closed, if not before
    assert "not connected since" in wait_state(relay, replica.address, "missing")["Error"]
    assert pins(relay)[f"replica {replica.address}"]["First_File"] == primary.binlog_position()[0]

    relay.configure({"diff": None})
    relay.sql("RELOAD")
    wait_state(relay, replica.address, "stopped")


def test_an_expected_replica_is_pinned_while_it_is_away_also_across_a_kill(lab, primary):
    replica = lab.server()
    link = lab.proxy(replica)  # another address than it registers, and one that can go dead
    relay = lab.relay(primary, {"replicas.expected": [link.address]})
    name = f"replica {link.address}"
    primary.write(3)
    needed = primary.rotate()
    position = primary.write(3)
    replica.replicate_from(relay.wait_caught_up(primary))
    wait_state(relay, link.address, "ok", Applied_Gtid=position, Server_Id=replica.server_id)
    wait_until(lambda: list(health(relay)) == [link.address] and not pins(relay), "one row")

    link.refuse()
    replica.sql("STOP REPLICA")
    wait_until(lambda: not relay.rows("SHOW STREAMS"), "its stream to end")
    pin = pins(relay)[name]
    assert (pin["Gtid"], pin["First_File"]) == (position, needed)
    left = pin["Expires_At"] - datetime.datetime.now(datetime.timezone.utc).replace(tzinfo=None)
    assert abs(left - datetime.timedelta(hours=24)) < datetime.timedelta(minutes=1)

    then = write_in_the_past(primary, 700)
    newest = primary.rotate()
    relay.wait_caught_up(primary).sql("CREATE PIN 'durable' AT %s FOR '1h'", position)
    relay.sql("DELETE PIN 'durable'")  # commits are in order, so the earlier ones are on disk
    relay.kill()
    relay.start()
    wait_state(relay, link.address, "missing", Applied_Gtid=position, Server_Id=replica.server_id)
    assert_behind_since(relay, link.address, then)
    assert pins(relay)[name]["Expires_At"] == pin["Expires_At"]
    with pytest.raises(SqlError, match=f"pin '{name}'"):
        relay.sql("PURGE BINARY LOGS TO %s", newest)
    assert relay.binlog_names()[0] == needed

    replica.sql("START REPLICA")
    replica.assert_same_data(primary)
    wait_state(relay, link.address, "ok")
    assert not pins(relay)

    # One that leaves while the relay is down is pinned from the start.
    link.accept()
    wait_state(relay, link.address, "ok", Error="", Applied_Gtid=primary.gtid_position())
    relay.stop()
    replica.sql("STOP REPLICA")
    assert pins(relay.start())[name]["Gtid"] == primary.gtid_position()


def test_a_replica_that_was_never_seen_keeps_the_oldest_file_until_its_pin_ends(lab, primary):
    primary.write(3)
    primary.purge_to(primary.rotate())
    oldest = primary.binlog_position()[0]
    primary.write(3)
    newest = primary.rotate()
    deleted, dropped, expired = (lab.port().address for _ in range(3))
    relay = lab.relay(primary, {"replicas.expected": [deleted, dropped, expired]})
    row = wait_state(relay.wait_caught_up(primary), expired, "missing", Server_Id=None,
                     Applied_Gtid=None, Seconds_Behind=None)
    assert re.match("it has not connected yet; cannot ask it: .*refused", row["Error"])
    assert [pin["First_File"] for pin in pins(relay).values()] == [oldest] * 3

    relay.sql("DELETE PIN %s", f"replica {deleted}")
    relay.configure({"replicas.expected": [deleted, expired]})
    assert list(pins(relay.restart())) == [f"replica {expired}"]
    assert sorted(health(relay)) == sorted([deleted, expired])

    relay.configure({"replicas.pin_for": "1s", "retention.max_size": 1})
    relay.sql("RELOAD")
    wait_until(lambda: relay.binlog_names() == [newest], "the purge")
    assert not pins(relay) and health(relay)[expired]["State"] == "missing"


def test_only_an_admin_has_the_primarys_account_sent_to_a_registered_address(lab):
    primary = lab.server()
    primary.write(1)
    relay = lab.relay(primary).wait_caught_up(primary)
    replica = lab.replica(relay)
    lab.relay(relay).wait_caught_up(primary)
    lab.dump(relay).request_gtid(follow=True)
    silent, address = listening(lab)
    register(lab, relay, primary, address, 9001)
    register(lab, relay, primary, primary.address, 9002)
    replica.sql("STOP REPLICA SQL_THREAD")
    for each in (address, primary.address, replica.address):
        wait_state(relay, each, "ok", user="monitor", Error="")
    assert len(health(relay, "monitor")) == 3
    with pytest.raises(BlockingIOError):
        silent.accept()

    # A caller may leave while it waits. The silent host keeps nobody else from being asked.
    with relay.connect() as leaving:
        leaving._execute_command(3, "SHOW REPLICA HEALTH")
    rows = health(relay)
    lab.own(silent.accept()[0])
    assert rows[address]["Error"] == "it is slow to answer"
    assert rows[replica.address]["State"] == "stopped"
    assert f"leads to server id {primary.server_id}" in rows[primary.address]["Error"]
    assert health(relay, "monitor")[replica.address]["State"] == "ok"

    relay.configure({"diff.user": "monitor", "diff.password": PASSWORD})
    relay.sql("RELOAD")
    assert health(relay, "monitor")[replica.address]["State"] == "stopped"


def test_replicas_that_register_one_address_get_a_row_each(lab):
    primary = lab.server()
    primary.write(1)
    relay = lab.relay(primary).wait_caught_up(primary)
    address, ids = lab.port().address, list(range(9000, 9080))
    for server_id in ids:
        register(lab, relay, primary, address, server_id)
    wait_until(lambda: len(relay.rows("SHOW STREAMS")) == len(ids), "the streams")
    rows = relay.rows("SHOW REPLICA HEALTH")
    assert sorted(row["Server_Id"] for row in rows) == ids
    assert all(row["State"] == "ok" and "refused" in row["Error"] for row in rows)
    assert len(relay.rows("SHOW REPLICA HEALTH WHERE Server_Id > 9009 LIMIT 5")) == 5


def test_a_watched_replica_has_a_row_and_no_pin(lab):
    primary, address = lab.server(), lab.port().address
    relay = lab.relay(primary, {"diff.watch.targets": [address]}).wait_caught_up(primary)
    wait_state(relay, address, "missing")
    relay.wait_for_log(f"replica {address} is missing")
    assert not pins(relay)
