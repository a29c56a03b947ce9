"""A primary whose commits only the relay acknowledges, and the one condition that must hold."""

import itertools
import threading

from harness import SqlError, binrelay, gtids_of, read_binlog, wait_until
from harness.load import mixed_writes

SETTINGS = {"primary.semi_sync": True, "index.span": "1KiB"}


def start_acknowledged_load(lab, primary, **options):
    """A Load whose `results` are positions that were acknowledged when their commit returned."""
    is_mariadb = primary.flavour == "mariadb"
    primary.create_table()
    primary.enable_semi_sync()

    def transaction(session, rng):
        mixed_writes(session, rng)
        return session.value("SELECT @@last_gtid" if is_mariadb else "SELECT @@gtid_executed")

    return lab.load(primary, transaction=transaction, **options)


def number_of(position):
    return int(position.replace(":", "-").split("-")[-1] or 0)


def holds(relay, position):
    if relay.flavour == "mariadb":
        return number_of(relay.gtid_position()) >= number_of(position)
    return bool(relay.value("SELECT GTID_SUBSET(%s, @@gtid_executed)", position))


def newest_acknowledged(load):
    recent = [position for position in load.results[-50:] if position]
    return max(recent, key=number_of, default="")


def assert_nothing_lost(primary, relay, replica=None):
    """The files equal the primary's, the index answers as a scan does, the replica agrees."""
    relay.wait_caught_up(primary)
    names = wait_until(lambda: relay.binlog_names() == list(relay.stored_files())
                       and relay.binlog_names(), "purges to finish")
    relay.assert_mirrors(primary, first=names[0])
    if replica:
        replica.assert_same_data(primary)
        applied = [gtid for name in replica.binlog_names()
                   for gtid in gtids_of(read_binlog(replica.binlog_dir / name))]
        assert len(applied) == len(set(applied))
    for name in relay.binlog_names()[-3:]:
        gtids = [event for event in read_binlog(primary.binlog_dir / name) if event.gtid]
        for event in gtids[::max(1, len(gtids) // 4)]:
            found = relay.row("LOCATE GTID %s", event.gtid)
            is_in_overlap = found["Timeline"] < int(relay.binlog_dir.name)
            assert is_in_overlap or (found["File"], found["Position"]) == (name, event.offset)
    verified = binrelay("verify", relay.data_dir)
    assert verified.returncode == 0, verified.stdout + verified.stderr


class Chores:
    """Keeps a relay busy with statements from another thread, through its deaths and restarts."""

    def __init__(self, actions):
        self.done = 0
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, args=(actions,), daemon=True)
        self._thread.start()

    def _run(self, actions):
        for endpoint, statement in itertools.cycle(actions):
            if self._stopping.wait(0.03):
                return
            try:
                with endpoint.connect(read_timeout=5) as session:
                    session.sql(statement(session) if callable(statement) else statement)
                self.done += 1
            except (SqlError, AssertionError):
                pass

    def close(self):
        self._stopping.set()
        self._thread.join()
