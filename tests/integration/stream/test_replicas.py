"""Unmodified replicas use the relay as they would a primary."""

import pytest

from harness import PASSWORD, REMOTE_HOST, Type, gtids_of, run, wait_until

FIRST_EVENT = ("bin.000001", 4)
by_gtid_and_by_file = pytest.mark.parametrize("position", [None, FIRST_EVENT], ids=["gtid", "file"])


def wait_until_applying(replica):
    seen = replica.gtid_position()
    wait_until(lambda: replica.gtid_position() != seen, f"{replica} to apply something")


def read_position(replica):
    status = replica.replica_status()
    return status["Master_Log_File"], status["Read_Master_Log_Pos"]


@by_gtid_and_by_file
def test_a_replica_catches_up_and_follows_across_rotations(lab, primary, relay, position):
    for _ in range(2):
        primary.write(50)
        primary.rotate()
    relay.wait_caught_up(primary)
    replica = lab.replica(relay, position)
    replica.assert_same_data(primary)

    with lab.load(primary) as load:
        for _ in range(3):
            load.wait_for_commits(30)
            primary.rotate()
    primary.write()
    replica.assert_same_data(primary)
    wait_until(lambda: read_position(replica) == primary.binlog_position(), "the same position")
    assert replica.replica_status()["Last_IO_Error"] == ""


@pytest.mark.parametrize("by_file", [False, True], ids=["gtid", "file"])
def test_a_replica_moves_to_the_relay_and_back(lab, primary, relay, by_file):
    replica = lab.server()
    position = FIRST_EVENT
    for source in (primary, relay, primary):
        primary.write(20)
        relay.wait_caught_up(primary)
        replica.replicate_from(source, position if by_file else None)
        primary.write(20)
        replica.assert_same_data(primary)
        replica.sql("STOP REPLICA")
        position = primary.binlog_position()


def test_replicas_are_served_while_the_primary_is_down(lab, primary):
    link = lab.proxy(primary)
    primary.write(20)
    primary.rotate()
    primary.write(20)
    relay = lab.relay(link).wait_caught_up(primary)
    link.refuse()
    relay.wait_for_io_error()
    lab.replica(relay).assert_same_data(primary)

    relay.kill()
    relay.start()
    late = lab.replica(relay, FIRST_EVENT)
    late.assert_same_data(primary)

    link.accept()
    primary.write(5)
    late.assert_same_data(primary)


@by_gtid_and_by_file
def test_a_replica_rides_out_a_kill_of_the_relay(lab, primary, relay, position):
    replica = lab.replica(relay, position)
    with lab.load(primary):
        wait_until_applying(replica)
        relay.kill()
        relay.start()
    primary.write()
    replica.assert_same_data(primary)


@by_gtid_and_by_file
def test_a_replica_cut_inside_a_transaction_applies_it_once(lab, primary, relay, position):
    primary.sql("CREATE DATABASE app; CREATE TABLE app.keyless (body BLOB)")
    link = lab.proxy(relay)
    replica = lab.replica(link, position)
    replica.wait_caught_up(primary)
    link.cut_after(50_000)
    primary.sql("BEGIN;" + "INSERT INTO app.keyless VALUES (REPEAT('x', 9000));" * 10 + "COMMIT")
    primary.write()  # a MariaDB that resumes inside a transaction claims its GTID too early
    replica.assert_same_data(primary)
    assert link.faults_done == 1


def test_an_idle_replica_gets_heartbeats_and_stays_in_step(lab, primary, relay):
    position = primary.write(3)
    relay.wait_caught_up(primary)
    replica = lab.replica(relay, heartbeat_period=0.05)
    replica.wait_caught_up(primary)
    primary.rotate()
    relay.wait_caught_up(primary)

    client = lab.dump(relay, heartbeat=0.05).request_gtid(position, follow=True)
    for _ in range(4):
        beat = client.read_until(lambda event: event.is_heartbeat)[-1]
    assert (beat.body.decode(), beat.log_pos) == primary.binlog_position()

    primary.write()
    replica.assert_same_data(primary)
    assert replica.replica_status()["Last_IO_Error"] == ""


def test_a_stalled_client_delays_nobody_and_loses_nothing(lab, primary, relay, replica):
    stalled = lab.dump(relay).shrink_receive_buffer().request_gtid("", follow=True)
    primary.write(40, size=500_000)
    replica.assert_same_data(primary)
    expected = gtids_of(lab.dump(primary).request_gtid(""))
    assert gtids_of(stalled.read_until(lambda event: event.gtid == expected[-1])) == expected


def test_many_clients_get_the_same_live_events(lab, primary, relay):
    clients = [lab.dump(relay).request_file(*FIRST_EVENT, follow=True) for _ in range(20)]
    primary.write(30)
    primary.rotate()
    primary.write(30)
    end = primary.binlog_position()[1]
    expected = [event for event in lab.dump(primary).request_file(*FIRST_EVENT)
                if not event.is_artificial]
    assert (expected[-1].type, expected[-1].log_pos) == (Type.XID, end)
    for client in clients:
        events = client.read_until(lambda event: event == expected[-1])
        assert [event for event in events if not event.is_artificial] == expected


def test_streams_at_one_place_share_what_the_relay_reads(lab, primary):
    """They have begun at different places, so each numbers its packets differently."""
    def logged(events):
        return [event.raw for event in events if not event.is_artificial and not event.is_heartbeat]

    def read_commit(client, gtid):
        return (client.read_until(lambda event: event.gtid == gtid)
                + client.read_until(lambda event: event.type == Type.XID))

    relay = lab.relay(primary, {"primary.tls.mode": "disabled", "scrub.rate": 0})
    starts = [primary.write(3) for _ in range(12)]
    primary.write(1)
    relay.wait_caught_up(primary)
    replicas = [lab.replica(relay, ssl=0), lab.server(), lab.replica(relay, ssl=1)]
    replicas[1].sql("SET GLOBAL slave_compressed_protocol = 1")
    replicas[1].replicate_from(relay)
    clients = [lab.dump(relay).request_gtid(start, follow=True) for start in starts]
    for replica in replicas:
        replica.wait_caught_up(primary)

    received = [[] for _ in clients]
    read_before, log_before = relay.bytes_read(), primary.binlog_position()[1]
    for size in range(1000, 60_000, 5000):
        before = primary.gtid_position()
        primary.write(3, size=size)
        last = gtids_of(lab.dump(primary).request_gtid(before))[-1]
        for client, events in zip(clients, received):
            events += read_commit(client, last)
    assert relay.bytes_read() - read_before < 6 * (primary.binlog_position()[1] - log_before)
    for start, events in zip(starts, received):
        assert logged(events)[-100:] == logged(lab.dump(primary).request_gtid(start))[-100:]
    for replica in replicas:
        replica.assert_same_data(primary)
        assert replica.replica_status()["Last_IO_Error"] == ""


# Logging in

def test_a_replica_with_a_wrong_password_is_refused(lab, relay):
    assert lab.replica(relay, password="wrong").wait_for_io_error()["Last_IO_Errno"] == 1045


@pytest.mark.only("mysql")
def test_a_mysql_replica_needs_neither_tls_nor_a_public_key(lab, primary, relay):
    primary.write()
    lab.replica(relay, public_key=0, ssl=0).assert_same_data(primary)


@pytest.mark.parametrize("shell, plugin", [("mariadb", "mysql_native_password"),
                                           ("mysql", "caching_sha2_password")])
def test_both_password_methods_work_on_both_flavours(lab, relay, shell, plugin):
    def login(password):
        return run([lab.installation(shell).program("client"), "--no-defaults", "--user=repl",
                    f"--password={password}", "--host", REMOTE_HOST, "--port", relay.port,
                    f"--default-auth={plugin}", "-Nse", "SELECT @@server_id"], check=False)

    assert login(PASSWORD).stdout == f"{relay.server_id}\n"
    assert "1045" in login("wrong").stderr
