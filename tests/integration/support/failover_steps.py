"""The steps of docs/guides/fail-over-by-hand.md, for the tests and the benchmark."""

import itertools
import threading

from harness import HOST, SqlError, wait_until

WITNESS = {"primary.semi_sync": True}

_tokens = itertools.count(1)


def switch(relay, source, force=False):
    """Point the relay at another server."""
    relay.sql("STOP REPLICA")
    relay.sql("CHANGE MASTER TO MASTER_HOST = %s, MASTER_PORT = %s", HOST, source.port)
    relay.sql("START REPLICA FORCE" if force else "START REPLICA")


def promote(candidate, source=None):
    """Let a replica apply all of `source`, and make it a primary."""
    if source:
        candidate.wait_caught_up(source)
    candidate.sql("STOP REPLICA; RESET REPLICA ALL")
    candidate.rotate()
    candidate.sql("SET GLOBAL read_only = 0")
    return candidate


def demote(server, source):
    """Make a former primary follow `source` from where its own binlog ends."""
    if server.flavour == "mariadb":
        server.sql("STOP REPLICA; SET GLOBAL gtid_slave_pos = @@gtid_binlog_pos")
    return server.replicate_from(source)


def timelines(relay):
    return relay.rows("SHOW TIMELINES")


def wait_following(relay, primary, timeline):
    """Wait until the relay has all of `primary`, in a timeline of that number."""
    def following():
        status = relay.replica_status()
        assert len(timelines(relay)) == timeline, status["Last_IO_Error"]
        assert status["Slave_IO_Running"] == "Yes", status["Last_IO_Error"]
        return True
    wait_until(following, f"{relay} to follow {primary}")
    relay.wait_caught_up(primary)


def switch_over(relay, old, new):
    """Promote `new`, a replica of the relay, once it has all of `old`, and follow it."""
    promote(new, old)
    count = len(timelines(relay))
    switch(relay, new)
    wait_following(relay, new, count + 1)


def semi_sync_status(primary, name):
    return primary.status(primary.installation.semi_sync_variable + name)


def wait_for_witnesses(primary, count=1):
    wait_until(lambda: int(semi_sync_status(primary, "clients")) >= count, "a semi-sync client")


def insert_token(session, _rng=None):
    """Commit a row with a number that no other has, and return the number."""
    token = next(_tokens)
    session.sql("INSERT INTO app.t (n, body) VALUES (%s, 'token')", token)
    return token


def tokens_on(server):
    return [token for token, in server.sql("SELECT n FROM app.t WHERE body = 'token'")]


class WaitingCommit:
    """A commit that is in the primary's binlog, while its client may still wait for the answer."""

    def __init__(self, primary):
        self.is_acknowledged = False
        before = primary.binlog_position()
        self._thread = threading.Thread(target=self._commit, args=(primary.connect(),), daemon=True)
        self._thread.start()
        wait_until(lambda: primary.binlog_position() != before, "the commit to be logged")

    def _commit(self, session):
        with session:
            try:
                insert_token(session)
                self.is_acknowledged = True
            except SqlError:
                pass

    def wait(self):
        wait_until(lambda: self.is_acknowledged, "the commit to be acknowledged")
