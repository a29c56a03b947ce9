"""Concurrent writers that keep a primary busy while a test breaks something else."""

import random
import threading

from .sql import SqlError
from .wait import wait_until

DEADLOCK = 1213


def mixed_writes(session, rng):
    """One transaction on app.t: mostly an insert, else an update, a delete or all three."""
    insert = "INSERT INTO app.t (n, body) VALUES ({}, REPEAT('x', {}))".format(
        rng.randrange(1 << 40), rng.randrange(200))
    update = f"UPDATE app.t SET n = n + 1 WHERE id = {rng.randrange(1, 100)}"
    delete = f"DELETE FROM app.t WHERE id = {rng.randrange(100, 1000)}"
    for statement in rng.choice([[insert], [insert], [insert], [update], [delete],
                                 ["BEGIN", insert, update, delete, "COMMIT"]]):
        session.sql(statement)


class Load:
    """Each writer calls `transaction(session, rng)` and pauses, until `stop` or the end of `with`.

    `commits` counts the calls that returned, and `results` holds what they returned but for None.
    An error fails `stop`, unless `may_fail` says that the test takes the server away.
    """

    def __init__(self, server, writers=2, transaction=mixed_writes, pause=0.002, may_fail=False,
                 seed=1):
        if transaction is mixed_writes:
            server.create_table()
        self.commits = 0
        self.results = []
        self._errors = []
        self._may_fail = may_fail
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._threads = [
            threading.Thread(target=self._write, daemon=True, args=(
                server.connect(), transaction, pause, random.Random(f"{seed} {number}")))
            for number in range(writers)]
        for thread in self._threads:
            thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def wait_for_commits(self, more):
        """Wait until that many further transactions have committed."""
        goal = self.commits + more
        wait_until(lambda: self.commits >= goal or self._errors, f"{more} more commits")
        assert self.commits >= goal, self._errors

    def stop(self, wait=True):
        self._stopping.set()
        if wait:
            for thread in self._threads:
                thread.join()
            assert self._may_fail or not self._errors, self._errors

    def _write(self, session, transaction, pause, rng):
        with session:
            while not self._stopping.wait(pause):
                try:
                    result = transaction(session, rng)
                except Exception as error:
                    if isinstance(error, SqlError) and error.args[0] == DEADLOCK:
                        continue
                    self._errors.append(error)
                    return
                with self._lock:
                    self.commits += 1
                    if result is not None:
                        self.results.append(result)
