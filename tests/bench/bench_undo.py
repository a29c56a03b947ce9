"""The undo of one large DELETE, beside `mariadb-binlog --flashback`."""

import contextlib
import re
import subprocess
import time
from pathlib import Path

from harness import binrelay_path

from .big_log import CREATE_TABLES, BigLog
from .frame import MiB

SERVERS = ["mariadb", "11.8"]  # MySQL's tool has no --flashback
ROW_BYTES = 200


class DeletionLog(BigLog):
    """Its last transaction deletes about `size` bytes of rows."""

    def __init__(self, lineup, size):
        self._load(lineup, (size, "deletion"), lambda server: _delete_rows(server, size))
        # MariaDB 11.8 gives a large transaction a file of its own.
        self.path = max(self.path.parent.glob("bin.??????"), key=lambda path: path.stat().st_size)


def _delete_rows(server, size):
    server.sql(f"{CREATE_TABLES}; SET sql_log_bin = 0; ALTER TABLE app.bulk ENGINE = MyISAM")
    with server.connect(read_timeout=None) as session:
        for statement in ("SET sql_log_bin = 0",
                          f"INSERT INTO app.bulk SELECT seq, REPEAT('x', {ROW_BYTES - 13}) "
                          f"FROM app.seq_1_to_{size // ROW_BYTES}",
                          "SET sql_log_bin = 1", "DELETE FROM app.bulk WHERE id > 0"):
            session.sql(statement)
    return {"marks": [server.gtid_position()], "transactions": 1, "size": size}


def seconds_and_heap(command):
    began, peak = time.monotonic(), 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        while process.poll() is None:
            with contextlib.suppress(TypeError):  # it has just ended
                status = Path(f"/proc/{process.pid}/status").read_text()
                peak = max(peak, 1024 * int(re.search(r"RssAnon:\s*(\d+)", status)[1]))
            time.sleep(0.005)
        assert process.returncode == 0, process.stderr.read()
    return time.monotonic() - began, peak


def run(bench):
    log = DeletionLog(bench.lineup, bench.size)
    relay = bench.mirror(log.primary(bench.lab), {"scrub.rate": 0})
    undo = [binrelay_path(), "undo", "--config", relay.config_path, log.near_end, "--format"]
    flashback = [relay.installation.program("binlog"), "--no-defaults", "--flashback", log.path]
    *ours, theirs = bench.medians(seconds_and_heap, [*undo, "sql"], [*undo, "binlog"], flashback)
    for form, (seconds, heap) in zip(("SQL", "row events"), ours):
        bench.report(f"undo as {form}", "s", seconds, theirs[0], against="--flashback", times=5)
        bench.report(f"heap, undo as {form}", "B", heap, theirs[1], against="--flashback",
                     limit=64 * MiB)
