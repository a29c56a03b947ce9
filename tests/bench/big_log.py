"""Primaries that hold a large binlog of small transactions, written once by a real server."""

import json
import os
import shutil

from harness import Lab, cached_folder, run
from harness.server import CREATE_TABLE

from .programs import oltp_write_only

TRANSACTION_BYTES = 333  # three million to a gigabyte
LARGE_TRANSACTION_BYTES = 100_000
MANY_SOURCES = 100
FIRST_FILE = "bin.000001"
MARKS = 1000
TAIL_TRANSACTIONS = 10

CREATE_TABLES = f"{CREATE_TABLE}; CREATE TABLE app.bulk (id BIGINT PRIMARY KEY, body LONGBLOB)"

# Looping inside the server saves a round trip for each commit.
CREATE_PROCEDURE = """
CREATE PROCEDURE app.fill(id BIGINT, end_id BIGINT, size INT)
WHILE id < end_id DO
    {choose_source}
    INSERT INTO app.bulk VALUES (id, REPEAT('x', size));
    SET id = id + 1;
END WHILE"""
CHOOSE_SOURCE = {
    "mariadb": "SET gtid_domain_id = id % {sources};",
    "mysql": "SET gtid_next = CONCAT('00000000-0000-0000-0000-', LPAD(id % {sources} + 1, 12, 0), "
             "':', id DIV {sources} + 1);",
}


class BigLog:
    """About `size` bytes of single-row inserts from `sources` domains or uuids, in the cache.

    Up to 1 GiB they lie in one file, `path`. `marks` holds GTID positions spread evenly over them,
    `near_end` one that ten transactions follow, and `transactions` and `size` the true totals.
    """

    after_near_end = TAIL_TRANSACTIONS

    def __init__(self, lineup, size, transaction_bytes=TRANSACTION_BYTES, sources=1):
        self._load(lineup, (size, transaction_bytes, sources),
                   lambda server: _Writer(server, sources).write(size, transaction_bytes))

    def _load(self, lineup, recipe, fill):
        with Lab(lineup.flavour, versions=lineup.versions) as lab:
            name = ["binlog", lab.flavour, lab.installation().version, *recipe]
            self.folder = cached_folder("-".join(map(str, name)),
                                        lambda folder: _write(folder, lab, recipe[0], fill))
        self.path = self.folder / "data" / FIRST_FILE
        facts = json.loads((self.folder / "facts.json").read_text())
        self.marks, self.near_end = facts["marks"], facts["marks"][-1]
        self.transactions, self.size = facts["transactions"], facts["size"]

    def primary(self, lab, *options):
        """A running Server whose history this is. It takes further writes, but has no old rows."""
        server = lab.server(*options, in_memory=False, start=False)
        for path in (self.folder / "data").iterdir():
            link_or_copy(path, server.data_dir / path.name)
        return with_tables(server.start())


class SysbenchLog(BigLog):
    """The same of sysbench's oltp_write_only, whose random digits compress as real rows do."""

    def __init__(self, lineup, size):
        self._load(lineup, (size, "sysbench"), lambda server: _fill_by_sysbench(server, size))


def _fill_by_sysbench(server, size):
    def commit(count):
        run(oltp_write_only(server, "--time=0", f"--events={count}", "run"))
        return server.gtid_position()

    server.sql("CREATE DATABASE app")
    run(oltp_write_only(server, "prepare"))
    server.reset_binlogs()
    server.sql("SET GLOBAL sync_binlog = 0")
    marks, step = [], max(size // 100_000, 100)
    while _log_size(server) < size:
        marks.append(commit(step))
    commit(TAIL_TRANSACTIONS)
    return {"marks": marks, "transactions": len(marks) * step + TAIL_TRANSACTIONS,
            "size": _log_size(server)}


def _log_size(server):
    return sum(row[1] for row in server.sql("SHOW BINARY LOGS"))


def with_tables(server):
    server.sql(f"SET sql_log_bin = 0; {CREATE_TABLES}; SET sql_log_bin = 1")
    return server


def link_or_copy(source, target):
    if source.suffix[1:].isdigit():  # no server changes a closed binlog
        try:
            return os.link(source, target)
        except OSError:
            pass
    return shutil.copy(source, target)


def _write(folder, lab, size, fill):
    """The files that it keeps include the GTID index of a server that writes one."""
    print(f"  writing {size / 1e6:.0f} MB of binlog, which is then cached", flush=True)
    server = lab.server("--server-id=1", "--innodb-flush-log-at-trx-commit=0",
                        "--innodb-buffer-pool-size=256M", in_memory=False)
    facts = fill(server)
    server.rotate()
    server.stop()
    (folder / "data").mkdir()
    for path in [*server.data_dir.glob("bin.*"), *server.data_dir.glob("auto.cnf")]:
        shutil.move(path, folder / "data")
    (folder / "facts.json").write_text(json.dumps(facts))


class _Writer:
    def __init__(self, server, sources):
        self.server = server
        self.count = 0
        server.sql(CREATE_TABLES)
        choose = CHOOSE_SOURCE[server.flavour].format(sources=sources) if sources > 1 else ""
        self._unlogged(CREATE_PROCEDURE.format(choose_source=choose))

    def write(self, size, transaction_bytes):
        before = _log_size(self.server)
        self._commit(1, 0)
        row_bytes = max(0, transaction_bytes - (_log_size(self.server) - before))
        total = max(size // transaction_bytes, self.count + TAIL_TRANSACTIONS) - TAIL_TRANSACTIONS
        marks = []
        for mark in range(1, MARKS + 1):
            self._commit(total * mark // MARKS - self.count, row_bytes)
            marks.append(self.server.gtid_position())
            if mark % 50 == 0:
                self._unlogged("TRUNCATE app.bulk")  # keeps the table within the buffer pool
        self._commit(TAIL_TRANSACTIONS, row_bytes)
        return {"marks": marks, "transactions": self.count, "size": _log_size(self.server)}

    def _commit(self, count, row_bytes):
        if count > 0:
            self.server.sql("CALL app.fill(%s, %s, %s)", self.count, self.count + count, row_bytes)
            self.count += count
            if self.server.flavour == "mysql":
                self.server.sql("SET gtid_next = AUTOMATIC")

    def _unlogged(self, statement):
        for step in ("SET sql_log_bin = 0", statement, "SET sql_log_bin = 1"):
            self.server.sql(step)
