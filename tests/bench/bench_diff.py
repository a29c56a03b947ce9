"""A diff of a sysbench table beside pt-table-checksum, at ten times the size, and under writes."""

import contextlib
import shutil
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from harness import HOST, PASSWORD, Missing, run as run_program, spawn
from support.diffing import Site

from .bench_memory import peak_heap_during
from .frame import LONG_WAIT, MiB, quantile_bound

VERSIONS = {"mysql": "8.0.33"}  # pt-table-checksum fails on later ones
# latin1 is MariaDB 10.11's own default. Debian's settings for it name utf8mb4.
CHARSETS = {"mariadb": ["latin1", "utf8mb4"], "mysql": ["utf8mb4"]}
ROW_BYTES_IN_MEMORY = 280
TIMES_LARGER = 10
WRITES_PER_SECOND = 200
LOAD_SECONDS = 15


def require_tools(percona_tool):
    for program, package in (("sysbench", "sysbench"), (percona_tool, "percona-toolkit")):
        if not shutil.which(program):
            raise Missing(f"install {package}")


def sysbench(site, rows, *arguments):
    return ["sysbench", "oltp_write_only", f"--mysql-host={HOST}", "--mysql-user=admin",
            f"--mysql-port={site.primary.port}", f"--mysql-password={PASSWORD}",
            f"--mysql-db={site.database}", f"--table-size={rows}", *arguments]


def seconds_of(action):
    began = time.monotonic()
    action()
    return time.monotonic() - began


def diff(site, rows=None, method="stream"):
    """As a user would, so that starting and polling count too."""
    result = site.relay.command("diff", "--with", f"method={method}", site.replica.address,
                                f"{site.database}.*", timeout=LONG_WAIT)
    assert result.returncode == 0, result.stdout + result.stderr
    assert rows is None or f" {rows} rows compared" in result.stdout, result.stdout


def checksum(site, rows):
    """The replica is named in a table, since the primary knows only the relay."""
    login = f"h={HOST},u=admin,p={PASSWORD},P="
    site.primary.sql("CREATE DATABASE IF NOT EXISTS percona; CREATE TABLE IF NOT EXISTS "
                     "percona.dsns (id INT PRIMARY KEY, parent_id INT, dsn TEXT); "
                     f"REPLACE INTO percona.dsns VALUES (1, NULL, '{login}{site.replica.port}')")
    result = run_program([
        "pt-table-checksum", "--no-version-check", "--no-check-binlog-format",
        "--recursion-method=dsn=D=percona,t=dsns", f"--databases={site.database}",
        f"{login}{site.primary.port}"], timeout=LONG_WAIT)
    assert f" {rows} " in result.stdout, result.stdout + result.stderr


def cost_of(site, tool):
    """The time that it takes, the CPU time of both servers, and that of the relay."""
    daemons = (site.primary, site.replica, site.relay)
    before = [daemon.cpu_seconds() for daemon in daemons]
    seconds = seconds_of(tool)
    primary, replica, relay = (daemon.cpu_seconds() - used for daemon, used in zip(daemons, before))
    return seconds, primary + replica, relay


def replication_delays(site, seconds):
    """From each of many commits on the primary until the replica has applied it."""
    flavour = site.primary.installation
    delays, end = [], time.monotonic() + seconds
    with site.primary.connect() as primary, site.replica.connect() as replica:
        while time.monotonic() < end:
            primary.sql("UPDATE percona.dsns SET parent_id = %s", len(delays))
            position = primary.value(flavour.gtid_position)
            delays.append(seconds_of(lambda: replica.sql(flavour.has_applied, position, 60)))
            time.sleep(0.005)
    cuts = statistics.quantiles(delays, n=100)
    return cuts[49], cuts[98]


@contextlib.contextmanager
def running(site, command):
    process = spawn(command, site.primary.folder / "sysbench.log")
    try:
        yield
        assert process.poll() is None, "sysbench gave up"
    finally:
        process.kill()
        process.wait()


def writes(site, rows):
    return running(site, sysbench(site, rows, f"--rate={WRITES_PER_SECOND}", "--threads=4",
                                  f"--time={LONG_WAIT}", "run"))


def measure_under_writes(bench, site, rows):
    seconds = max(LOAD_SECONDS * bench.scale, 2)
    stopping = threading.Event()

    def diff_again_and_again():
        while not stopping.is_set():
            diff(site)

    with writes(site, rows), ThreadPoolExecutor() as threads:
        calm = replication_delays(site, seconds)
        diffs = threads.submit(diff_again_and_again)
        try:
            busy = replication_delays(site, seconds)
        finally:
            stopping.set()
        diffs.result()
    for name, value, baseline in zip(("median", "p99"), busy, calm):
        bench.report(f"replica's delay during diffs, {name}", "s", value, baseline,
                     against="no diff")

    holds = site.metric("diff_hold_seconds_count")
    bench.report("holds", "", holds)
    if holds:
        bench.report("hold time, mean", "s", site.metric("diff_hold_seconds_sum") / holds)
        buckets = site.metrics("diff_hold_seconds_bucket")
        bench.report("hold time, p99 is at most", "s", quantile_bound(buckets, 0.99))


def enlarge(site, rows):
    """Each server copies its own rows, which is far quicker than replicating them."""
    def copy_rows(server):
        with server.connect(read_timeout=LONG_WAIT) as session:
            session.sql("SET sql_log_bin = 0")
            session.sql(f"USE {site.database}")
            session.sql("DROP INDEX k_1 ON sbtest1")
            for copy in range(1, TIMES_LARGER):
                session.sql(f"INSERT INTO sbtest1 SELECT id + {copy * rows}, k, c, pad "
                            f"FROM sbtest1 WHERE id <= {rows}")

    site.replica.wait_caught_up(site.primary, LONG_WAIT)
    with ThreadPoolExecutor() as threads:
        list(threads.map(copy_rows, (site.primary, site.replica)))


def compare(bench, site, rows, charset):
    """Makes the table, and gives the time of its diff."""
    site.primary.sql(f"ALTER DATABASE {site.database} CHARACTER SET {charset}")
    run_program(sysbench(site, rows, "prepare"), timeout=LONG_WAIT)
    site.replica.wait_caught_up(site.primary, LONG_WAIT)
    streamed, hashed, theirs = bench.medians(
        lambda tool: cost_of(site, tool), lambda: diff(site, rows),
        lambda: diff(site, rows, "checksum"), lambda: checksum(site, rows))
    name = f"{rows:,} rows, {charset}"
    bench.report(name, "s", streamed[0], theirs[0], against="pt", times=3)
    bench.report(f"{name}, method = checksum", "s", hashed[0], theirs[0], against="pt")
    bench.report(f"{name}, CPU of both servers", "s", streamed[1], theirs[1], against="pt")
    bench.report(f"{name}, CPU of the relay", "s", streamed[2])
    return streamed[0]


def run(bench):
    require_tools("pt-table-checksum")
    rows = bench.scaled(1_000_000, least=1000)
    pool_size = max((TIMES_LARGER + 1) * rows * ROW_BYTES_IN_MEMORY, 64 * MiB)
    log_size = "log-file-size" if bench.flavour == "mariadb" else "redo-log-capacity"
    site = Site(bench.lab, {"diff.tls.mode": "disabled"}, lambda: bench.lab.server(
        f"--innodb-buffer-pool-size={pool_size}", f"--innodb-{log_size}=512M",
        version=VERSIONS.get(bench.flavour), in_memory=False))
    for charset in CHARSETS[bench.flavour]:
        streamed = compare(bench, site.use_new_database(), rows, charset)
    measure_under_writes(bench, site, rows)

    enlarge(site, rows)
    many = TIMES_LARGER * rows
    heap = peak_heap_during(site.relay, lambda: diff(site, many))
    bench.report(f"{many:,} rows", "s", bench.medians(seconds_of, lambda: diff(site, many))[0],
                 TIMES_LARGER * streamed, against="in proportion", times=0.8)
    bench.report(f"the relay's heap at {many:,} rows", "B", heap, limit=64 * MiB)
