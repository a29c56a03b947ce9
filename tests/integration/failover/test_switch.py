"""Changing the relay's primary: new timelines, refusals, and what FORCE gives up."""

import pytest

from harness import HOST, PASSWORD, SqlError, gtids_of, wait_until
from support.failover_steps import demote, promote, switch, switch_over, timelines, wait_following


def stream_ids(relay):
    return {row["Server_Id"]: row["Id"] for row in relay.rows("SHOW STREAMS")}


def last_gtid(lab, server):
    return gtids_of(lab.dump(server).request_gtid().read_all())[-1]


def names(text, gtid):
    """Whether a text about GTIDs names a range that ends with this one."""
    source, _, number = gtid.rpartition(":")
    return any(part.startswith(source) and part.endswith((f"-{number}", f":{number}"))
               for part in text.replace(",", " ").split()) if source else gtid in text


@pytest.mark.also("11.8", "10.11+11.8", "11.8+10.11")
def test_replicas_cross_over_on_the_same_connection(lab, primary, relay, replica):
    candidate = lab.replica(relay)
    primary.write(20)
    primary.rotate()
    primary.write(20, size=10_000)  # enough for entries in the GTID index of MariaDB 11.8
    replica.wait_caught_up(primary)
    client = lab.dump(relay).request_gtid(follow=True)
    stream = stream_ids(relay)[replica.server_id]

    candidate.wait_caught_up(primary)
    candidate.sql("STOP REPLICA; RESET REPLICA ALL")  # no rotation, so the logs overlap wholly
    candidate.write(5)
    switch(relay, candidate)
    candidate.write(20)
    replica.assert_same_data(candidate)
    assert stream_ids(relay)[replica.server_id] == stream

    expected = gtids_of(lab.dump(candidate).request_gtid().read_all())
    assert gtids_of(client.read_until(lambda event: event.gtid == expected[-1])) == expected
    relay.assert_mirrors(candidate, timeline=2)
    assert [(row["Timeline"], row["Primary"], row["First_File"], row["Last_File"], row["Lost_Gtid"])
            for row in timelines(relay)] == [
        (1, primary.address, "bin.000001", "bin.000002", None),
        (2, candidate.address, "bin.000001", "bin.000001", None)]
    assert timelines(relay)[0]["End_Gtid"] == primary.gtid_position()


def test_switchover_and_back_while_a_replica_is_offline(lab, primary, relay, replica):
    primary.write(10)
    replica.wait_caught_up(primary)
    replica.sql("STOP REPLICA")
    old, new = primary, lab.replica(relay)
    for _ in range(3):
        old.write(10)
        switch_over(relay, old, new)
        new.write(10)
        demote(old, relay).assert_same_data(new)
        old, new = new, old
    relay.restart()
    replica.sql("START REPLICA")
    replica.assert_same_data(old)
    assert len(timelines(relay)) == 4


@pytest.mark.only("mariadb")
def test_the_choice_lasts_until_the_config_file_names_another_primary(lab, primary, relay, replica):
    primary.write(3)
    switch_over(relay, primary, replica)
    relay.kill()
    relay.start().sql("RELOAD")
    replica.write(3)
    wait_following(relay, replica, timeline=2)

    proxy = lab.proxy(replica)
    relay.configure({"primary.address": proxy.address})
    relay.restart()
    assert relay.replica_status()["Master_Port"] == proxy.port
    replica.write(3)
    wait_following(relay, replica, timeline=2)  # the same server, so the same timeline

    relay.configure({"primary.address": primary.address})
    relay.restart()
    assert relay.replica_status()["Master_Port"] == primary.port


@pytest.mark.only("mariadb")
def test_change_master_takes_an_account_and_logs_no_password(primary, relay):
    primary.sql(f"CREATE USER other IDENTIFIED BY '{PASSWORD}''2'; "
                "GRANT REPLICATION SLAVE ON *.* TO other")
    with pytest.raises(SqlError, match="STOP REPLICA first"):
        relay.sql("CHANGE MASTER TO MASTER_USER = 'other'")
    relay.sql("STOP REPLICA")
    relay.sql("CHANGE MASTER TO MASTER_USER = 'other', MASTER_PASSWORD = %s", PASSWORD + "'2")
    relay.restart().sql("START REPLICA")
    primary.write(3)
    wait_following(relay, primary, timeline=1)
    assert relay.replica_status()["Master_User"] == "other"


def test_an_address_that_moves_to_a_promoted_server_begins_a_timeline(lab, primary):
    address = lab.proxy(primary)
    relay = lab.relay(address)
    replica, candidate = lab.replica(relay), lab.replica(relay)
    primary.write(10)
    promote(candidate, primary).write(10)
    relay.assert_mirrors(primary)
    before = relay.stored_files(1)
    address.retarget(candidate)
    replica.assert_same_data(candidate)
    assert len(timelines(relay)) == 2 and relay.stored_files(1) == before


def lagging_candidate(lab, primary, relay):
    """A server that has stopped replicating, while the primary wrote five more transactions."""
    candidate = lab.replica(relay)
    primary.write(10)
    promote(candidate, primary)
    primary.write(5)
    relay.assert_mirrors(primary)
    return candidate


def test_a_primary_that_lacks_transactions_is_refused_until_it_has_caught_up(lab, primary, relay):
    candidate = lagging_candidate(lab, primary, relay)
    before = relay.stored_files()
    switch(relay, candidate)
    error = relay.wait_for_io_error("lacks transactions")
    assert names(error, last_gtid(lab, primary)) and "START REPLICA FORCE" in error
    assert len(timelines(relay)) == 1 and relay.stored_files() == before

    candidate.replicate_from(relay)
    promote(candidate, primary).write(5)
    wait_following(relay, candidate, timeline=2)
    assert relay.replica_status()["Last_IO_Error"] == ""


def test_force_gives_up_the_extra_transactions(lab, primary, relay, replica):
    candidate = lagging_candidate(lab, primary, relay)
    replica.wait_caught_up(primary)
    chained = lab.relay(relay).wait_caught_up(primary)
    before, lost = relay.stored_files(), last_gtid(lab, primary)
    in_common = candidate.gtid_position()
    candidate.write(8, size=5)
    switch(relay, candidate, force=True)
    wait_following(relay, candidate, timeline=2)
    assert relay.wait_for_log("gives up").endswith(
        f"CREATE DIFF ON 'replica:port' WITH changed_since = '{in_common}'")
    relay.restart()
    assert relay.stored_files(1) == before and names(timelines(relay)[0]["Lost_Gtid"], lost)

    expected = gtids_of(lab.dump(candidate).request_gtid().read_all())
    wait_following(chained, candidate, timeline=2)
    for source in (relay, chained):
        assert gtids_of(lab.dump(source).request_gtid().read_all()) == expected
    replica.sql("STOP REPLICA; START REPLICA")
    wait_until(lambda: "diverged" in replica.replica_status()["Last_IO_Error"], "the refusal")
    assert replica.gtid_position() == primary.gtid_position()


def test_force_is_spent_on_one_switch(lab, primary, relay):
    candidate = lagging_candidate(lab, primary, relay)
    address = lab.proxy(candidate)
    switch(relay, address, force=True)
    candidate.write(2)
    wait_following(relay, candidate, timeline=2)
    address.retarget(primary)
    relay.wait_for_io_error("lacks transactions")
    assert len(timelines(relay)) == 2


@pytest.mark.parametrize("is_same_server", [True, False], ids=["outage", "switch"])
def test_purged_transactions_are_a_hole_that_no_replica_crosses(lab, primary, relay, replica,
                                                                is_same_server):
    source = primary if is_same_server else lab.replica(primary)
    primary.write(10)
    replica.wait_caught_up(primary)
    relay.sql("STOP REPLICA")
    held = relay.gtid_position()
    after_hole = primary.write(5)
    missing = last_gtid(lab, primary)
    if not is_same_server:
        promote(source, primary)
    source.purge_to(source.rotate())
    source.write(3)

    switch(relay, source)
    error = relay.wait_for_io_error("purged transactions that the relay lacks")
    assert names(error, missing) and len(timelines(relay)) == 1
    chained = lab.relay(relay)
    wait_until(lambda: timelines(chained), "the chained relay to begin")
    relay.sql("START REPLICA FORCE")
    for each in (relay, chained):
        wait_following(each, source, timeline=2)
        assert names(timelines(each)[1]["Hole_Gtid"], missing)
        assert len(gtids_of(lab.dump(each).request_gtid(after_hole).read_all())) == 3
        with pytest.raises(SqlError) as refusal:
            lab.dump(each).request_gtid(held).read_all()
        assert refusal.value.args[0] == 1236
    assert replica.wait_for_io_error()["Slave_IO_Running"] == "No"
    assert replica.gtid_position() == held


def test_a_restored_candidate_with_a_gap_before_its_files_is_refused(lab, primary, relay):
    primary.write(5)
    relay.wait_caught_up(primary).sql("STOP REPLICA")
    candidate = lab.server()
    candidate.set_history(primary.write(5))
    missing = last_gtid(lab, primary)
    candidate.replicate_from(primary)
    primary.sql("CREATE DATABASE later")
    promote(candidate, primary)
    switch(relay, candidate)
    assert names(relay.wait_for_io_error("purged transactions that the relay lacks"), missing)


def test_a_candidate_that_was_restored_earlier_is_followed(lab, primary, relay, replica):
    candidate = lab.server()
    candidate.set_history(primary.write(5))
    candidate.replicate_from(relay)
    primary.sql("CREATE DATABASE earlier")
    switch_over(relay, primary, candidate)
    candidate.sql("CREATE DATABASE later")
    replica.wait_caught_up(candidate)
    assert timelines(relay)[1]["Hole_Gtid"] is None


@pytest.mark.only("mariadb")
def test_force_after_a_lost_tail_serves_the_new_use_of_a_gtid(lab, primary, relay):
    primary.write(5)
    name, kept = primary.binlog_position()
    primary.write(5)
    relay.wait_caught_up(primary).sql("STOP REPLICA")
    primary.sql("SET sql_log_bin = 0; DELETE FROM app.t WHERE id > 5")
    primary.stop()
    with open(primary.binlog_dir / name, "r+b") as binlog:
        binlog.truncate(kept)
    (primary.binlog_dir / "bin.state").unlink()
    primary.start()
    primary.write(8, size=5)

    relay.sql("START REPLICA")
    assert "diff" in relay.wait_for_io_error("diverged")
    relay.sql("START REPLICA FORCE")
    wait_following(relay, primary, timeline=2)
    assert timelines(relay)[1]["First_File"] == "bin.000002"
    lab.replica(relay).assert_same_data(primary)


def test_force_after_a_reset_serves_only_the_new_history(lab, primary, relay):
    primary.write(10)
    relay.wait_caught_up(primary).sql("STOP REPLICA")
    primary.sql("DROP DATABASE app")
    primary.reset_binlogs()
    primary.write(15, size=5)
    relay.sql("START REPLICA")
    relay.wait_for_io_error("diverged")
    relay.sql("START REPLICA FORCE")
    wait_following(relay, primary, timeline=2)
    lab.replica(relay).assert_same_data(primary)


@pytest.mark.only("mariadb")
@pytest.mark.parametrize("writers", [(8, 9, 101), (101, 9, 8)], ids=str)
def test_latest_is_the_newest_file_whichever_server_wrote_last(lab, primary, writers):
    for writer in writers:
        primary.sql(f"SET SESSION server_id = {writer}; CREATE DATABASE by_{writer}")
        newest = primary.rotate()
    relay = lab.relay(primary, {"primary.start_from": "latest"}).wait_caught_up(primary)
    assert list(relay.stored_files()) == [newest]


@pytest.mark.only("mariadb")
def test_replicas_cross_to_a_primary_that_did_not_log_the_last_transaction(lab, primary, relay,
                                                                           replica):
    candidate = lab.server()
    candidate.sql("SET GLOBAL replicate_ignore_table = 'app.ignored'")
    candidate.replicate_from(relay)
    primary.write(3)
    primary.sql("CREATE TABLE app.ignored (n INT)")
    switch_over(relay, primary, candidate)
    candidate.write(3)
    replica.wait_caught_up(candidate)
    assert replica.value("SELECT COUNT(*) FROM app.t") == 6


@pytest.mark.only("mariadb")
@pytest.mark.parametrize("domain", [0, 1])
def test_what_a_demoted_primary_does_not_log_comes_from_its_successor(flavour, lab, domain):
    old, new = lab.server("--skip-log-slave-updates"), lab.server()
    relay = lab.relay(old)
    old.write(3)
    old.sql(f"SET GLOBAL read_only = {domain}")
    promote(new.replicate_from(relay), old).sql(f"SET gtid_domain_id = {domain}")
    new.write(3)
    new.rotate()
    demote(old, new).wait_caught_up(new)
    relay.restart()
    wait_following(relay, old, timeline=1)
    switch(relay, new)
    lab.replica(relay).assert_same_data(new)


def test_a_purged_file_is_passed_over_if_no_transaction_is_missing(lab, primary, relay, replica):
    primary.write(5)
    relay.wait_caught_up(primary).sql("STOP REPLICA")
    primary.rotate()
    primary.purge_to(primary.rotate())
    primary.write(5)
    relay.sql("START REPLICA")
    replica.assert_same_data(primary)
    assert len(timelines(relay)) == 1 and list(relay.stored_files()) == ["bin.000001", "bin.000003"]


@pytest.mark.only("mysql")
def test_binlogs_of_another_name_begin_a_timeline(primary, relay, replica):
    primary.write(5)
    relay.wait_caught_up(primary)
    primary.options += ["--log-bin=renamed", "--log-bin-index=bin.index"]
    primary.restart().write(5)
    replica.assert_same_data(primary)
    assert [row["First_File"] for row in timelines(relay)] == ["bin.000001", "renamed.000001"]


def test_a_file_and_position_is_never_served_from_the_wrong_timeline(lab, primary, relay):
    candidate = lab.replica(relay)
    primary.write(10)
    candidate.wait_caught_up(primary)
    candidate.sql("STOP REPLICA")
    candidate.write(3)
    switch(relay, candidate)
    wait_following(relay, candidate, timeline=2)
    with pytest.raises(SqlError, match="timeline"):
        lab.dump(relay).request_file("bin.000001").read_all()
    for number, server in enumerate((primary, candidate), 1):
        client = lab.dump(relay, variables={"binrelay_timeline": number})
        assert (gtids_of(client.request_file("bin.000001").read_all())
                == gtids_of(lab.dump(server).request_file("bin.000001").read_all()))


@pytest.mark.only("mariadb")
def test_a_primary_of_the_other_flavour_is_refused(lab, primary, relay):
    other = lab.server(flavour="mysql")
    relay.sql("STOP REPLICA")
    relay.sql("CHANGE MASTER TO MASTER_HOST = %s, MASTER_PORT = %s", HOST, other.port)
    relay.sql("START REPLICA FORCE")
    relay.wait_for_io_error("it is MySQL and the relay holds binlogs of MariaDB")
    assert len(timelines(relay)) == 1
