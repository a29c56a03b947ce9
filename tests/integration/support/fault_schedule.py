"""Random faults around one primary and one relay, and the one condition that must hold.

Every replica gets exactly the primary's history, or an error that is true. The history is read
from the primary's own files before it purges them. Whether an error is true is read from the files
in the relay's folder. Nothing that the relay says of itself counts as evidence.
"""

import contextlib
import hashlib
import random
import signal
import threading
import time
from collections import namedtuple

from harness import DumpClient, SqlError, Type, wait_until
from harness.events import HEADER, MAGIC, Decoder, without_in_use_flag

from .dump_proxy import DumpProxy

FATAL = 1236
FATAL_ON_A_REPLICA = (FATAL, 13114)
BETWEEN_TRANSACTIONS = {Type.STOP, Type.ROTATE, Type.FORMAT_DESCRIPTION, Type.PREVIOUS_GTIDS,
                        Type.BINLOG_CHECKPOINT, Type.GTID_LIST, Type.HEARTBEAT, Type.HEARTBEAT_V2}
HEARTBEAT_SECONDS = 1
LARGE = 8 << 20  # more than the sockets of a half-open link take

Transaction = namedtuple("Transaction", "gtid digest")


def transactions_in(events):
    """The whole transactions among the events, each with a digest of all its bytes."""
    gtid = digest = None
    for event in events:
        if event.gtid:
            gtid, digest = event.gtid, hashlib.sha256()
        if event.type in BETWEEN_TRANSACTIONS:
            continue
        assert gtid, f"{event} is outside any transaction"
        digest.update(event.raw)
        if event.type == Type.XID or event.type == Type.QUERY and not event.body.endswith(b"BEGIN"):
            yield Transaction(gtid, digest.hexdigest())
            gtid = None


class Folder:
    """The transactions in binlog files, which may be growing or vanishing meanwhile."""

    def __init__(self, path, pattern):
        self._path, self._pattern, self._read = path, pattern, {}

    def files(self):
        """[(name, transactions)] in log order."""
        found = []
        for path in sorted(self._path.glob(self._pattern)):
            with contextlib.suppress(FileNotFoundError):
                version = (path, path.stat().st_size)
                if version not in self._read:
                    self._read[version] = list(transactions_in(_whole_events(path.read_bytes())))
                found.append((path.name, self._read[version]))
        return found

    def gtids(self):
        return {each.gtid for _, transactions in self.files() for each in transactions}


def _whole_events(contents):
    contents, decoder, offset = without_in_use_flag(contents), Decoder(), len(MAGIC)
    while offset + HEADER.size <= len(contents):
        end = offset + HEADER.unpack_from(contents, offset)[3]
        if end > len(contents):
            return
        yield decoder.decode(contents[offset:end])
        offset = end


class Oracle:
    """A replica's place is the number of transactions that it has."""

    def __init__(self, primary, relay):
        self.history, self._file_of = [], {}
        self._on_primary = Folder(primary.binlog_dir, "bin.??????")
        self._on_relay = Folder(relay.data_dir / "binlog", "*/bin.??????")

    def read_primary(self):
        for name, transactions in self._on_primary.files():
            for each in transactions:
                if each.gtid not in self._file_of:
                    self._file_of[each.gtid] = name
                    self.history.append(each)

    def position(self, place):
        return position_after(self.history[place - 1].gtid) if place else ""

    def relay_end(self):
        """The place of a replica that has all that the relay has passed."""
        held, newest = self._on_relay.gtids(), self._newest_on_relay()
        return max((place + 1 for place, each in enumerate(self.history)
                    if each.gtid in held or self._file_of[each.gtid] < newest), default=0)

    def _newest_on_relay(self):
        return max((name for name, _ in self._on_relay.files()), default="")

    def assert_exact(self, who, place, received):
        expected = self.history[place:place + len(received)]
        assert received == expected, f"{who} at {place} got other transactions than the primary's"

    def assert_true_refusal(self, who, place, error):
        """The next transaction is not in the folder, and the relay has left its file behind."""
        assert place < len(self.history), f"{who} lacks nothing, yet was refused: {error}"
        gtid = self.history[place].gtid
        assert gtid not in self._on_relay.gtids(), (
            f"{who} needs {gtid}, which the relay holds, yet was refused: {error}")
        assert self._file_of[gtid] < self._newest_on_relay(), (
            f"{who} needs {gtid}, which the relay may still get, yet was refused: {error}")

    def assert_true_hole(self, error):
        place = self.relay_end()
        assert place < len(self.history), f"the relay lacks nothing, yet says: {error}"
        gtid = self.history[place].gtid
        assert gtid not in self._on_primary.gtids(), f"the primary has {gtid}, yet: {error}"


def position_after(gtid):
    """The history has one writer and no gaps, so its last GTID tells all of it."""
    return gtid.replace(":", ":1-")


class Follower:
    """A binlog client that keeps reading, and reconnects after any failure but error 1236."""

    def __init__(self, source, flavour, oracle, place):
        self.start, self.received, self.refusal, self.failure = place, [], None, None
        self._stopping = threading.Event()
        self._thread = threading.Thread(
            target=self._run, args=(source, flavour, oracle.position(place)), daemon=True)
        self._thread.start()

    def _run(self, source, flavour, position):
        while not self._stopping.wait(0.05):
            try:
                with DumpClient(source, flavour, heartbeat=0.2, read_timeout=2) as client:
                    client.request_gtid(position, follow=True)
                    for each in transactions_in(self._events(client)):
                        self.received.append(each)
                        position = position_after(each.gtid)
            except SqlError as error:
                if error.args[0] == FATAL:
                    self.refusal = error
                    return
            except OSError:
                pass
            except AssertionError as failure:
                self.failure = failure
                return

    def _events(self, client):
        while not self._stopping.is_set() and (event := client.next_event(timeout=2)):
            yield event

    def close(self):
        self._stopping.set()
        self._thread.join()


class Schedule:
    """A round takes each of the STEPS that often, in random order. `tally` counts the outcomes."""

    STEPS = {"write": 5, "write_large": 1, "rotate": 2, "purge_primary": 3, "purge_relay": 1,
             "deliver_late": 3, "freeze_relay": 1, "half_open": 1, "half_open_in_large": 1,
             "cut": 1, "disturb_followers": 1, "toggle_replica": 2, "restart_relay": 2,
             "restart_primary": 1, "stop_link": 1, "settle": 2}

    def __init__(self, lab, seed, is_witness):
        self.lab, self.rng, self.is_witness = lab, random.Random(seed), is_witness
        self.tally = dict.fromkeys(["served", "refused", "holes"], 0)
        self.primary = lab.server()
        self.primary.create_table()
        self._enable_semi_sync()
        self.link = lab.own(DumpProxy(self.primary))
        self.relay = lab.relay(self.link, {
            "primary.tls.mode": "disabled", "primary.heartbeat": f"{HEARTBEAT_SECONDS}s",
            "primary.semi_sync": is_witness, "index.span": "1KiB"}).wait_caught_up(self.primary)
        self.oracle = Oracle(self.primary, self.relay)
        self.oracle.read_primary()

        self.downlink = lab.own(DumpProxy(self.relay))
        self.followers = [self._new_follower(0) for _ in range(2)]
        self.replica, self.replica_start = lab.replica(self.relay), 0
        self.replica.wait_caught_up(self.primary)
        self.is_replica_stopped = False

    def run(self, rounds):
        steps = [name for name, count in self.STEPS.items() for _ in range(count)]
        for _ in range(rounds):
            self.rng.shuffle(steps)
            for name in steps:
                print(name)
                getattr(self, name)()
                self.check()
        self.settle()

    # The primary

    def _enable_semi_sync(self):
        if self.is_witness:
            self.primary.enable_semi_sync(timeout_ms=200)  # so that a step can go on without acks

    def write(self):
        self.primary.write(self.rng.randint(1, 4), size=self.rng.choice([20, 20, 5000]))

    def write_large(self):
        self.primary.write(1, size=LARGE)

    def rotate(self):
        self.primary.rotate()

    def purge_primary(self):
        """A server keeps the files that a dump is reading, so this may purge less."""
        self.oracle.read_primary()
        newest = self.primary.rotate()
        time.sleep(0.05)  # a sound dump moves on meanwhile; one that is held up never would
        self.primary.sql("PURGE BINARY LOGS TO %s", newest)

    def restart_primary(self):
        if self.rng.random() < 0.5:
            self.primary.kill()
        else:
            self.link.forget_abandoned()  # a shutdown waits for its dumps
            self.primary.stop()
        self.primary.start()
        self._enable_semi_sync()

    def _go_on_meanwhile(self):
        self.write()
        for step in self.rng.choices([self.write, self.rotate, self.purge_primary], [1, 1, 3], k=2):
            step()

    # The link

    def deliver_late(self):
        """The relay's queries pass, so it learns of a purge before it gets the purged files."""
        self.link.delay_dumps()
        time.sleep(self.rng.choice([0, HEARTBEAT_SECONDS, HEARTBEAT_SECONDS]))
        self._go_on_meanwhile()
        time.sleep(self.rng.choice([0, 1.1, 1.1]))
        if self.rng.random() < 0.2:
            self.link.cut()
        self.link.deliver()

    def freeze_relay(self):
        self.relay.process.send_signal(signal.SIGSTOP)
        time.sleep(self.rng.choice([0, HEARTBEAT_SECONDS]))
        self._go_on_meanwhile()
        self.relay.process.send_signal(signal.SIGCONT)

    def half_open(self):
        if self.rng.random() < 0.5:
            self.link.forget_abandoned()
        self.link.abandon_dumps()

    def half_open_in_large(self):
        self.settle()
        self.link.abandon_dump_after(self.rng.randrange(LARGE // 8))
        self.write_large()
        self.settle()

    def cut(self):
        self.link.cut()

    # The relay and its replicas

    def stop_link(self):
        self.relay.sql("STOP REPLICA")
        self._go_on_meanwhile()
        self.relay.sql("START REPLICA")

    def restart_relay(self):
        self.rng.choice([self.relay.stop, self.relay.kill])()
        if self.rng.random() < 0.5:
            self._go_on_meanwhile()
        self.relay.start()

    def purge_relay(self):
        names = self.relay.binlog_names()
        with contextlib.suppress(SqlError):  # a replica may be reading the file
            self.relay.sql("PURGE BINARY LOGS TO %s", names[int(self.rng.random() * len(names))])

    def disturb_followers(self):
        self.rng.choice([self.downlink.cut, self.downlink.abandon_dumps])()

    def toggle_replica(self):
        self.is_replica_stopped = not self.is_replica_stopped
        self.replica.sql("STOP REPLICA" if self.is_replica_stopped else "START REPLICA")

    # Checking

    def check(self):
        self.oracle.read_primary()
        end = self.oracle.relay_end()
        for place in {0, end, int(self.rng.random() * end), max(end - self.rng.randint(1, 8), 0)}:
            self._check_request(place, end)
        for index in range(len(self.followers)):
            self._check_follower(index)
        self._check_replica()

    def settle(self):
        """Waits until everybody has everything, after any true refusal has been dealt with."""
        self.oracle.read_primary()
        wait_until(lambda: _at_once(self._is_link_level), "the relay to catch up")
        end = len(self.oracle.history)
        for index in range(len(self.followers)):
            wait_until(lambda: _at_once(self._check_follower, index) == end, "a follower")
        if self.is_replica_stopped:
            self.toggle_replica()
        wait_until(lambda: _at_once(self._check_replica) == end, "the replica")

    def _is_link_level(self):
        error = self.relay.replica_status()["Last_IO_Error"]
        assert "diverged" not in error and "lacks transactions" not in error, error
        if "has purged transactions" in error:
            self.oracle.assert_true_hole(error)
            self.tally["holes"] += 1
            mark = self.relay.log_mark()
            self.relay.sql("START REPLICA FORCE")
            self.relay.wait_for_log(" mirroring ", since=mark)
        return self.relay.binlog_position() == self.primary.binlog_position()

    def _check_request(self, place, end):
        received = []
        with DumpClient(self.relay, self.lab.flavour) as client:
            try:
                for each in transactions_in(client.request_gtid(self.oracle.position(place))):
                    received.append(each)
            except SqlError as error:
                assert error.args[0] == FATAL, error
                self._judge_refusal("a new client", place + len(received), error)
            else:
                assert place + len(received) >= end, f"a dump from {place} ended early, unrefused"
        self.oracle.assert_exact("a new client", place, received)
        self.tally["served"] += len(received)

    def _judge_refusal(self, who, place, error):
        self.oracle.assert_true_refusal(who, place, error)
        self.tally["refused"] += 1

    def _new_follower(self, place):
        return self.lab.own(Follower(self.downlink, self.lab.flavour, self.oracle, place))

    def _check_follower(self, index):
        """Returns its place. A refused one is moved here from the primary, so it may be ahead."""
        follower = self.followers[index]
        refusal, received = follower.refusal, list(follower.received)
        assert not follower.failure, follower.failure
        self.oracle.assert_exact("a follower", follower.start, received)
        if refusal:
            self._judge_refusal("a follower", follower.start + len(received), refusal)
            self.followers[index] = self._new_follower(len(self.oracle.history))
        return follower.start + len(received)

    def _check_replica(self):
        """The same for the real replica, by the GTIDs in its own binlog."""
        replica, history = self.replica, self.oracle.history
        status = replica.replica_status()
        assert not status["Last_SQL_Errno"], status["Last_SQL_Error"]
        applied = [each.gtid for _, transactions in Folder(replica.binlog_dir, "bin.??????").files()
                   for each in transactions]
        place = self.replica_start + len(applied)
        assert applied == [each.gtid for each in history[self.replica_start:place]]
        if status["Last_IO_Errno"] in FATAL_ON_A_REPLICA:
            self._judge_refusal("the replica", self._place_received(status),
                                status["Last_IO_Error"])
            self._restore_replica()
        return place

    def _place_received(self, status):
        position = status.get("Gtid_IO_Pos") or status.get("Retrieved_Gtid_Set") or "0"
        return max(int(position.replace(":", "-").split("-")[-1]), self.replica_start)

    def _restore_replica(self):
        self.replica_start = len(self.oracle.history)
        self.replica.sql("STOP REPLICA; RESET REPLICA ALL")
        self.replica.reset_binlogs()
        self.replica.set_history(self.oracle.position(self.replica_start))
        self.replica.replicate_from(self.relay)
        self.is_replica_stopped = False


def _at_once(check, *arguments):
    """Inside wait_until a failed assertion would mean "not yet"."""
    try:
        return check(*arguments)
    except AssertionError as failure:
        raise RuntimeError(failure) from failure
