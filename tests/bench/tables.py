"""What the benchmarks of diffs share: their servers, sysbench's table, and the two tools."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

from harness import HOST, PASSWORD, run as run_program, spawn

from .frame import LONG_WAIT, MiB
from .programs import sysbench

VERSIONS = {"mysql": "8.0.33"}  # pt-table-checksum fails on later ones
LARGE_REDO_LOG = {"mariadb": "--innodb-log-file-size=512M",
                  "mysql": "--innodb-redo-log-capacity=512M"}
ROW_BYTES_IN_MEMORY = 280
TIMES_LARGER = 10
WRITES_PER_SECOND = 200


def buffer_pool(size):
    return f"--innodb-buffer-pool-size={max(size, 64 * MiB)}"


def table_server(bench, rows, *options):
    """A server that Percona's tools work with, and that holds that many rows in memory."""
    return bench.lab.server(buffer_pool(rows * ROW_BYTES_IN_MEMORY), *options,
                            version=VERSIONS.get(bench.flavour), in_memory=False)


def on_table(site, rows, *arguments, test="oltp_write_only"):
    return sysbench(test, site.primary.port, site.database, rows, *arguments)


def prepare(site, rows):
    run_program(on_table(site, rows, "prepare"), timeout=LONG_WAIT)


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


@contextlib.contextmanager
def running(site, command):
    process = spawn(command, site.primary.folder / "sysbench.log")
    try:
        yield
        assert process.poll() is None, "sysbench gave up"
    finally:
        process.kill()
        process.wait()


def diff(site, option, rows=None):
    """As a user would, so that starting and polling count too."""
    result = site.relay.command("diff", "--with", option, site.replica.address,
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
