"""Searches of the log, beside the server's own tool with -v, and what the table summary costs."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

from harness import wait_until
from support.metrics import metric

from .frame import GB, LONG_WAIT, MiB, cpu_seconds_during, discard, seconds_of
from .long_log import FILES, LongLog
from .writers import commits_per_second

QUIET = {"scrub.rate": 0}
COMMITS = 4000


def wait_for_summaries(relay):
    wait_until(lambda: relay.row("SHOW INDEX STATUS")["Unsummarised_Bytes"] < 2 * MiB,
               "the table summaries", LONG_WAIT)


def measure_full_decode(bench, log, relay):
    theirs = seconds_of(subprocess.run, [relay.installation.program("binlog"), "--no-defaults",
                                         "-v", log.path], stdout=subprocess.DEVNULL, check=True)
    assert relay.rows("SHOW WRITES")[0]["Inserted"] == log.transactions
    key = f"SHOW CHANGES TABLES 'app.bulk' KEY ({log.transactions // 2}) WHERE Type = 'insert'"
    assert len(relay.sql(key)) == 1
    for name, statement in (("SHOW WRITES", "SHOW WRITES"), ("one key's history", key),
                            ("WHERE Deleted > 100", "SHOW TRANSACTIONS WHERE Deleted > 100")):
        ours, = bench.medians(lambda text: seconds_of(relay.sql, text), statement)
        bench.report(name, "s", ours, theirs, against="-v", times=20)


def measure_rebuild(bench, log, relay):
    def cpu_per_gb(_):
        relay.stop()
        shutil.rmtree(relay.data_dir / "index/tables")
        seconds, _ = cpu_seconds_during(relay.start(), lambda: wait_for_summaries(relay))
        return seconds / (log.size / GB)

    bench.report("CPU per GB to build a lost summary", "s", *bench.medians(cpu_per_gb, None))


def measure_commits_during_search(bench, primary, relay):
    def search_until(is_done):
        with relay.connect() as session:
            while not is_done():
                session.sql("SHOW WRITES")

    def commit_rate(is_searching):
        with ThreadPoolExecutor() as threads:
            commits = threads.submit(commits_per_second, primary, COMMITS, 1)
            if is_searching:
                search_until(commits.done)
            return commits.result()

    primary.enable_semi_sync()
    relay.configure({"primary.semi_sync": True, "metrics.listen": bench.lab.port().address})
    relay.restart()
    wait_until(lambda: primary.status("Rpl_semi_sync_%_clients") == "1")
    bench.report("semi-sync commits during a search", "/s",
                 *bench.medians(commit_rate, True, False), against="no search",
                 higher_is_better=True, times=0.95)
    bench.report("CPU of the loop's longest turn", "s", metric(relay, "loop_longest_turn_seconds"),
                 limit=0.005)


def measure_rare_table(bench):
    primary = LongLog(bench).primary(bench.lab)
    primary.write(3)
    relay = bench.mirror(primary, QUIET)
    wait_for_summaries(relay)
    relay.restart()
    statement = "SHOW TRANSACTIONS TABLES 'app.t'"
    first = seconds_of(relay.sql, statement)
    assert sum(row["Inserted"] or 0 for row in relay.rows(statement)) == 3
    bench.report(f"a rare table in {FILES} files, just after a start", "s", first, limit=0.1)
    size = sum(path.stat().st_size for path in (relay.data_dir / "index/tables").iterdir())
    bench.report("the summary's share of the log", "%",
                 100 * size / relay.row("SHOW INDEX STATUS")["Log_Bytes"], limit=0.1)


def run(bench):
    log = bench.big_log()
    primary = log.primary(bench.lab)
    relay = bench.mirror(primary, QUIET)
    wait_for_summaries(relay)
    measure_rebuild(bench, log, relay)
    measure_full_decode(bench, log, relay)
    measure_commits_during_search(bench, primary, relay)
    discard(relay)
    measure_rare_table(bench)
