"""Dumps start where the primary's do, and whatever happens to the index costs only time."""

import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import TIMEOUT, SqlError, Type, gtids_of, wait_until
from support.indexing import index_status, wait_until_ready

SMALL_SPAN = {"index.span": "4KiB"}
SOURCES = 12  # domains or uuids


class History:
    """Three files of transactions from many domains or uuids, whose numbers have holes.

    `answers` maps GTID positions from all over it to the GTIDs that the primary sends for them.
    """

    def __init__(self, lab):
        self.lab = lab
        self.primary = lab.server()
        rng = random.Random(7)
        numbers = [0] * SOURCES
        positions = ["", self.primary.write()]
        for step in range(600):
            source = rng.randrange(SOURCES if step > 250 else SOURCES // 2)
            numbers[source] += rng.choice([1, 1, 1, 1, 5])
            self._commit(source, numbers[source], size=rng.randrange(300))
            if step % 200 == 199 and step < 599:
                self.primary.rotate()
            if rng.random() < 0.05:
                positions.append(self.primary.gtid_position())
        positions.append(self.primary.gtid_position())
        positions += [self._mix(rng, *sorted(rng.sample(positions[1:], 2), key=positions.index))
                      for _ in range(15)]
        self.answers = {position: self.ask(self.primary, position) for position in positions}

    def _commit(self, source, number, size):
        if self.lab.flavour == "mariadb":
            choose = f"SET gtid_domain_id = {source + 1}, gtid_seq_no = {number}"
        else:
            choose = f"SET gtid_next = '00000000-0000-0000-0000-{source + 1:012}:{number}'"
        self.primary.sql(f"{choose}; INSERT INTO app.t (n, body) VALUES (0, REPEAT('x', {size}))")
        if self.lab.flavour == "mysql":
            self.primary.sql("SET gtid_next = AUTOMATIC")

    def _mix(self, rng, earlier, later):
        """A position that is at `earlier` for some sources and at `later` for the others."""
        def by_source(position):
            separator = "-" if self.lab.flavour == "mariadb" else ":"
            return {part.split(separator)[0]: part for part in position.split(",")}

        behind = by_source(earlier)
        parts = [behind.get(source) if rng.random() < 0.3 else part
                 for source, part in by_source(later).items()]
        return ",".join(filter(None, parts))

    def ask(self, source, position):
        with self.lab.dump(source) as client:
            return gtids_of(client.request_gtid(position))

    def assert_answers(self, relay, every=1):
        for position, expected in list(self.answers.items())[::every]:
            assert self.ask(relay, position) == expected, f"from {position}"


@pytest.fixture(scope="module")
def history(module_lab):
    return History(module_lab)


@pytest.fixture
def indexed(lab, history):
    """A relay that has mirrored and indexed the history."""
    relay = lab.relay(history.primary, SMALL_SPAN).wait_caught_up(history.primary)
    wait_until_ready(relay)
    return relay


def assert_serves_from_the_index(history, relay):
    before = wait_until_ready(relay)
    history.assert_answers(relay, every=4)
    after = index_status(relay)
    assert after["Lookups"] > before["Lookups"]
    assert after["Fallback_Scans"] == before["Fallback_Scans"]


# Answers

@pytest.mark.parametrize("span", ["4KiB", "1MiB"])
def test_start_positions_are_the_primarys_whatever_the_span(lab, history, span):
    relay = lab.relay(history.primary, {"index.span": span}).wait_caught_up(history.primary)
    history.assert_answers(relay)


@pytest.mark.only("mariadb")
def test_numbers_that_go_backwards_are_found_as_the_primary_finds_them(lab, primary):
    primary.write()
    positions = []
    for first in (99, 50, 300, 200):
        primary.sql(f"SET gtid_seq_no = {first}")
        positions += [primary.write(8, size=300) for _ in range(4)]
    relay = lab.relay(primary, SMALL_SPAN).wait_caught_up(primary)

    def answer(source, position):
        try:
            return gtids_of(lab.dump(source).request_gtid(position))
        except SqlError as error:
            return error.args[0]

    for position in positions:
        assert answer(relay, position) == answer(primary, position), position


@pytest.mark.only("mariadb")
@pytest.mark.also("11.8")
def test_a_start_with_thousands_of_domains_sends_little(lab, primary):
    domains = 3000
    primary.create_table()
    primary.sql(";".join(f"SET gtid_domain_id = {domain}; INSERT INTO app.t (n) VALUES (0)"
                         for domain in range(1, domains + 1)))
    position, end = primary.gtid_position(), primary.binlog_position()
    relay = lab.relay(primary).wait_caught_up(primary)

    events = lab.dump(relay).request_gtid(position).read_all()
    assert sum(event.size for event in events) < 100 * domains
    assert {gtid for event in events if event.type == Type.GTID_LIST
            for gtid in event.listed_gtids} == set(position.split(","))

    replica = lab.server()
    replica.create_table()
    replica.sql("RESET MASTER; SET GLOBAL gtid_slave_pos = %s", position)
    replica.replicate_from(relay)
    assert replica.value("SELECT MASTER_POS_WAIT(%s, %s, %s)", *end, TIMEOUT) >= 0
    replica.wait_caught_up(primary.write(1))
    assert replica.value("SELECT COUNT(*) FROM app.t") == 1


def test_the_newest_transactions_are_searchable_at_once(lab, primary):
    relay = lab.relay(primary, SMALL_SPAN).wait_caught_up(primary)
    before = wait_until_ready(relay)
    for _ in range(5):
        position = primary.write(40, size=200)
        primary.write(2)
        relay.wait_caught_up(primary)
        assert len(gtids_of(lab.dump(relay).request_gtid(position))) == 2
    after = index_status(relay)
    assert after["Records"] >= before["Records"] + 10
    assert after["Lookups"] >= before["Lookups"] + 5
    assert after["Fallback_Scans"] == before["Fallback_Scans"]


def test_the_status_counts_a_record_for_each_span(history, indexed):
    status = index_status(indexed)
    assert status["Log_Bytes"] == sum(map(len, indexed.stored_files().values()))
    assert status["Records"] == pytest.approx(status["Log_Bytes"] / 4096, rel=0.25)
    wait_until(lambda: index_status(indexed)["Index_Bytes"] > 0, "the index to have a size")
    assert_serves_from_the_index(history, indexed)


# A missing or wrong index

def test_the_index_catches_up_after_a_kill(lab, history):
    relay = lab.relay(history.primary, SMALL_SPAN).wait_caught_up(history.primary)
    records = index_status(relay)["Records"]
    relay.kill()
    history.assert_answers(relay.start(), every=4)
    assert wait_until_ready(relay)["Records"] == pytest.approx(records, abs=3)
    assert_serves_from_the_index(history, relay)


def delete(lab, folder):
    shutil.rmtree(folder)


def truncate(lab, folder):
    contents = (folder / "data.mdb").read_bytes()
    (folder / "data.mdb").write_bytes(contents[:8192])  # LMDB's two header pages


def scramble(lab, folder):
    contents = (folder / "data.mdb").read_bytes()
    noise = random.Random(1).randbytes(len(contents) - 8192)
    (folder / "data.mdb").write_bytes(contents[:8192] + noise)


def swap_for_another_relays(lab, folder):
    primary = lab.server()
    primary.write(300, size=100)
    other = lab.relay(primary, SMALL_SPAN).wait_caught_up(primary)
    other.stop()
    shutil.copytree(other.data_dir / "index", folder, dirs_exist_ok=True)


@pytest.mark.parametrize("damage", [delete, truncate, scramble, swap_for_another_relays])
def test_a_damaged_index_changes_no_answer_and_is_rebuilt(lab, history, indexed, damage):
    records = index_status(indexed)["Records"]
    indexed.stop()
    damage(lab, indexed.data_dir / "index")
    history.assert_answers(indexed.start(), every=4)
    assert wait_until_ready(indexed)["Records"] == pytest.approx(records, abs=3)
    assert_serves_from_the_index(history, indexed)


def test_rebuild_index_applies_a_new_span_while_serving(history, indexed):
    records = index_status(indexed)["Records"]
    indexed.configure({"index.span": "16KiB"})
    indexed.restart().sql("REBUILD INDEX")
    history.assert_answers(indexed, every=4)
    assert records / 5 < wait_until_ready(indexed)["Records"] < records / 3
    assert_serves_from_the_index(history, indexed)


# The wait functions

WAIT = {"mariadb": ("SELECT MASTER_GTID_WAIT(%s, %s)", -1),
        "mysql": ("SELECT WAIT_FOR_EXECUTED_GTID_SET(%s, %s)", 1)}


def test_the_gtid_wait_function_waits_for_the_relay(flavour, lab, primary):
    wait, timed_out = WAIT[flavour]
    link = lab.proxy(primary)
    stored = primary.write()
    relay = lab.relay(link).wait_caught_up(primary)
    link.refuse()
    coming = primary.write()
    assert relay.value(wait, stored, 30) == 0
    assert relay.value(wait, coming, 0.05) == timed_out

    with relay.connect() as session, ThreadPoolExecutor() as threads:
        waiting = threads.submit(session.value, wait, coming, 60)
        assert relay.value(wait, coming, 0.05) == timed_out  # others are answered meanwhile
        assert not waiting.done()
        link.accept()
        assert waiting.result() == 0
