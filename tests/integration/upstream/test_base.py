"""A timeline's base is what the primary has outside its files, and never what the relay holds."""

import signal
import tarfile
from pathlib import Path

import pytest

from harness import SqlError, gtids_of, wait_until
from support.dump_proxy import DumpProxy
from support.failover_steps import demote, promote, switch_over, timelines

PLAIN = {"primary.tls.mode": "disabled"}
RESTORED = "99999999-9999-9999-9999-999999999999:1-500"


def base_of(relay):
    return timelines(relay)[0]["Base_Gtid"]


def served(lab, relay, position=""):
    return gtids_of(lab.dump(relay).request_gtid(position).read_all())


def questions(primary):
    return int(primary.status("Com_show_variables"))


def wait_for_polls(primary):
    """Each round of the relay's second connection reads the variables."""
    before = questions(primary)
    wait_until(lambda: questions(primary) >= before + 2, "the relay to ask the primary")


@pytest.mark.only("mysql")
@pytest.mark.parametrize("restored", ["", RESTORED])
def test_files_that_are_purged_on_their_way_are_no_base(lab, primary, restored):
    proxy = lab.own(DumpProxy(primary))
    primary.write(2)
    relay = lab.relay(proxy, {**PLAIN, "primary.heartbeat": "10s"}).wait_caught_up(primary)
    proxy.delay_dumps()
    primary.write(3)
    primary.rotate()
    primary.write(3)
    if restored:
        primary.set_history("+" + restored)
    primary.purge_to(primary.rotate())
    wait_for_polls(primary)
    wait_until(lambda: base_of(relay) == restored, "the base")
    proxy.deliver()
    relay.wait_caught_up(primary)
    assert base_of(relay) == restored and len(served(lab, relay, restored)) == 10


@pytest.mark.only("mysql")
def test_an_old_heartbeat_says_nothing_about_a_later_purge(lab, primary):
    proxy = lab.own(DumpProxy(primary))
    primary.write(2)
    relay = lab.relay(proxy, {**PLAIN, "primary.heartbeat": "2s"})
    replica = lab.replica(relay.wait_caught_up(primary))
    replica.wait_caught_up(primary)
    replica.sql("STOP REPLICA")
    heard = proxy.dumped
    wait_until(lambda: proxy.dumped > heard, "a heartbeat")

    proxy.delay_dumps()
    heard = proxy.dumped
    wait_until(lambda: proxy.dumped > heard, "a heartbeat that is held back")
    primary.write(3)
    primary.purge_to(primary.rotate())
    wait_for_polls(primary)
    proxy.deliver()
    relay.wait_caught_up(primary)
    replica.sql("START REPLICA")
    replica.assert_same_data(primary)
    assert base_of(relay) == ""


@pytest.mark.only("mysql")
def test_a_relay_that_was_frozen_takes_nothing_for_base(lab, primary):
    primary.write(2)
    relay = lab.relay(primary, {"primary.heartbeat": "1s"}).wait_caught_up(primary)
    relay.process.send_signal(signal.SIGSTOP)
    primary.write(3)
    primary.purge_to(primary.rotate())
    relay.process.send_signal(signal.SIGCONT)
    relay.wait_caught_up(primary)
    wait_for_polls(primary)
    assert base_of(relay) == "" and len(served(lab, relay)) == 7


@pytest.mark.only("mysql")
def test_a_restore_is_noticed_before_any_transaction_is_stored(lab, primary, relay):
    relay.wait_for_log(" mirroring ")
    primary.set_history(RESTORED)
    wait_until(lambda: base_of(relay) == RESTORED, "the base")
    with pytest.raises(SqlError, match="^.1236"):
        served(lab, relay)


@pytest.mark.only("mariadb")
@pytest.mark.also("11.8")
def test_a_deleted_domain_is_no_base(lab, primary):
    source = lab.server()
    source.sql("SET gtid_domain_id = 7")
    source.write(3)
    promote(primary.replicate_from(source), source)
    relay = lab.relay(primary).wait_caught_up(primary)
    primary.write(2)
    primary.purge_to(primary.rotate())
    primary.sql("FLUSH BINARY LOGS DELETE_DOMAIN_ID = (7)")
    primary.write(2)
    relay.wait_caught_up(primary).restart().wait_for_log(" mirroring ")
    assert base_of(relay) == "" and len(served(lab, relay)) == 9


@pytest.mark.only("mariadb")
def test_a_rejoined_primary_adds_no_base(lab, primary, relay, replica):
    primary.write(3)
    switch_over(relay, primary, replica)
    demote(primary, relay)
    replica.write(3)
    switch_over(relay, replica, primary)
    primary.purge_to(primary.rotate())
    relay.wait_caught_up(primary).restart().wait_for_log(" mirroring ")
    assert [row["Base_Gtid"] for row in timelines(relay)] == ["", "", ""]


# Folders in which release 0.1.0 took stored transactions for base. See false_bases/record.py.

def relay_on(lab, name):
    relay = lab.relay(lab.port(), start=False)
    with tarfile.open(Path(__file__).parent / "false_bases" / f"{name}.tar.xz") as archive:
        archive.extractall(relay.data_dir)
    relay.data_dir.chmod(0o700)
    return relay.start()


def assert_heals(lab, relay, base, transactions):
    relay.wait_for_log("the base of timeline 1 named transactions that were in its files")
    for _ in range(2):
        assert base_of(relay) == base
        assert len(served(lab, relay, base)) == transactions
        if base:
            with pytest.raises(SqlError, match="^.1236"):
                served(lab, relay)
        mark = relay.log_mark()
        relay.restart()
    assert "the base of" not in relay.log(mark)


@pytest.mark.only("mysql")
def test_a_base_with_purged_files_heals_also_in_an_ended_timeline(flavour, lab):
    assert_heals(lab, relay_on(lab, "purged"), RESTORED, transactions=10)


@pytest.mark.only("mariadb")
@pytest.mark.parametrize("name, base, transactions", [("deleted", "", 9),
                                                      ("restored-and-deleted", "7-1-2", 9)])
def test_a_base_with_a_deleted_domain_heals(flavour, lab, name, base, transactions):
    assert_heals(lab, relay_on(lab, name), base, transactions)
