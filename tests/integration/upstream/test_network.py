"""Both links are cut at any byte, slowed to single bytes, and left silent."""

import itertools

import pytest

from harness import SqlError, gtids_of, wait_until
from support.witnessed import assert_nothing_lost

# Without TLS a cut lands in the relay's own parsers.
QUICK = {"primary.tls.mode": "disabled", "primary.retry_min": "10ms", "primary.retry_max": "10ms"}


def cut_the_primarys_link(lab, primary, step):
    """An exchange is a login, the proof of what is stored, two transactions and a rotation."""
    link = lab.proxy(primary)
    primary.write(1)
    relay = lab.relay(link, QUICK).wait_caught_up(primary)

    def is_cut(cut_at):
        relay.sql("STOP REPLICA")
        primary.write(1)
        primary.sql("FLUSH BINARY LOGS")
        primary.write(1)
        faults = link.faults_done
        link.cut_after(cut_at)
        relay.sql("START REPLICA")
        relay.wait_caught_up(primary)
        return link.faults_done > faults

    # An exchange has no fixed size: the relay's second connection may or may not log in during it.
    for cut_at in itertools.count(step // 2 + 1, step):
        if not any(is_cut(cut_at) for _ in range(3)):
            break
    assert cut_at > 4000, "the cuts have ended before the exchange"
    assert "diverged" not in relay.log()
    assert_nothing_lost(primary, relay)


def cut_a_replicas_link(lab, primary, relay, step):
    """A real replica logs in and is sent one transaction, for each cut anew."""
    link = lab.proxy(relay)
    replica = lab.replica(link, ssl=0)
    replica.wait_caught_up(primary.write(1))

    def exchange(cut_at):
        replica.sql("STOP REPLICA IO_THREAD")
        position = primary.write(1)
        relay.wait_caught_up(primary)
        before, faults = link.forwarded, link.faults_done
        link.cut_after(cut_at)
        replica.sql("START REPLICA IO_THREAD")
        wait_until(lambda: link.faults_done > faults or replica.gtid_position() == position)
        link.cut_after(10**9)
        if link.faults_done > faults:  # sooner than the replica would try by itself
            replica.sql("STOP REPLICA IO_THREAD; START REPLICA IO_THREAD")
        replica.wait_caught_up(position)
        return link.forwarded - before

    cuts = range(step // 2 + 1, exchange(cut_at=10**9), step)
    for cut_at in cuts:
        exchange(cut_at)
    assert link.faults_done >= len(cuts) * 0.8
    assert_nothing_lost(primary, relay, replica)


def test_the_primarys_link_is_cut_at_some_bytes(lab, primary):
    cut_the_primarys_link(lab, primary, step=251)


def test_a_replicas_link_is_cut_at_some_bytes(lab, primary, relay):
    cut_a_replicas_link(lab, primary, relay, step=151)


@pytest.mark.torture
def test_the_primarys_link_is_cut_at_every_byte(lab, primary):
    cut_the_primarys_link(lab, primary, step=1)


@pytest.mark.torture
def test_a_replicas_link_is_cut_at_every_byte(lab, primary, relay):
    cut_a_replicas_link(lab, primary, relay, step=1)


def test_a_replica_may_be_served_a_byte_at_a_time(lab, primary, relay):
    link = lab.proxy(relay)
    link.byte_at_a_time = True
    primary.write(10)
    lab.replica(link).assert_same_data(primary)


def test_a_replica_that_stops_reading_is_dropped_and_delays_nobody(lab, primary):
    relay = lab.relay(primary, {"limits.write_timeout": "1s"}).wait_caught_up(primary)
    stalled = lab.dump(relay).shrink_receive_buffer().request_gtid(follow=True)
    primary.write(24, size=500_000)
    relay.wait_caught_up(primary)
    assert len(gtids_of(lab.dump(relay).request_gtid())) == 26

    relay.wait_for_log("has read nothing for limits.write_timeout")
    assert not relay.rows("SHOW STREAMS")
    with pytest.raises((ConnectionError, SqlError)):
        stalled.read_all()
