"""The watch under sysbench: drift as it really arises is found, and nothing else is."""

import os
import subprocess
from contextlib import contextmanager

import pytest

from harness import HOST, PASSWORD, run
from support.watching import WatchedSite


def sysbench(site, *arguments):
    return ["sysbench", "oltp_write_only", f"--mysql-host={HOST}",
            f"--mysql-port={site.primary.port}", "--mysql-user=admin",
            f"--mysql-password={PASSWORD}", "--mysql-db=sbtest", "--tables=2", "--table-size=2000",
            "--db-ps-mode=disable", *arguments]


@contextmanager
def under_load(site, seconds, rate):
    site.primary.sql("CREATE DATABASE sbtest")
    run(sysbench(site, "prepare"))
    with subprocess.Popen(sysbench(site, "--threads=3", f"--rate={rate}", f"--time={seconds}",
                                   "run"), stdout=subprocess.DEVNULL) as load:
        try:
            yield load
        finally:
            load.terminate()


@pytest.fixture(scope="module")
def shared_site(module_lab):
    site = WatchedSite(module_lab)
    with under_load(site, seconds=900, rate=40) as load:
        yield site
        assert load.poll() is None


@pytest.fixture
def site(shared_site):
    """Drift goes into a table t, where the load neither overwrites it nor stops the replica."""
    site = shared_site.use_new_database()
    site.fill(rows=100)
    assert site.findings() == {}
    yield site
    site.primary.sql(f"DROP DATABASE {site.database}")
    site.wait_health(Drifted_Rows=0)


def named(site):
    """{id: kind} of the rows that the watch reports."""
    assert list(site.findings()) == ["t"]
    return {int(row["Key"]["id"]): row["Kind"] for row in site.shown().samples()}


def restart_replica(site, statement):
    site.replica.wait_caught_up(site.primary)
    site.replica.sql(f"STOP REPLICA; {statement}; START REPLICA")


def test_a_skipped_transaction(site):
    site.drift("INSERT INTO t VALUES (500, 'in the way')")
    site.write("BEGIN; UPDATE t SET v = 'along' WHERE id = 1; INSERT INTO t VALUES (500, 'new'); "
               "COMMIT")
    assert "1062" in site.wait_health(State="stopped")["Error"]
    if site.flavour == "mariadb":
        site.replica.sql("STOP REPLICA; SET GLOBAL sql_slave_skip_counter = 1; START REPLICA")
    else:
        gtid = site.relay.rows(f"SHOW CHANGES TABLES '{site.database}.t' KEY (500)")[-1]["Gtid"]
        site.replica.sql(f"STOP REPLICA; SET gtid_next = '{gtid}'; BEGIN; COMMIT; "
                         "SET gtid_next = AUTOMATIC; START REPLICA")
    assert named(site) == {1: "mismatched", 500: "mismatched"}


def test_a_replication_filter(site):
    def ignore(tables):
        restart_replica(site, f"SET GLOBAL replicate_ignore_table = '{tables}'"
                        if site.flavour == "mariadb" else
                        f"CHANGE REPLICATION FILTER REPLICATE_IGNORE_TABLE = ({tables})")
    ignore(f"{site.database}.t")
    site.write("DELETE FROM t WHERE id = 2")
    assert named(site) == {2: "extra_target"}
    ignore("")


def test_idempotent_mode_over_a_missing_row(site):
    variable = "slave_exec_mode" if site.flavour == "mariadb" else "replica_exec_mode"
    restart_replica(site, f"SET GLOBAL {variable} = IDEMPOTENT")
    site.drift("DELETE FROM t WHERE id = 3")
    site.write("UPDATE t SET v = 'nowhere' WHERE id = 3")
    assert named(site) == {3: "extra_source"}
    restart_replica(site, f"SET GLOBAL {variable} = STRICT")


def test_an_unsafe_statement(site):
    site.write("SET binlog_format = STATEMENT; UPDATE t SET v = UUID() WHERE id = 4; "
               "SET binlog_format = ROW")
    assert named(site) == {4: "mismatched"}


def test_a_direct_write_without_sql_log_bin(site):
    site.drift("UPDATE t SET v = 'direct' WHERE id = 5")
    site.relay.configure({"diff.watch.sweep": "1s"})
    site.relay.sql("RELOAD")
    site.wait_health(State="drifted")
    assert named(site) == {5: "mismatched"}
    assert site.shown().mend() == (1, 0)
    site.wait_cleared()


def test_a_direct_write_with_sql_log_bin(site):
    """It comes last, since the replica stays errant."""
    site.relay.configure({"diff.watch.sweep": "0s"})
    site.relay.sql("RELOAD")
    domain = "SET gtid_domain_id = 9; " * (site.flavour == "mariadb")
    site.replica.sql(f"{domain}UPDATE {site.database}.t SET v = 'direct' WHERE id = 6")
    errant = site.wait_health(State="errant")["Errant_Gtid"]
    assert errant.startswith("9-" if domain else site.replica.uuid)


@pytest.mark.torture
@pytest.mark.timeout(4200)
def test_an_hour_of_load_raises_nothing(lab, flavour):
    seconds = int(os.environ.get("WATCH_SECONDS", 3600))
    site = WatchedSite(lab, {"diff.watch.every": "1s", "diff.watch.sweep": "30s",
                             "diff.watch.with": {}})
    with under_load(site, seconds, rate=200) as load:
        while load.poll() is None:
            row = site.wait_verified()
            assert (row["State"], row["Drifted_Rows"]) == ("ok", 0), row
        assert load.returncode == 0
    assert site.findings() == {}
    assert not site.relay.rows("SHOW DIFFS")
    assert site.metric("diff_hold_seconds_count") > 0, "no row was ever a suspect"
