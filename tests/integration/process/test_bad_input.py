"""Each mistake gets one clear message with its cause and remedy, and costs nothing stored."""

import os
import re

import pytest

from harness import PASSWORD, binrelay, gtids_of, wait_until
from support.errors import refusal

MARKER = "a row that is easy to find"


def assert_reported(relay, *patterns):
    """Last_IO_Error and one line of the log hold all the patterns, in any case."""
    everything = "(?is)" + "".join(f"(?=.*({pattern}))" for pattern in patterns)
    relay.wait_for_io_error(everything)
    relay.wait_for_log(everything)
    assert relay.replica_status()["Slave_IO_Running"] != "Yes"
    return everything


# The primary

def test_a_wrong_password_is_named_once_and_loses_nothing(lab, primary):
    link = lab.proxy(primary)
    primary.write(5)
    relay = lab.relay(link).wait_caught_up(primary)
    files = relay.stored_files()

    relay.configure({"primary.password": "not-the-password"})
    relay.stop()
    attempts = link.connections
    message = assert_reported(relay.start(), "access denied", "repl", "check .*password")
    wait_until(lambda: link.connections >= attempts + 4, "more attempts")
    assert sum(bool(re.search(message, line)) for line in relay.log().splitlines()) == 1
    assert "not-the-password" not in relay.log()
    assert relay.stored_files() == files

    relay.configure({"primary.password": PASSWORD})
    primary.write()
    relay.restart().assert_mirrors(primary)


def test_an_unreachable_primary_is_named_and_awaited(lab, primary):
    link = lab.proxy(primary)
    link.refuse()
    relay = lab.relay(link)
    assert_reported(relay, link.address, "refused|can't connect", r"primary\.address")
    link.accept()
    primary.write()
    relay.assert_mirrors(primary)


def test_an_account_without_the_grant_is_told_which(lab, primary):
    primary.sql(f"CREATE USER weak IDENTIFIED BY '{PASSWORD}'")
    assert_reported(lab.relay(primary, {"primary.user": "weak"}), "GRANT", "REPLICATION|MONITOR")


def test_a_primary_without_a_binlog_is_told_to_turn_it_on(flavour, lab):
    relay = lab.relay(lab.server("--skip-log-bin"))
    assert_reported(relay, "log.bin")
    assert relay.stored_files() == {}


@pytest.mark.only("mysql")
def test_a_primary_without_gtids_is_told_to_turn_them_on(flavour, lab):
    relay = lab.relay(lab.server("--gtid-mode=OFF"))
    assert_reported(relay, "gtid.mode", "ON")
    assert relay.stored_files() == {}


def test_a_primary_with_the_relays_server_id_is_refused(lab, primary):
    assert_reported(lab.relay(primary, {"server_id": primary.server_id}), "server.id")


# The data folder

def test_a_data_folder_in_use_is_left_alone(lab, primary, relay):
    second = lab.relay(primary, {"data_dir": relay.data_dir}, start=False)
    result = binrelay("--config", second.config_path)
    assert result.returncode != 0
    assert re.search(f"(?=.*{relay.data_dir})(?=.*(another|in use))", result.stderr), result.stderr

    primary.write()
    relay.assert_mirrors(primary)
    assert relay.admin_socket.is_socket()


def test_an_unwritable_data_folder_is_named(lab):
    # Root may write anywhere until it gives that right up.
    wrapper = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    relay = lab.relay(lab.port(), start=False, wrapper=wrapper)
    relay.data_dir.mkdir(mode=0o500)
    assert relay.start(wait=False).wait_for_exit() != 0
    assert re.search(f"{relay.data_dir}.*Permission denied", relay.log()), relay.log()


def test_a_file_in_place_of_the_data_folder_is_named_and_kept(lab):
    relay = lab.relay(lab.port(), start=False)
    relay.data_dir.write_text("something else")
    assert relay.start(wait=False).wait_for_exit() != 0
    assert str(relay.data_dir) in relay.log()
    assert relay.data_dir.read_text() == "something else"


# Positions

def purge_all_but_the_last_transaction(primary):
    """Returns a position whose successor is gone."""
    early = primary.write()
    primary.write(3)
    primary.purge_to(primary.rotate())
    primary.write()
    return early


def test_a_purged_start_position_is_named(lab, primary):
    early = purge_all_but_the_last_transaction(primary)
    relay = lab.relay(primary, {"primary.start_from": early})
    assert_reported(relay, "purged", "start_from")
    assert relay.stored_files() == {}


def test_a_malformed_start_position_is_refused_with_its_line(lab):
    relay = lab.relay(lab.port(), {"primary.start_from": "0-1-banana"}, start=False)
    lines = relay.config_path.read_text().splitlines()
    line = next(number for number, text in enumerate(lines, 1) if "banana" in text)
    result = binrelay("--config", relay.config_path)
    assert result.returncode == 2
    assert re.search(f"proxy.yaml:{line}: .*start_from", result.stderr), result.stderr


def test_files_purged_during_an_outage_are_not_skipped(lab, primary, relay):
    primary.write()
    relay.wait_caught_up(primary).stop()
    files = relay.stored_files()
    purge_all_but_the_last_transaction(primary)
    assert_reported(relay.start(), "purged")
    assert relay.stored_files() == files


def test_a_replica_at_a_purged_position_is_stopped_and_told_why(lab, primary):
    early = purge_all_but_the_last_transaction(primary)
    relay = lab.relay(primary).wait_caught_up(primary)

    code, message = refusal(lab.dump(relay).request_gtid(early).read_all)
    assert code == 1236 and re.search("purged|no longer", message), message
    code, message = refusal(lab.dump(relay).request_file("bin.000001").read_all)
    assert code == 1236 and "bin.000001" in message, message

    status = lab.replica(relay).wait_for_io_error()
    assert "1236" in status["Last_IO_Error"]


def test_a_malformed_position_ends_only_that_dump(flavour, lab, primary, relay):
    position = primary.write()
    relay.wait_caught_up(primary)
    malformed = {"mariadb": ["banana", "0-1", "0-1-2,0-1-3", "0-1-99999999999999999999999"],
                 "mysql": [b"\x01", b"\xff" * 6 + bytes(2), b"\x01" + bytes(20)]}
    for gtids in malformed[flavour]:
        code, message = refusal(lab.dump(relay).request_gtid(gtids).read_all)
        assert "gtid" in message.lower(), message
        if flavour == "mariadb":
            assert code == refusal(lab.dump(primary).request_gtid(gtids).read_all)[0], message

    inside_an_event = primary.binlog_position()[1] - 3
    for place in [("bin.000001", 2), ("bin.000001", inside_an_event), ("../../state", 4)]:
        assert refusal(lab.dump(relay).request_file(*place).read_all)[0] == 1236, place

    primary.write()
    relay.wait_caught_up(primary)
    assert len(gtids_of(lab.dump(relay).request_gtid(position))) == 1


# Checksums

@pytest.mark.parametrize("padding", [0, 3_000_000], ids=["small event", "large event"])
def test_an_event_damaged_on_the_way_is_fetched_again(lab, primary, padding):
    link = lab.proxy(primary)
    position = primary.write()
    relay = lab.relay(link, {"primary.tls.mode": "disabled"}).wait_caught_up(primary)
    client = lab.dump(relay).request_gtid(position, follow=True)  # it verifies each checksum

    link.corrupt(MARKER.encode())
    primary.sql("INSERT INTO app.t (n, body) VALUES (0, CONCAT(REPEAT('x', %s), UNHEX(%s)))",
                padding, MARKER.encode().hex())
    relay.wait_for_log("(?=.*checksum)(?=.*bin.000001)")
    client.read_until(lambda event: MARKER.encode() in event.body)
    relay.assert_mirrors(primary)


def test_an_event_damaged_on_the_primarys_disk_is_never_stored(lab, primary):
    primary.write(3)
    sound = gtids_of(lab.dump(primary).request_file())
    name, end = primary.binlog_position()
    primary.sql("INSERT INTO app.t (n, body) VALUES (0, %s)", MARKER)
    primary.write()
    with open(primary.binlog_dir / name, "r+b") as file:
        file.seek(file.read().rindex(MARKER.encode()))
        file.write(b"A")

    relay = lab.relay(primary)
    relay.wait_for_io_error(f"(?=.*checksum)(?=.*{name})")
    assert relay.binlog_position() == (name, end)
    assert gtids_of(lab.dump(relay).request_gtid("")) == sound
    relay.stop()
    assert len(relay.stored_files()[name]) == end
