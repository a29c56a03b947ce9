"""The watch under 1,000 changed rows a second, at two sizes of the table, and changed_since."""

import time
from pathlib import Path

from harness import PASSWORD, run as run_program, wait_until
from support.watching import WatchedSite

from .frame import LONG_WAIT, MiB, peak_heap_during, seconds_of
from .programs import require
from .tables import (LARGE_REDO_LOG, TIMES_LARGER, checksum, diff, enlarge, on_table, prepare,
                     running, table_server)

ROWS_PER_SECOND = 1000
CHANGED_ROWS = 10_000
EVERY_SECONDS = 10
MEASURED_ROUNDS = 6
SKIPS = 3
DEFAULTS = {"diff.watch.every": f"{EVERY_SECONDS}s", "diff.watch.sweep": "7d",
            "diff.watch.with": {}, "diff.tls.mode": "disabled",
            "diff.user": "watcher", "diff.password": PASSWORD}
THREADS_OF_WATCH = {
    "mariadb": "SELECT TID FROM information_schema.PROCESSLIST WHERE USER = 'watcher'",
    "mysql": "SELECT THREAD_OS_ID FROM performance_schema.threads "
             "WHERE PROCESSLIST_USER = 'watcher'"}


def updates(site, rows, *arguments):
    """Each transaction changes one row, anywhere in the table."""
    return on_table(site, rows, "--rand-type=uniform", "--threads=4", *arguments, "run",
                    test="oltp_update_non_index")


def steady_updates(site, rows):
    return running(site, updates(site, rows, f"--rate={ROWS_PER_SECOND}", f"--time={LONG_WAIT}"))


def await_next_round(site):
    verified = site.health()["Verified_Gtid"]
    while site.health()["Verified_Gtid"] == verified:
        time.sleep(0.25)


def cpu_of_watch(site):
    """What the primary's threads for the watch's connections have used."""
    threads = [thread for thread, in site.primary.sql(THREADS_OF_WATCH[site.flavour])]
    assert threads
    return sum(int(Path(f"/proc/{thread}/schedstat").read_text().split()[0])
               for thread in threads) / 1e9


def cost_of_rounds(site):
    """The watch's CPU time on the primary for each second, and as a share of all the rest."""
    for _ in range(2):
        await_next_round(site)
    began, all_before, before = time.monotonic(), site.primary.cpu_seconds(), cpu_of_watch(site)
    for _ in range(MEASURED_ROUNDS):
        await_next_round(site)
    watch, everything = cpu_of_watch(site) - before, site.primary.cpu_seconds() - all_before
    assert site.health()["Drifted_Rows"] == 0
    return watch / (time.monotonic() - began), watch / (everything - watch)


def time_to_report(site, number):
    """An update of a row that only the primary has, just after a round: the longest wait."""
    site.write(f"SET sql_log_bin = 0; INSERT INTO sbtest1 VALUES (-{number}, 0, '', ''); "
               "SET sql_log_bin = 1")
    await_next_round(site)
    site.write(f"UPDATE sbtest1 SET c = 'skipped' WHERE id = -{number}")
    return seconds_of(lambda: wait_until(lambda: site.health()["Drifted_Rows"] == number,
                                         "the report", timeout=LONG_WAIT))


def measure_changed_since(bench, site, rows):
    site.primary.rotate()
    since = site.primary.gtid_position()
    changed = bench.scaled(CHANGED_ROWS, least=100)
    run_program(updates(site, rows, f"--events={changed}", "--time=0"), timeout=LONG_WAIT)
    site.wait_verified(LONG_WAIT)
    ours = bench.medians(seconds_of, lambda: diff(site, f"changed_since={since}"))[0]
    # The watch would compare the whole table after pt-table-checksum's statements, meanwhile.
    site.relay.stop()
    site.relay.configure({"diff.watch.tables": ["percona.dsns"]})
    site.relay.start()
    theirs = bench.medians(seconds_of, lambda: checksum(site, rows))[0]
    site.relay.configure({"diff.watch.tables": [f"{site.database}.*"]})
    site.relay.restart()
    bench.report(f"changed_since, {changed:,} of {rows:,} rows", "s", ours, theirs, against="pt",
                 times=50)


def change_every_row(site):
    with site.primary.connect(read_timeout=LONG_WAIT) as session:
        session.sql(f"UPDATE {site.database}.sbtest1 SET k = k + 1")
    assert site.wait_verified(LONG_WAIT)["Drifted_Rows"] == 0


def new_site(bench, rows):
    options = {"mariadb": ["--slave-exec-mode=IDEMPOTENT"],
               "mysql": ["--replica-exec-mode=IDEMPOTENT", "--performance-schema=ON"]}

    def new_server():
        server = table_server(bench, (TIMES_LARGER + 1) * rows, LARGE_REDO_LOG[bench.flavour],
                              *options[bench.flavour])
        server.sql(f"SET sql_log_bin = 0; CREATE USER watcher IDENTIFIED BY '{PASSWORD}'; GRANT "
                   f"SELECT, {server.installation.monitor_grants} ON *.* TO watcher; "
                   "SET sql_log_bin = 1")
        return server
    return WatchedSite(bench.lab, DEFAULTS, new_server)


def run(bench):
    require("pt-table-checksum", "percona-toolkit")
    rows = bench.scaled(1_000_000, least=1000)
    many = TIMES_LARGER * rows
    site = new_site(bench, rows)
    prepare(site, rows)
    site.wait_verified(LONG_WAIT)
    with steady_updates(site, rows):
        small_cost, _ = cost_of_rounds(site)

    enlarge(site, rows)
    site.wait_verified(LONG_WAIT)
    with steady_updates(site, many):
        cost, share = cost_of_rounds(site)
        waits = [time_to_report(site, number) for number in range(1, SKIPS + 1)]
    assert site.shown().mend() == (SKIPS, 0)
    bench.report("a skipped change is reported after, at most", "s", max(waits), limit=15)
    bench.report("CPU that the watch adds to the primary", "%", 100 * share, limit=5)
    bench.report(f"that CPU each second, {many:,} rows", "s", cost, small_cost,
                 against=f"{rows:,} rows", times=0.83)
    site.write("DELETE FROM sbtest1 WHERE id < 0")

    measure_changed_since(bench, site, many)
    bench.report("heap when one transaction changes every row", "B",
                 peak_heap_during(site.relay, lambda: change_every_row(site)), limit=64 * MiB)
