"""The life of a diff: stops, restarts and faults, limits, the schedule, and `binrelay diff`."""

import os
import random
import time

import pytest

from harness import MYSQL_VERSIONS, PASSWORD, SqlError, wait_until
from support.diffing import Site
from support.failover_steps import switch
from support.terminal import shown_on_a_terminal

ROWS = 3000
FOUND = {"t": {"mismatched": 30, "extra_source": 30}}
SLOWLY = {"rows_per_second": 1000}


@pytest.fixture
def site(flavour, lab):
    return Site(lab).use_new_database()


def plant_drift(site, server=None):
    site.drift("UPDATE t SET v = 'drift' WHERE id % 100 = 1; DELETE FROM t WHERE id % 100 = 50",
               server)


def assert_counted_once(diff):
    assert diff.wait().findings() == FOUND
    assert diff.status()["Rows_Compared"] == ROWS
    writes = [line for line in diff.repair() if line.startswith(("INSERT", "UPDATE"))]
    assert len(set(writes)) == len(writes) == 60
    assert diff.status()["Error"] == ""


def test_a_job_goes_on_after_a_stop_a_kill_and_a_cut(site):
    site.fill(rows=ROWS)
    plant_drift(site)
    link = site.lab.proxy(site.replica)
    diff = site.start_diff(target=link, **SLOWLY)
    wait_until(lambda: diff.status()["Has_Mismatch"], "the first mismatch")
    status = diff.status()
    assert status["State"] == "started" and 0 < status["Progress"] < 100 and status["ETA"]

    site.relay.sql(f"STOP DIFF {diff.id}")
    stopped = diff.status()
    site.relay.restart()
    assert diff.status() == stopped and stopped["State"] == "stopped"
    assert "incomplete" in diff.repair()[0]
    site.relay.sql(f"RESUME DIFF {diff.id}")
    diff.wait_for_rows(200)

    site.relay.kill()
    site.relay.start()
    assert diff.status()["Rows_Compared"] >= stopped["Rows_Compared"]
    diff.wait_for_rows(200)

    link.refuse()
    diff.wait_for_text("Error", f"cannot log in to the target {link.address}")
    link.accept()
    assert_counted_once(diff)

    site.relay.restart()
    assert_counted_once(diff)
    with pytest.raises(SqlError, match="its state is completed"):
        site.relay.sql(f"RESUME DIFF {diff.id}")
    site.relay.sql("DELETE DIFF ALL")
    site.relay.restart()
    assert site.relay.rows("SHOW DIFFS") == []
    assert site.start_diff().id == diff.id + 1


def test_a_job_goes_on_after_either_server_restarts(site):
    site.fill(rows=ROWS)
    plant_drift(site)
    diff = site.start_diff(**SLOWLY)
    for server in (site.replica, site.primary):
        diff.wait_for_rows(100)
        server.restart()
    assert_counted_once(diff)
    assert diff.log().count("going on") >= 2


def test_a_job_goes_on_after_a_switch_of_primary(site):
    site.fill(rows=ROWS)
    plant_drift(site)
    heir = site.lab.replica(site.relay)
    heir.wait_caught_up(site.primary)
    diff = site.start_diff(**SLOWLY)
    diff.wait_for_rows(100)

    heir.sql("STOP REPLICA; RESET REPLICA ALL")
    switch(site.relay, heir)
    # A diff that stayed with the old primary would find these rows different.
    heir.sql(f"UPDATE {site.database}.t SET v = 'new' WHERE id > {ROWS - 10}")
    assert_counted_once(diff)


@pytest.mark.torture
def test_kills_at_any_moment_count_no_row_twice(site):
    site.fill(rows=ROWS)
    plant_drift(site)
    rng = random.Random(1)
    for _ in range(5):
        diff = site.start_diff(chunk_rows=3, **SLOWLY)
        for rows in sorted(rng.sample(range(ROWS), 5)):
            wait_until(lambda: diff.status()["Rows_Compared"] >= rows, f"{rows} compared rows")
            for longest in (0.01, 0.4):  # among its chunks, and then while it resumes
                time.sleep(rng.uniform(0, longest))
                site.relay.kill()
                site.relay.start()
        assert_counted_once(diff)


@pytest.mark.only("mariadb")
def test_jobs_run_side_by_side_up_to_a_limit_and_one_on_each_replica(site):
    site.fill(rows=100)
    site.relay.configure({"diff.max_running": 2})
    site.relay.sql("RELOAD")
    others = [site.lab.replica(site.relay) for _ in range(2)]
    diffs = [site.start_diff(target=target, rows_per_second=1)
             for target in (site.replica, site.replica, *others)]

    def states():
        return [row["State"] for row in site.relay.rows("SHOW DIFFS")]

    assert states() == ["started", "pending", "started", "pending"]
    diffs[0].wait_for_rows(1)
    diffs[2].wait_for_rows(1)
    site.relay.sql(f"STOP DIFF {diffs[2].id}")
    assert states() == ["started", "pending", "stopped", "started"]
    site.relay.sql(f"DELETE DIFF {diffs[0].id}")
    assert states() == ["started", "stopped", "started"]
    assert site.metric('diffs{state="started"}') == 2


@pytest.mark.only("mariadb")
def test_the_rate_and_the_duration_are_bounded(site):
    site.fill(rows=ROWS)
    began = time.monotonic()
    diff = site.start_diff(max_duration="1s", **SLOWLY).wait("stopped")
    assert diff.status()["Rows_Compared"] <= (time.monotonic() - began) * 1000 + 100
    assert "max_duration" in diff.log()
    site.relay.sql("RESUME DIFF LAST")
    diff.wait("stopped")


def test_it_pauses_while_the_source_is_busy_or_the_replica_catches_up(site):
    site.fill(rows=10)
    site.primary.sql("DO GET_LOCK('busy', 0)")
    waiters = [site.lab.own(site.primary.connect()) for _ in range(6)]
    for waiter in waiters:
        waiter._execute_command(3, "DO GET_LOCK('busy', 60), RELEASE_LOCK('busy')")
    wait_until(lambda: int(site.primary.status("Threads_running")) > 6)
    diff = site.start_diff(max_threads_running=6)
    diff.wait_for_text("Paused_While", "max_threads_running")
    assert diff.status()["Rows_Compared"] == 0
    site.primary.sql("DO RELEASE_LOCK('busy')")
    diff.wait().assert_clean()

    site.fill("other", 1)
    site.replica.wait_caught_up(site.primary)
    with site.replica.connect() as blocker:
        blocker.sql(f"LOCK TABLES {site.database}.other READ")
        site.write("UPDATE other SET v = 'late'; UPDATE t SET v = 'late'")
        diff = site.start_diff()
        diff.wait_for_text("Paused_While", f"the target {site.replica.address} catches up")
        assert diff.status()["Rows_Compared"] == 0
    diff.wait().assert_clean()


def stalled_before_its_rows(site, role, **options):
    """A diff that reaches site.replica, in that role, by a link that stalls as `t` is described."""
    link = site.lab.proxy(site.replica)
    link.stall_after(b"InnoDB")
    options[role] = link if role == "target" else link.address
    diff = site.start_diff(f"{site.database}.t", **options)
    wait_until(lambda: link.faults_done, "the diff to stall")
    return diff, link


@pytest.fixture
def readable_site(flavour, lab):
    """Without TLS, so that a proxy can read a diff's link."""
    return Site(lab, {"diff.tls.mode": "disabled"}).use_new_database()


def test_it_pauses_while_either_side_lags_by_more_than_max_lag(readable_site):
    site = readable_site
    other = site.add_replica()
    site.fill(rows=10)
    site.fill("locked", 1)
    paused = {"target": stalled_before_its_rows(site, "target", max_lag="1s"),
              "source": stalled_before_its_rows(site, "source", max_lag="1s", target=other)}
    heedless = [stalled_before_its_rows(site, "target", max_lag=limit) for limit in (0, "1h")]

    with site.replica.connect() as blocker:
        blocker.sql(f"LOCK TABLES {site.database}.locked READ")
        site.write("UPDATE locked SET v = 'late'")
        wait_until(lambda: site.replica.replica_status()["Seconds_Behind_Source"] > 1, "a lag")
        for role, (diff, link) in paused.items():
            link.resume()
            diff.wait_for_text("Paused_While", f"{role} {link.address} lags by more than max_lag")
        for diff, link in heedless:
            link.resume()
            diff.wait().assert_clean()
        assert [diff.status()["Rows_Compared"] for diff, _ in paused.values()] == [0, 0]
    for diff, _ in paused.values():
        assert diff.wait().assert_clean().status()["Paused_While"] == ""


def seconds_to_keepalive_probes(port):
    """For each open connection to that port that has a keepalive timer running."""
    established, keepalive = "01", "02"
    with open("/proc/net/tcp") as table:
        sockets = [line.split() for line in table]
    timers = [timer.split(":") for _, _, peer, state, _, timer, *_ in sockets
              if peer.endswith(f":{port:04X}") and state == established]
    return [int(ticks, 16) / os.sysconf("SC_CLK_TCK") for kind, ticks in timers
            if kind == keepalive]


@pytest.mark.only("mariadb")
def test_a_silent_connection_is_probed(readable_site):
    """A scan may be silent for hours, so only a probe notices a link that drops its packets."""
    readable_site.fill(rows=1)
    _, link = stalled_before_its_rows(readable_site, "target")
    assert max(wait_until(lambda: seconds_to_keepalive_probes(link.port), "a keepalive")) <= 30


def test_a_stopped_replica_is_waited_for_and_not_taken_for_drifted(site):
    site.fill(rows=10)
    site.replica.wait_caught_up(site.primary)
    site.replica.sql("STOP REPLICA")
    site.write("UPDATE t SET v = 'later'")
    diff = site.start_diff(retry_for=0).wait("error")
    assert "replication is not running" in diff.status()["Error"]
    site.replica.sql("START REPLICA")
    site.relay.sql(f"RESUME DIFF {diff.id}")
    diff.wait().assert_clean()


def test_it_needs_two_privileges_writes_nothing_and_names_what_is_missing(site):
    site.fill(rows=10)
    site.fill("u", 1)
    site.drift("DELETE FROM t WHERE id = 1")
    site.relay.configure({"diff.user": "checker", "diff.password": PASSWORD})
    site.relay.sql("RELOAD")

    def error_after(grant):
        site.primary.sql(grant)
        site.replica.wait_caught_up(site.primary)
        return site.start_diff().wait("error").status()["Error"]

    assert f"log in to the source {site.primary.address}: " in error_after("DO 0")
    error = error_after(f"CREATE USER checker IDENTIFIED BY '{PASSWORD}'")
    assert "BINLOG MONITOR" in error or "REPLICATION CLIENT" in error
    assert "lacks the SELECT privilege" in error_after(
        f"GRANT {site.primary.installation.monitor_grants} ON *.* TO checker")
    assert "SELECT command denied" in error_after(
        f"GRANT SELECT (id) ON {site.database}.t TO checker")

    site.primary.sql(f"GRANT SELECT ON {site.database}.* TO checker")
    site.replica.wait_caught_up(site.primary)
    positions = [server.gtid_position() for server in (site.primary, site.replica)]
    with site.primary.connect() as writer:  # whose locks a locking read would wait for
        writer.sql("BEGIN")
        writer.sql(f"UPDATE {site.database}.t SET v = 'uncommitted'")
        assert site.diff().findings() == {"t": {"extra_source": 1}}
    assert [server.gtid_position() for server in (site.primary, site.replica)] == positions


def test_a_key_that_is_hidden_from_the_optimizer_is_not_forced(site):
    hidden = {"mariadb": "IGNORED", "mysql": "INVISIBLE"}[site.flavour]
    keys = "id INT NOT NULL, b INT NOT NULL, v INT, UNIQUE first (id), UNIQUE by_b (b)"
    site.fill("another_key", 10, keys, "n, n, n")
    site.fill("no_other_key", 10, keys, "n, n, n")
    site.drift(f"ALTER TABLE another_key ALTER INDEX by_b {hidden}", site.primary)
    site.drift("ALTER TABLE no_other_key DROP INDEX first, ADD PRIMARY KEY (id, b); "
               f"ALTER TABLE no_other_key ALTER INDEX by_b {hidden}")
    for table in ("another_key", "no_other_key"):
        site.drift(f"UPDATE {table} SET v = 0 WHERE b = 3")
    assert site.diff().findings() == {"another_key": {"mismatched": 1},
                                      "no_other_key": {"mismatched": 1}}


def test_servers_that_cannot_be_compared_are_named(site):
    site.fill(rows=1)
    nobody = site.lab.port()
    for target, complaint in [(nobody, f"cannot log in to the target {nobody.address}"),
                              (site.primary, "are one server"),
                              (site.lab.server(), "is no replica")]:
        diff = site.start_diff(target=target, retry_for=0).wait("error")
        assert complaint in diff.status()["Error"]


@pytest.mark.only("mariadb")
def test_a_stalled_login_delays_neither_another_diff_nor_a_shutdown(site):
    site.fill(rows=1)
    stalled = site.lab.proxy(site.replica)
    stalled.stall()
    site.start_diff(target=stalled)
    wait_until(lambda: stalled.connections)
    site.diff().assert_clean()
    site.relay.stop()


@pytest.mark.only("mariadb")
def test_a_mismatch_is_reported_until_that_table_is_found_equal(site):
    site.fill(rows=10)
    site.fill("u", 1)
    site.drift("DELETE FROM t WHERE id = 9")
    site.relay.configure({"diff.history": 1})
    site.relay.sql("RELOAD")
    mismatch = f'diff_last_mismatch{{target="{site.replica.address}"}}'
    found = site.diff()
    site.diff(f"{site.database}.u").assert_clean()
    site.diff(row_limit=1)
    assert site.metric(mismatch) == 1
    found.apply_repair(site.replica)
    site.diff(f"{site.database}.t")
    assert site.metric(mismatch) == 0


@pytest.mark.only("mariadb")
def test_a_target_has_metrics_though_none_of_its_diffs_completes(site):
    site.fill(rows=1000)
    site.relay.configure({"diff.history": 1})
    site.relay.sql("RELOAD")
    label = f'{{target="{site.replica.address}"}}'
    running = site.start_diff(rows_per_second=1)
    assert site.metrics("diff_last") == {}
    site.relay.sql(f"DELETE DIFF {running.id}")

    site.start_diff("mistyped.*").wait("error")
    site.start_diff("mistyped.*", target=site.lab.proxy(site.replica)).wait("error")
    for name in ("mismatch", "clean_timestamp_seconds", "completed_timestamp_seconds"):
        assert site.metric(f"diff_last_{name}{label}") == 0
    site.relay.sql("DELETE DIFF ALL")

    site.drift("UPDATE t SET v = 'drift' WHERE id = 1")
    running = site.start_diff(rows_per_second=10)
    wait_until(lambda: running.status()["Has_Mismatch"], "the first mismatch")
    assert site.metric(f"diff_last_mismatch{label}") == 1
    assert running.status()["State"] == "started"


@pytest.mark.only("mariadb")
def test_a_mismatch_stays_ended_when_the_history_is_trimmed(site):
    for table in "tu":
        site.fill(table, 1)
    site.drift("DELETE FROM t; DELETE FROM u")
    site.relay.configure({"diff.history": 1})
    site.relay.sql("RELOAD")
    site.diff().apply_repair(site.replica)
    site.fill("other", 1)
    mismatch = f'diff_last_mismatch{{target="{site.replica.address}"}}'
    for table, is_open in (("t", 1), ("other", 1), ("u", 0)):
        site.diff(f"{site.database}.{table}").assert_clean()
        assert site.metric(mismatch) == is_open
    assert len(site.relay.rows("SHOW DIFFS")) == 1


@pytest.mark.only("mariadb")
def test_a_mismatch_counts_before_its_diff_completes_and_from_when_it_is_found(site):
    site.fill(rows=100)
    mismatch = f'diff_last_mismatch{{target="{site.replica.address}"}}'
    older = site.start_diff(rows_per_second=1)
    site.relay.sql(f"STOP DIFF {older.id}")
    site.diff().assert_clean()
    assert site.metric(mismatch) == 0

    clean_at = site.metric(mismatch.replace("mismatch", "clean_timestamp_seconds"))
    wait_until(lambda: time.time() > clean_at + 1, "the next second")
    site.drift("DELETE FROM t")
    site.relay.sql(f"RESUME DIFF {older.id}")
    wait_until(lambda: older.status()["Has_Mismatch"], "the first mismatch")
    site.relay.sql(f"STOP DIFF {older.id}")
    assert site.metric(mismatch) == 1


@pytest.mark.torture
def test_a_replica_of_another_primary_is_not_waited_for_without_end(site):
    site.fill(rows=1)
    stranger = site.lab.replica(site.lab.server())
    assert "shows no lag" in site.start_diff(target=stranger, retry_for="9s").wait(
        "error").status()["Error"]


def test_behind_another_relay_it_needs_the_real_source(site):
    site.fill(rows=ROWS)
    plant_drift(site)
    site.relay = site.lab.relay(site.relay).wait_caught_up(site.primary)
    site.replica.replicate_from(site.relay)
    assert "set diff.source" in site.start_diff().wait("error").status()["Error"]
    site.relay.configure({"diff.source": site.primary.address})
    site.relay.sql("RELOAD")
    with site.lab.load(site.primary):
        assert_counted_once(site.start_diff())


@pytest.mark.only("mysql")
@pytest.mark.parametrize("version", MYSQL_VERSIONS[1:])
@pytest.mark.torture
def test_other_versions(flavour, lab, version):
    site = Site(lab, new_server=lambda: lab.server(version=version)).use_new_database()
    site.fill(rows=ROWS)
    plant_drift(site)
    with lab.load(site.primary):
        for method in ("stream", "checksum"):
            assert_counted_once(site.start_diff(method=method))


@pytest.mark.only("mariadb")
def test_the_schedule_runs_on_every_replica_and_history_is_bounded(site):
    site.fill(rows=10)
    drifted = site.lab.replica(site.relay)
    site.drift("DELETE FROM t WHERE id = 1", drifted)
    site.lab.relay(site.relay).wait_caught_up(site.primary)
    site.relay.configure({"diff.history": 3, "diff.schedule": [{"every": "1s", "targets": "all"}]})
    site.relay.sql("RELOAD")

    def finished():
        return site.relay.rows("SHOW DIFFS WHERE State <> 'pending' AND State <> 'started'")

    jobs = wait_until(lambda: [job for job in finished() if job["Id"] >= 5] and finished())
    assert len(jobs) <= 4
    assert {(job["Target"], job["Has_Mismatch"]) for job in jobs} == {
        (site.replica.address, 0), (drifted.address, 1)}
    for server, mismatch in ((site.replica, 0), (drifted, 1)):
        label = f'{{target="{server.address}"}}'
        assert site.metric(f"diff_last_mismatch{label}") == mismatch
        clean_at = site.metric(f"diff_last_clean_timestamp_seconds{label}")
        assert clean_at == (0 if mismatch else pytest.approx(time.time(), abs=300))


@pytest.mark.only("mariadb")
def test_the_command_waits_and_its_exit_status_tells(site):
    site.fill(rows=1000)
    site.fill("u", 1)

    def outcome(*arguments):
        result = site.relay.command("diff", *arguments)
        return result.returncode, result.stdout + result.stderr

    target, name = site.replica.address, f"{site.database}.t"
    assert outcome(target, name) == (0, f"{name}: 1000 rows compared\nEqual.\n")
    assert outcome("--with", "row_limit=5", target)[0] == 2
    assert outcome(target, "no.such")[0] == 2
    assert outcome()[0] == 2
    site.drift("DELETE FROM t WHERE id = 1")
    status, text = outcome(target)
    assert status == 1 and "1 only on the source" in text

    assert "%  started" in shown_on_a_terminal(
        "diff", "--config", site.relay.config_path, "--with", "rows_per_second=2000", target,
        streams=["stderr"], status=1)
