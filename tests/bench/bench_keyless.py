"""A diff of a table without a key, at one and at ten million rows, equal and with drift."""

import time
from concurrent.futures import ThreadPoolExecutor

from support.diffing import Site

from .frame import LONG_WAIT, MiB, peak_heap_during
from .tables import LARGE_REDO_LOG, TIMES_LARGER, buffer_pool

TIMES_LONGER_MAX = 12
ROW_BYTES_IN_MEMORY = 100
CHANGED_ONE_IN = 1000
# What the replica has in the column n of each row, in each case.
CASES = {"equal": "n", "0.1% changed": f"IF(n % {CHANGED_ONE_IN}, n, -n)", "all missing": None}


def create(server, database, rows, number):
    """Each server makes its own rows, which is far quicker than replicating them."""
    with server.connect(read_timeout=LONG_WAIT) as session:
        session.sql("SET sql_log_bin = 0")
        session.sql(f"USE {database}")
        session.sql("DROP TABLE IF EXISTS t")
        session.sql("CREATE TABLE t (n INT NOT NULL, noted DATETIME, message VARCHAR(60))")
        if number:
            session.sql("CREATE TEMPORARY TABLE a (i INT)")
            session.sql("INSERT INTO a VALUES " + ", ".join(f"({i})" for i in range(1000)))
            thousands = ", ".join(f"({i})" for i in range(rows // 1000))
            session.sql("CREATE TEMPORARY TABLE b (j INT)")
            session.sql(f"INSERT INTO b VALUES {thousands}")
            session.sql(f"INSERT INTO t SELECT {number}, '2026-01-01' + INTERVAL n SECOND, "
                        "CONCAT('something happened to item ', n) "
                        "FROM (SELECT 1 + i + 1000 * j AS n FROM a, b) numbers")
        session.sql("ANALYZE TABLE t")


def measure(site, rows, case):
    """The time of one diff, and the relay's greatest heap during it."""
    expected = {"equal": {}, "all missing": {"t": {"extra_source": rows}}, "0.1% changed": {
        "t": dict.fromkeys(["extra_source", "extra_target"], rows // CHANGED_ONE_IN)}}
    began = time.monotonic()
    diff = site.start_diff()

    def wait():
        while diff.status()["State"] in ("pending", "started"):
            assert time.monotonic() - began < LONG_WAIT
            time.sleep(0.01)

    heap = peak_heap_during(site.relay, wait)
    seconds = time.monotonic() - began
    assert diff.wait().findings() == expected[case], diff.log()
    site.relay.sql("DELETE DIFF ALL")
    return seconds, heap


def measure_cases(bench, site, rows):
    figures = {}
    with ThreadPoolExecutor() as threads:
        source = threads.submit(create, site.primary, site.database, rows, "n")
        for case, number in CASES.items():
            create(site.replica, site.database, rows, number)
            source.result()
            figures[case] = bench.medians(lambda name: measure(site, rows, name), case)[0]
    return figures


def run(bench):
    few = bench.scaled(1000) * 1000
    many = TIMES_LARGER * few
    site = Site(bench.lab, {"diff.tls.mode": "disabled"}, lambda: bench.lab.server(
        buffer_pool(many * ROW_BYTES_IN_MEMORY), LARGE_REDO_LOG[bench.flavour], in_memory=False))
    site.use_new_database().replica.wait_caught_up(site.primary)

    small, large = (measure_cases(bench, site, rows) for rows in (few, many))
    for case in CASES:
        (short, _), (long, heap) = small[case], large[case]
        bench.report(f"{few:,} keyless rows, {case}", "s", short)
        bench.report(f"{many:,} keyless rows, {case}", "s", long)
        bench.report(f"times as long, {case}", "", long / short, limit=TIMES_LONGER_MAX)
        bench.report(f"the relay's heap, {case}", "B", heap, limit=64 * MiB)
