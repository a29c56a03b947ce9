"""A relay whose user `cdc` is forwarded, under an account of the same name on the primary."""

import contextlib
import threading

from harness import HOST, PASSWORD, SqlError, wait_until
from harness.sql import USERS

# The primary knows the account by another password, which no client of the relay has.
PRIMARY_PASSWORD = PASSWORD + "-on-the-primary"
LOST_CONNECTION = (2006, 2013)


def create_account(server):
    server.sql(f"SET sql_log_bin = 0; CREATE USER cdc IDENTIFIED BY '{PRIMARY_PASSWORD}'; "
               "GRANT ALL ON *.* TO cdc; SET sql_log_bin = 1")
    return server


def users(**cdc):
    """The harness's usual users and `cdc`, whose keys may be overridden."""
    forward = {"user": "cdc", "password": PRIMARY_PASSWORD}
    return [*({"name": name, "password": PASSWORD, "role": role} for name, role in USERS.items()),
            {"name": "cdc", "password": PASSWORD, "forward": forward, **cdc}]


def forwarding_relay(lab, primary, settings=None, through=None):
    """Creates the account, and a relay of `primary` or of a fault proxy in front of it."""
    create_account(primary)
    settings = {"users": users(), "metrics.listen": f"{HOST}:{lab.port().port}", **(settings or {})}
    return lab.relay(through or primary, settings).wait_caught_up(primary)


def forwarded_processes(primary):
    return [row for row in primary.rows("SHOW FULL PROCESSLIST") if row["User"] == "cdc"]


def wait_until_none_forwarded(primary):
    """The deadline is far below the time that the tests' statements would run for."""
    wait_until(lambda: not forwarded_processes(primary), "the account's sessions to end", 20)


def error_of(action, *arguments):
    """The code of the SqlError that it raises, or None."""
    try:
        action(*arguments)
    except SqlError as error:
        return error.args[0]
    return None


class Background:
    """Runs one statement on a thread, and waits until the primary is seen to run it."""

    def __init__(self, session, statement, primary):
        self._code = None
        self._thread = threading.Thread(target=self._run, args=(session, statement), daemon=True)
        self._thread.start()
        wait_until(lambda: any(row["Info"] == statement for row in forwarded_processes(primary)),
                   f"the primary to run {statement}")

    def _run(self, session, statement):
        with contextlib.suppress(OSError):
            self._code = error_of(session.sql, statement)

    def error(self):
        wait_until(lambda: not self._thread.is_alive(), "the statement to end", 20)
        return self._code
