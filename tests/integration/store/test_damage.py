"""Damage at rest: `binrelay verify` and the background check find it, and the relay repairs it."""

import os
import re
import zlib

import pytest

from harness import SqlError, binrelay, gtids_of, read_binlog, wait_until
from support.metrics import metric
from support.terminal import shown_on_a_terminal


@pytest.fixture
def relay(lab, primary):
    """Has three finished files, and does not check them by itself."""
    for _ in range(3):
        primary.write(20, size=200)
        primary.rotate()
    primary.write(5)
    settings = {"scrub.rate": 0, "index.span": "1KiB", "metrics.listen": lab.port().address}
    return lab.relay(primary, settings).wait_caught_up(primary)


def file_of(relay, index):
    return relay.binlog_folder() / list(relay.stored_files())[index]


def flip(path, offset):
    with open(path, "r+b") as file:
        byte = os.pread(file.fileno(), 1, offset)[0]
        os.pwrite(file.fileno(), bytes([byte ^ 0x10]), offset)


def spoil_event(path, index=30):
    """Flip a bit in the body of an event, and return that event's offset."""
    event = read_binlog(path)[index]
    flip(path, event.offset + 20)
    return event.offset


def complaints(relay):
    result = binrelay("verify", relay.data_dir)
    assert result.returncode == 1, result.stdout
    return result.stderr


def start_checking(relay):
    relay.configure({"scrub.rate": "4MiB"})
    relay.sql("RELOAD")


def test_verify_passes_beside_a_relay_under_load(lab, primary, relay):
    load = lab.load(primary)
    for _ in range(3):
        primary.rotate()
        assert "no damage" in binrelay("verify", relay.data_dir, check=True).stdout
    load.stop()
    relay.wait_caught_up(primary)
    records = relay.row("SHOW INDEX STATUS")["Records"]
    relay.stop()

    transactions = sum(len(gtids_of(read_binlog(relay.binlog_folder() / name)))
                       for name in relay.stored_files())
    before = {path: path.read_bytes() for path in relay.data_dir.rglob("*")
              if path.is_file() and path.name != "lock.mdb"}
    result = binrelay("verify", relay.data_dir, check=True)
    assert f" {transactions} transactions and {records} index records" in result.stdout
    assert result.stderr == ""
    assert before == {path: path.read_bytes() for path in before}


def test_verify_names_each_damaged_file_and_the_offset(relay):
    relay.stop()
    first, second, third, newest = (file_of(relay, index) for index in range(4))
    offsets = spoil_event(first), spoil_event(newest, 8)
    cut = read_binlog(second)[-1].offset
    os.truncate(second, cut)
    flip(third, 30)
    text = complaints(relay)
    assert f"{first} is damaged at offset {offsets[0]}" in text
    assert f"{second} is cut short at offset {cut}" in text
    assert f"{third} is damaged at offset 0" in text
    assert f"{newest} is damaged at offset {offsets[1]}" in text


def test_verify_misses_neither_a_file_nor_the_state_nor_the_index(relay):
    relay.stop()
    for part, advice in ("index", "REBUILD INDEX"), ("state", "restore state/ from a backup"):
        path = relay.data_dir / part / "data.mdb"
        whole = path.read_bytes()
        path.write_bytes(whole[:8192] + bytes(byte ^ 1 for byte in whole[8192:]))
        assert advice in complaints(relay)
        if part == "index":
            path.write_bytes(whole)

    relay.start(wait=False)
    assert relay.wait_for_exit() == 1
    assert "state/data.mdb is damaged" in relay.log()
    file_of(relay, 1).unlink()
    assert f"missing between the end of {file_of(relay, 0)}" in complaints(relay)


@pytest.mark.only("mariadb")
def test_verify_explains_a_wrong_folder_and_draws_progress_on_a_terminal(relay):
    assert binrelay("verify").returncode == 2
    result = binrelay("verify", relay.folder / "nowhere")
    assert result.returncode == 1 and "nowhere/binlog: No such file" in result.stderr

    shown = shown_on_a_terminal("verify", relay.data_dir, streams=["stdout", "stderr"])
    assert re.search(r"%.*Verifying.*no damage", shown, re.S)


def test_damaged_files_are_fetched_again(lab, primary, relay):
    primary.write(3, size=1_500_000)
    primary.rotate()
    relay.wait_caught_up(primary).stop()
    first, second, third, fourth = (file_of(relay, index) for index in range(4))
    flip(first, 30)
    os.truncate(second, 1000)
    offset = spoil_event(fourth, -3)
    closed_at = fourth.stat().st_mtime
    relay.start()
    third.unlink()

    start_checking(relay)
    relay.wait_for_log(f"{fourth} is damaged at offset {offset}")
    wait_until(lambda: metric(relay, "repaired_files_total") == 4, "four repairs")
    relay.assert_mirrors(primary)
    assert fourth.stat().st_mtime == int(closed_at)
    assert relay.rows("SHOW DAMAGE") == []
    lab.replica(relay).assert_same_data(primary)
    binrelay("verify", relay.data_dir, check=True)


@pytest.mark.only("mariadb")
def test_a_file_in_which_a_replica_stumbles_is_repaired_at_once(lab, primary, relay):
    spoil_event(file_of(relay, 1))
    with pytest.raises(SqlError, match="damaged"):
        lab.dump(relay).request_gtid("").read_all()
    relay.wait_for_log("has been fetched again")
    relay.assert_mirrors(primary)


@pytest.mark.only("mariadb")
def test_damage_met_in_the_newest_file_is_repaired_once_that_is_finished(lab, primary, relay):
    path = file_of(relay, -1)
    offset = spoil_event(path, 8)
    with pytest.raises(SqlError, match=f"{path.name} is damaged at offset {offset}"):
        lab.dump(relay).request_gtid("").read_all()
    assert relay.rows("SHOW DAMAGE") == []

    primary.rotate()
    relay.wait_for_log(f"{path} has been fetched again")
    relay.assert_mirrors(primary)


@pytest.mark.only("mariadb")
def test_the_tools_refuse_a_newer_data_folder(relay):
    relay.stop()
    path = relay.data_dir / "format"
    path.write_text(path.read_text().replace("format 1", "format 99"))
    assert "has format 99" in complaints(relay)
    assert "has format 99" in relay.command("export", "--from", "", relay.folder / "out").stderr


def test_damage_that_cannot_be_repaired_stays_in_sight(lab, primary, relay):
    path = file_of(relay, 0)
    primary.purge_to(file_of(relay, 1).name)
    offset = spoil_event(path)
    spoiled = path.read_bytes()
    start_checking(relay)
    relay.wait_for_log(f"cannot repair {path}: the primary does not send it")

    damage = relay.row("SHOW DAMAGE")
    assert (damage["Timeline"], damage["File"], damage["Position"]) == (1, path.name, offset)
    assert metric(relay, f'damage_offset_bytes{{timeline="1",file="{path.name}"}}') == offset
    with pytest.raises(SqlError, match=f"damaged at offset {offset}"):
        lab.dump(relay).request_gtid("").read_all()
    assert path.read_bytes() == spoiled

    relay.sql("PURGE BINARY LOGS TO %s", file_of(relay, 1).name)
    assert metric(relay, "damaged_files") == 0


@pytest.mark.only("mariadb")
def test_another_file_of_the_same_name_never_replaces_ours(primary, relay):
    path = file_of(relay, 1)
    theirs = primary.binlog_dir / path.name
    rows = [event for event in read_binlog(theirs) if b"x" * 200 in event.raw][-1]
    altered = rows.raw[:-4].replace(b"x" * 200, b"y" * 200)
    with open(theirs, "r+b") as file:
        os.pwrite(file.fileno(), altered + zlib.crc32(altered).to_bytes(4, "little"), rows.offset)
    spoil_event(path)
    spoiled = path.read_bytes()

    start_checking(relay)
    relay.wait_for_log(f"cannot repair {path}: .* differs at offset {rows.offset}")
    assert path.read_bytes() == spoiled
