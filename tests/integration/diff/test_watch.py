"""diff.watch: what it finds, how that shows and clears, and that it skips no change."""

import pytest

from harness import PASSWORD, wait_until
from support.changes import switch
from support.watching import WatchedSite

ONE = {"mismatched": 1}


@pytest.fixture(scope="module")
def shared_site(module_lab):
    return WatchedSite(module_lab)


@pytest.fixture
def site(shared_site):
    """The shared servers, with a table t of 1000 rows."""
    shared_site.use_new_database().fill()
    shared_site.wait_verified()
    yield shared_site
    shared_site.primary.sql(f"DROP DATABASE {shared_site.database}")
    shared_site.wait_cleared()


@pytest.fixture
def own_site(lab, flavour):
    site = WatchedSite(lab)
    site.fill()
    site.wait_verified()
    return site


def test_a_skipped_change_shows_as_a_diff_and_clears_with_its_repair(site):
    site.skip("UPDATE t SET v = 'skipped' WHERE id = 1; DELETE FROM t WHERE id = 2; "
              "INSERT INTO t VALUES (2000, 'new')")
    assert site.findings() == {"t": {"mismatched": 1, "extra_source": 1, "extra_target": 1}}
    diff = site.shown()
    assert site.health()["Drifted_Rows"] == 3
    assert site.metric(f'watch_drifted_rows{{target="{site.replica.address}"}}') == 3
    assert {row["Key"]["id"] for row in diff.samples()} == {"1", "2", "2000"}
    assert diff.status()["Has_Mismatch"] == 1

    site.fill("u")
    site.skip("UPDATE u SET v = 'skipped' WHERE id = 1")
    assert site.findings()["u"] == ONE and site.shown().id == diff.id
    assert diff.mend() == (4, 0)
    site.wait_cleared()
    assert (diff.findings(), diff.status()["Repaired_Rows"]) == ({}, 4)
    site.replica.assert_same_data(site.primary)

    site.skip("UPDATE t SET v = 'again' WHERE id = 1")
    assert site.findings() == {"t": ONE} and site.shown().id > diff.id
    site.shown().apply_repair(site.replica)
    site.wait_cleared()


def test_a_finding_clears_when_a_later_change_overwrites_it(site):
    site.skip("UPDATE t SET v = 'skipped' WHERE id IN (1, 2)")
    assert site.findings() == {"t": {"mismatched": 2}}
    site.write("UPDATE t SET v = 'applied' WHERE id = 1")
    site.wait_health(State="drifted", Drifted_Rows=1)
    site.drift("UPDATE t SET v = 'skipped' WHERE id = 2")
    site.wait_cleared()


def test_rows_that_the_log_does_not_name_are_not_read(site):
    site.drift("UPDATE t SET v = 'unlogged' WHERE id = 1000")
    site.write("UPDATE t SET v = 'applied' WHERE id < 1000")
    assert site.findings() == {}
    site.write("SET binlog_format = STATEMENT; DELETE FROM t WHERE id = 1; SET binlog_format = ROW")
    assert site.findings() == {"t": ONE}


def test_findings_outlive_a_change_of_schema(site):
    site.skip("UPDATE t SET v = 'skipped' WHERE id = 1")
    assert site.findings() == {"t": ONE}
    site.write("ALTER TABLE t ADD COLUMN a INT NOT NULL DEFAULT 0 FIRST, DROP PRIMARY KEY, "
               "ADD PRIMARY KEY (a, id)")
    site.skip("UPDATE t SET v = 'skipped' WHERE id = 2")
    assert site.findings() == {"t": {"mismatched": 2}}
    site.write("RENAME TABLE t TO renamed")
    assert site.findings() == {"renamed": {"mismatched": 2}}
    assert site.shown().mend() == (2, 0)
    site.wait_cleared()


def test_skipped_ddl_is_drift_until_the_table_is_equal_again(site):
    site.skip("ALTER TABLE t ADD COLUMN more INT; UPDATE t SET more = 1 WHERE id = 7")
    assert "more" in site.findings()["t"]
    site.drift("ALTER TABLE t ADD COLUMN more INT")
    site.wait_health(State="drifted", Drifted_Rows=1)
    site.shown().mend()
    site.wait_cleared()


def test_tables_that_come_without_plain_ddl_are_watched(site):
    for server in (site.primary, site.replica):
        site.drift("CREATE TABLE unlogged (id INT PRIMARY KEY)", server)
    site.skip("INSERT INTO unlogged VALUES (1)")
    assert site.findings() == {"unlogged": {"extra_source": 1}}
    site.skip("CREATE TABLE IF NOT EXISTS new (id INT PRIMARY KEY)")
    assert set(site.findings()) == {"unlogged", "new"}


def test_drift_comes_back_after_its_diff_is_deleted(site):
    site.skip("UPDATE t SET v = 'skipped' WHERE id = 1")
    assert site.findings() == {"t": ONE}
    site.relay.sql("DELETE DIFF ALL")
    site.wait_health(State="drifted", Drifted_Rows=1)


def test_a_table_without_a_key(site):
    site.fill("bare", definition="id INT, v VARCHAR(40)")
    site.skip("INSERT INTO bare VALUES (1, 'row 1'), (1, 'row 1')")
    assert site.findings() == {"bare": {"extra_source": 2}}
    site.shown().mend()
    site.wait_cleared()


def test_more_findings_than_are_listed_take_several_repairs(site):
    site.fill("large", rows=12_000)
    site.skip("UPDATE large SET v = 'skipped'")
    assert site.findings() == {"large": {"mismatched": 10_000}}
    site.shown().mend()
    site.wait_health(State="drifted", Drifted_Rows=2000)
    site.shown().mend()
    site.wait_cleared()
    site.replica.assert_same_data(site.primary)


def test_more_keys_than_fit_in_memory_are_all_checked(site):
    site.fill("wide", rows=2000, values="RPAD(n, 3000, '.'), n, 0, ''",
              definition="id VARBINARY(3000) PRIMARY KEY, n INT, changes INT, v VARCHAR(40)")
    site.wait_verified()
    site.drift("UPDATE wide SET v = 'unlogged' WHERE n % 100 = 0")
    site.write("SET binlog_row_image = MINIMAL; UPDATE wide SET changes = 1 WHERE n <> 1000; "
               "SET binlog_row_image = FULL")
    assert site.findings() == {"wide": {"mismatched": 19}}


def test_an_xa_transaction_is_checked_after_its_commit(site, lab):
    site.drift("UPDATE t SET v = 'unlogged' WHERE id = 1000")
    session = lab.own(site.primary.connect())
    for statement in ["XA START 'x'", f"UPDATE {site.database}.t SET v = 'xa' WHERE id = 1",
                      "XA END 'x'", "XA PREPARE 'x'"]:
        session.sql(statement)
    for number in range(3):
        site.write(f"UPDATE t SET v = '{number}' WHERE id = 2")
        assert site.findings() == {}
    session.sql("XA COMMIT 'x'")
    assert site.findings() == {"t": ONE}, "long after its rows, all is compared"


def test_a_stopped_replica_holds_the_watch_up_and_it_says_so(site):
    lag = f'watch_lag_seconds{{target="{site.replica.address}"}}'
    verified = site.health()["Verified_Gtid"]
    site.replica.sql("STOP REPLICA SQL_THREAD")
    site.write("UPDATE t SET v = 'waits' WHERE id = 1")
    site.relay.wait_for_log("the watch on .*: has fallen behind: .* replication is not running",
                            since=0)
    assert site.metric(lag) > 3 and site.health()["Verified_Gtid"] == verified
    site.replica.sql("START REPLICA")
    assert site.findings() == {} and site.metric(lag) == 0


def test_it_survives_kills_and_skips_nothing(own_site):
    site = own_site
    site.skip("UPDATE t SET v = 'skipped' WHERE id = 1")
    assert site.findings() == {"t": ONE}
    diff = site.shown()
    site.relay.kill()
    site.skip("UPDATE t SET v = 'skipped' WHERE id = 2")
    site.relay.start()
    assert site.findings() == {"t": {"mismatched": 2}} and site.shown().id == diff.id

    # A table that is owed whole is not forgotten either.
    site.relay.reload({"diff.watch.with": {"rows_per_second": 10}})
    site.relay.wait_for_log("the watch on .*: has new options")
    site.drift("UPDATE t SET v = 'unlogged' WHERE id = 1000")
    site.write("ALTER TABLE t COMMENT 'owed'")
    site.wait_error("behind: it is comparing .*t whole")
    site.relay.kill()
    site.relay.configure({"diff.watch.with": {}})
    site.relay.start()
    assert site.findings() == {"t": {"mismatched": 3}}
    assert diff.mend() == (3, 0)


def test_it_goes_on_after_a_switch_of_primary(lab, flavour):
    site = WatchedSite(lab)
    heir = site.add_replica()
    site.fill()
    site.skip("UPDATE t SET v = 'before' WHERE id = 1")
    heir.wait_caught_up(site.primary)
    heir.sql("STOP REPLICA; RESET REPLICA ALL")
    site.primary.kill()
    switch(site.relay, heir)
    site.primary = heir
    site.skip("UPDATE t SET v = 'after' WHERE id = 2")
    assert site.findings() == {"t": {"mismatched": 2}}
    assert list(site.metrics("watch_lag")) == [
        f'watch_lag_seconds{{target="{site.replica.address}"}}']


@pytest.mark.only("mysql")
def test_rows_that_a_forced_switch_loses_are_checked_again(lab, flavour):
    site = WatchedSite(lab)
    heir = site.add_replica()
    site.fill()
    heir.wait_caught_up(site.primary)
    heir.sql("STOP REPLICA; RESET REPLICA ALL")
    site.write("UPDATE t SET v = 'lost' WHERE id <= 3")
    assert site.findings() == {}
    switch(site.relay, heir, "START REPLICA FORCE")
    site.wait_health(Drifted_Rows=3)


def test_the_sweep_finds_what_no_log_tells_and_takes_its_time(own_site):
    site = own_site
    site.fill("z", rows=30_000)
    site.write("ANALYZE TABLE z")
    site.wait_verified()
    site.drift("UPDATE z SET v = 'unlogged' WHERE id IN (1, 30000)")
    site.relay.reload({"diff.watch.sweep": "6s"})
    site.wait_health(Drifted_Rows=1)
    site.wait_health(Drifted_Rows=2)


def test_a_table_that_cannot_be_read_holds_up_no_other(lab, flavour):
    site = WatchedSite(lab, {"diff.user": "admin", "diff.password": PASSWORD})
    site.fill()
    site.fill("broken")
    site.wait_verified()
    site.drift("ALTER TABLE broken DISCARD TABLESPACE", site.primary)
    site.write("CREATE TABLE IF NOT EXISTS t (a INT); CREATE FUNCTION f() RETURNS INT "
               "DETERMINISTIC BEGIN DELETE FROM t WHERE id = 9; RETURN 1; END; "
               "SET binlog_format = STATEMENT; DO f(); SET binlog_format = ROW")
    verified = site.wait_error("cannot compare .*broken")["Verified_Gtid"]
    site.skip("UPDATE t SET v = 'skipped' WHERE id = 1")
    site.wait_health(Drifted_Rows=1, Verified_Gtid=verified)
    site.write("DROP TABLE broken")
    assert site.findings() == {"t": ONE}


def test_the_configuration_chooses_tables_and_targets(own_site):
    site = own_site
    site.relay.reload({"diff.watch.tables": [f"{site.database}.u"],
                       "diff.watch.targets": [site.replica.address, site.primary.address]})
    site.wait_error("no table matches")
    site.fill("u")
    site.skip("UPDATE t SET v = 'skipped' WHERE id = 1; UPDATE u SET v = 'skipped' WHERE id = 1")
    assert site.findings() == {"u": ONE}
    assert len(site.metrics("watch_lag")) == 1


def test_a_watch_of_all_shows_in_a_reload_and_in_the_configuration(lab):
    relay = lab.relay(lab.server())
    relay.configure({"diff.watch.targets": "all"})
    assert "diff.watch.targets" in str(relay.sql("RELOAD"))
    assert ("diff.watch.targets", "all") in [row[:2] for row in relay.sql("SHOW CONFIG")]


@pytest.mark.torture
def test_a_full_list_loses_no_change_and_outlives_faults(lab):
    site = WatchedSite(lab, {"diff.user": "admin", "diff.password": PASSWORD})
    site.fill("large", rows=15_050)
    site.skip("UPDATE large SET v = 'skipped'")
    assert site.findings() == {"large": {"mismatched": 10_000}}
    site.shown().mend()
    site.wait_health(Drifted_Rows=5050)
    site.skip("UPDATE large SET v = 'while full' WHERE id = 1")
    site.wait_verified()
    site.shown().mend()
    wait_until(lambda: site.findings() == site.diff().findings(), "the findings of a full diff")

    site.skip("UPDATE large SET v = 'again'")
    site.wait_health(Drifted_Rows=10_000)
    site.drift("ALTER TABLE large DISCARD TABLESPACE")
    site.relay.wait_for_log("cannot compare .*large", since=0)
    site.drift("DROP TABLE large; CREATE TABLE large (id INT PRIMARY KEY, v VARCHAR(40)); "
               "INSERT INTO large SELECT seq, 'again' FROM seq_1_to_15050")
    site.wait_cleared()
