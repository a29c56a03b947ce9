"""Failing calls, a full disk, no descriptors, and a damaged data folder."""

import contextlib
import os
import resource

import pytest

from harness import SqlError, binrelay, gtids_of, wait_until
from harness.disk import FaultyDisk
from support.metrics import fetch
from support.witnessed import SETTINGS, assert_nothing_lost, start_acknowledged_load


def short_scenario(lab, primary, fail_at):
    """A first start, rotations, a pin, a purge and a restart. Returns how many calls it made."""
    relay = lab.relay(primary, SETTINGS, start=False)
    disk = FaultyDisk(relay)
    disk.control.fail_at = fail_at

    def start():
        try:
            relay.start()
        except RuntimeError:  # a start may fail, but must say why, and the next one must work
            assert relay.wait_for_exit() == 1 and "Input/output error" in relay.log(), relay.log()
            relay.start()

    start()
    relay.wait_caught_up(primary)
    for statement in [f"CREATE PIN 'p' AT '{primary.gtid_position()}' FOR '1h'",
                      f"PURGE BINARY LOGS TO '{primary.binlog_names()[1]}'"]:
        try:
            relay.sql(statement)
        except SqlError as error:
            assert "Input/output error" in error.args[1]
    relay.stop()
    start()
    calls, disk.control.fail_at = disk.control.calls, 0
    assert_nothing_lost(primary, relay)
    relay.stop()
    return calls


def fail_each_call(lab, primary, step):
    for _ in range(2):
        primary.write(20)
        primary.rotate()
    primary.write(20)
    calls = short_scenario(lab, primary, fail_at=0)
    assert calls > 40
    for call in range(step // 2 + 1, calls + 1, step):
        print(f"failing call {call} of {calls}")
        short_scenario(lab, primary, fail_at=call)


@pytest.mark.only("mariadb")
def test_some_of_the_disk_calls_of_a_short_scenario_may_fail(lab, primary):
    fail_each_call(lab, primary, step=11)


@pytest.mark.torture
def test_each_of_them_may_fail(lab, primary):
    fail_each_call(lab, primary, step=1)


def test_calls_that_fail_under_semi_sync_load_lose_nothing(lab, primary):
    primary.sql("SET GLOBAL max_binlog_size = 8192")
    relay = lab.relay(primary, SETTINGS, start=False)
    disk = FaultyDisk(relay)
    relay.start().wait_caught_up(primary)
    replica = lab.replica(relay)
    load = start_acknowledged_load(lab, primary)
    for distance in range(1, 13):
        load.wait_for_commits(5)
        disk.control.fail_at = disk.control.calls + distance
        wait_until(lambda: disk.control.calls > disk.control.fail_at)
    load.stop()
    assert "cannot sync" in relay.log() and "cannot write" in relay.log()
    assert_nothing_lost(primary, relay, replica)


def test_a_full_disk_stops_acknowledgements_and_not_serving(lab, primary):
    metrics = lab.port()
    relay = lab.relay(primary, {**SETTINGS, "metrics.listen": metrics.address}, start=False)
    disk = FaultyDisk(relay)
    relay.start().wait_caught_up(primary)
    load = start_acknowledged_load(lab, primary, writers=1)
    load.wait_for_commits(10)

    disk.control.is_full = True
    relay.wait_for_io_error("No space left on device")
    held = relay.binlog_position()
    wait_until(lambda: primary.binlog_position() != held)
    served = gtids_of(lab.dump(relay).request_gtid())
    wait_until(lambda: "No space left" in fetch(metrics.address, "/readyz")[1])
    assert fetch(metrics.address, "/readyz")[0] == 503
    assert len(served) > 2 and relay.binlog_position() == held
    assert any("semi-sync" in (row["State"] or "") for row in primary.rows("SHOW PROCESSLIST"))

    disk.control.is_full = False
    load.wait_for_commits(10)
    load.stop()
    wait_until(lambda: fetch(metrics.address, "/readyz")[0] == 200)
    assert_nothing_lost(primary, relay)


@pytest.mark.only("mariadb")
def test_a_purge_works_on_a_disk_too_full_to_record_it(lab, primary):
    for _ in range(3):
        primary.write(5)
        primary.rotate()
    relay = lab.relay(primary, start=False)
    disk = FaultyDisk(relay)
    names = relay.start().wait_caught_up(primary).binlog_names()
    relay.restart()  # which has saved every file's record
    disk.control.is_full = True
    relay.sql("PURGE BINARY LOGS TO %s", names[-1])
    assert list(relay.stored_files()) == names[-1:]
    disk.control.is_full = False
    assert relay.restart().rows("SHOW DAMAGE") == []


@contextlib.contextmanager
def without_descriptors(relay):
    limits = resource.prlimit(relay.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(relay.process.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    try:
        yield
    finally:
        resource.prlimit(relay.process.pid, resource.RLIMIT_NOFILE, limits)


def test_running_out_of_descriptors_passes_by_itself(lab, primary, relay, replica):
    replica.wait_caught_up(primary.write(5))
    relay.replica_status()
    with without_descriptors(relay):
        replica.wait_caught_up(primary.write(5))
        primary.rotate()
        primary.write(5)
        relay.wait_for_io_error("Too many open files|no file descriptor left")
    assert_nothing_lost(primary, relay, replica)


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_refuses_to_start(relay, *phrases):
    before = snapshot(relay.data_dir / "binlog")
    result = binrelay("--config", relay.config_path)
    assert result.returncode == 1
    assert all(phrase in result.stderr for phrase in phrases), result.stderr
    assert snapshot(relay.data_dir / "binlog") == before


@pytest.mark.only("mariadb")
def test_a_newer_format_is_refused(primary, relay):
    relay.stop()
    identity = relay.data_dir / "format"
    text = identity.read_text()
    identity.write_text(text.replace("format 1", "format 2"))
    assert_refuses_to_start(relay, "format 2", "newer release")
    identity.write_text(text)
    relay.start().assert_mirrors(primary)


@pytest.mark.parametrize("damage", ["scrambled", "cut", "one bit"])
def test_damaged_state_is_refused_and_its_way_back_works(lab, primary, relay, damage):
    primary.write(20)
    relay.wait_caught_up(primary).stop()
    data = relay.data_dir / "state/data.mdb"
    contents = data.read_bytes()
    data.write_bytes({
        "scrambled": contents[:8192] + os.urandom(len(contents) - 8192),
        "cut": contents[:8192],
        "one bit": contents.replace(b"127.0.0.1", b"127.0.0.3"),
    }[damage])
    assert_refuses_to_start(relay, "damaged", "move it away")

    (relay.data_dir / "state").rename(relay.folder / "damaged-state")
    relay.start()
    primary.write(5)
    assert_nothing_lost(primary, relay, lab.replica(relay))
    assert [path.name for path in (relay.data_dir / "binlog").iterdir()] == ["1"]


@pytest.mark.parametrize("size", [50, 300_000])
def test_an_event_damaged_at_rest_is_not_served(lab, primary, size):
    primary.write(3)
    primary.sql(f"INSERT INTO app.t (n, body) VALUES (1, REPEAT('q', {size}))")
    damaged = primary.gtid_position()
    primary.write(3)
    primary.rotate()
    relay = lab.relay(primary, {"scrub.rate": 0}).wait_caught_up(primary)
    primary.kill()
    path = relay.binlog_dir / "bin.000001"
    path.write_bytes(path.read_bytes().replace(b"q" * 50, b"q" * 49 + b"!", 1))

    received = []
    with pytest.raises((SqlError, ConnectionError)) as refusal:
        received.extend(lab.dump(relay).request_gtid())
    assert refusal.value.args[0] != 1236, f"{damaged} may be fetched again"
    assert not any(b"q!" in event.raw for event in received)
    relay.wait_for_log("bin.000001 is damaged at offset [0-9]+")


def test_a_tail_that_was_cut_at_rest_is_fetched_again(lab, primary, relay):
    primary.write(20)
    relay.wait_caught_up(primary).stop()
    path = relay.binlog_dir / "bin.000001"
    os.truncate(path, path.stat().st_size - 700)
    relay.start()
    assert_nothing_lost(primary, relay)
