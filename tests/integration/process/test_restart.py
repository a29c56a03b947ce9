"""RESTART and SIGUSR2: the same process runs the installed program, and keeps its sockets."""

import os
import shutil
import signal
import socket
import threading
from pathlib import Path

import pytest

from harness import HOST, PASSWORD, ROOT, TIMEOUT, SqlError, run, wait_until
from harness.relay import binrelay_path
from support.failover_steps import WITNESS, semi_sync_status, wait_for_witnesses
from support.metrics import metrics_page
from support.witnessed import assert_nothing_lost

once = pytest.mark.only("mariadb")


def install(link, target):
    """Turns the symbolic link at once, as a deployment does."""
    link.with_suffix(".new").symlink_to(target)
    link.with_suffix(".new").rename(link)


def install_script(relay, body):
    script = relay.folder / "script"
    script.write_text(f"#!/bin/sh\n{body}\n")
    script.chmod(0o755)
    install(relay.program, script)


@pytest.fixture
def unstarted(flavour, lab):
    """It will run through the symbolic link `program`, and has no primary."""
    relay = lab.relay(lab.port(), start=False)
    relay.program = relay.folder / "binrelay"
    install(relay.program, binrelay_path())
    relay.wrapper = ["sh", "-c", f'exec {relay.program} "$@"']
    return relay


def running_program(relay):
    return os.readlink(f"/proc/{relay.pid}/exe")


def descriptors(relay):
    def target(link):
        try:
            return os.readlink(link)
        except FileNotFoundError:
            return ""
    return [target(link) for link in Path(f"/proc/{relay.pid}/fd").iterdir()]


def listening_sockets(relay):
    """The kernel's names for them, which no new socket would have."""
    tcp = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    unix = [line.split() for line in Path("/proc/net/unix").read_text().splitlines()]
    names = {f"socket:[{row[9]}]" for row in tcp if row[3] == "0A"} | {
        f"socket:[{row[6]}]" for row in unix if row[3] == "00010000"}
    return sorted(name for name in descriptors(relay) if name in names)


def refusal(relay):
    """The cause; the relay must go on as it was, on the same connection."""
    sockets, session = listening_sockets(relay), relay.value("SELECT CONNECTION_ID()")
    with pytest.raises(SqlError, match="cannot restart, so nothing has changed") as refused:
        relay.sql("RESTART")
    assert relay.value("SELECT CONNECTION_ID()") == session
    assert listening_sockets(relay) == sockets
    return refused.value.args[1]


@pytest.mark.also("11.8")
def test_neither_the_primary_nor_a_default_replica_notices(lab, primary):
    primary.create_table()
    relay = lab.relay(primary, WITNESS).wait_caught_up(primary)
    replica = lab.replica(relay, connect_retry=3600)
    # Such a primary would commit without acknowledgement as soon as it had no witness.
    primary.enable_semi_sync()
    name = primary.row("SHOW VARIABLES LIKE 'rpl_semi_sync_%_wait_no_%'")["Variable_name"]
    primary.sql(f"SET GLOBAL {name} = OFF")
    wait_for_witnesses(primary)
    primary.write(1)
    unacknowledged = semi_sync_status(primary, "no_tx")
    with lab.load(primary) as load:
        for _ in range(3):
            replica.wait_caught_up(primary)
            relay.restart_in_place()
            load.wait_for_commits(20)
    assert semi_sync_status(primary, "no_tx") == unacknowledged
    assert_nothing_lost(primary, relay, replica)
    wait_until(lambda: len(primary.client_connections(dumps_only=True)) == 1 or
               not primary.write(1), "the old dumps to end")
    assert len(primary.rows("SHOW REPLICAS" if primary.flavour == "mysql"
                            else "SHOW SLAVE HOSTS")) == 1


@once
def test_semi_sync_that_a_statement_has_turned_on_stays_on(lab, primary):
    relay = lab.relay(primary)
    relay.sql("SET GLOBAL rpl_semi_sync_slave_enabled = ON")
    relay.restart_in_place().wait_for_log("as a semi-sync witness")


@once
def test_the_installed_program_runs_and_no_connection_is_refused(lab, unstarted):
    metrics = lab.port()
    unstarted.configure({"metrics.listen": metrics.address})
    relay = unstarted.start()
    sockets, uuid = listening_sockets(relay), relay.value("SELECT @@server_uuid")
    assert len(sockets) == 3
    stopping, failures = threading.Event(), []

    def connect_again_and_again():
        while not stopping.wait(0.005):
            try:
                for port in (relay.port, metrics.port):
                    socket.create_connection((HOST, port), TIMEOUT).close()
                with socket.socket(socket.AF_UNIX) as local:
                    local.connect(str(relay.admin_socket))
            except OSError as error:
                failures.append(error)

    prober = threading.Thread(target=connect_again_and_again)
    prober.start()
    try:
        newer = shutil.copy(binrelay_path(), relay.folder / "newer")
        install(relay.program, newer)
        assert running_program(relay.restart_in_place()) == str(newer)

        # A package replaces the file itself.
        shutil.copy(binrelay_path(), relay.folder / "unpacked").rename(newer)
        assert running_program(relay).endswith("(deleted)")
        relay.restart_in_place(lambda: relay.process.send_signal(signal.SIGUSR2))
        assert running_program(relay) == str(newer)
    finally:
        stopping.set()
        prober.join()
    assert not failures
    assert listening_sockets(relay) == sockets and relay.value("SELECT @@server_uuid") == uuid
    assert "binrelay_" in metrics_page(relay)
    assert "locked by another" in run([binrelay_path(), "--config", relay.config_path],
                                      check=False).stderr
    relay.stop()
    assert not relay.admin_socket.exists()


@once
def test_restarts_leave_no_descriptor_and_no_child(lab, primary):
    primary.write(1)
    relay = lab.relay(primary, WITNESS)
    relay.wait_for_log("as a semi-sync witness")
    count = len(descriptors(relay))
    for _ in range(6):
        relay.restart_in_place(lambda: relay.command("admin", "RESTART", check=True))
        relay.wait_for_log("as a semi-sync witness")
    # The watch's connection may or may not have been there at the first count.
    wait_until(lambda: len(descriptors(relay)) <= count + 2, "descriptors to close")
    assert not any(path.read_text() for path in Path(f"/proc/{relay.pid}/task").glob("*/children"))


@once
def test_a_restart_applies_what_a_reload_cannot(lab, unstarted):
    old, new = lab.port(), lab.port()
    unstarted.configure({"metrics.listen": old.address})
    relay = unstarted.start()
    relay.admin_socket.unlink()
    relay.configure({"server_id": 99, "metrics.listen": None,
                     "listen": [relay.address, new.address]})
    relay.restart_in_place()
    assert relay.command("admin", "--raw", "SELECT @@server_id", check=True).stdout == "99\n"
    socket.create_connection((HOST, new.port), TIMEOUT).close()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((HOST, old.port), TIMEOUT)


@once
def test_a_configuration_that_cannot_start_is_refused(lab, unstarted):
    relay = unstarted.start()
    good, port = relay.config_path.read_text(), lab.port()
    taken = lab.own(socket.create_server((HOST, 0)))
    for more, cause in [
        ("retention: {max_aeg: 1d}", "proxy.yaml:"),
        ("tls: {cert: proxy.yaml, key: proxy.yaml}", "cannot read a PEM certificate"),
        (f"metrics: {{listen: '{HOST}:{taken.getsockname()[1]}'}}", "Address already in use"),
        (f"metrics: {{listen: '{relay.address}'}}", "give it a port of its own"),
    ]:
        relay.config_path.write_text(f"{good}{more}\n")
        assert cause in refusal(relay)
    relay.config_path.write_text(good.replace(str(relay.data_dir), str(relay.folder)))
    assert "to change data_dir" in refusal(relay)

    mark = relay.log_mark()
    relay.process.send_signal(signal.SIGUSR2)
    relay.wait_for_log("error cannot restart.*to change data_dir", mark)
    relay.configure({"metrics.listen": port.address})
    with pytest.raises(SqlError, match="^.1227"):
        relay.sql("RESTART", user="repl")
    relay.restart_in_place()


@once
def test_a_data_folder_that_cannot_be_opened_is_refused(lab, primary):
    for _ in range(2):
        primary.write(1)
        primary.rotate()
    # The background check would miss the files that are moved away below, and fetch them again.
    relay = lab.relay(primary, {"scrub.rate": 0}).wait_caught_up(primary)
    path = relay.data_dir / "format"
    text = path.read_text()
    path.write_text(text.replace("format ", "format 99"))
    assert "run the newer release" in refusal(relay)
    path.write_text(text)

    relay.binlog_dir.rename(relay.folder / "away")
    try:
        assert str(relay.data_dir / "binlog") in refusal(relay)
    finally:
        (relay.folder / "away").rename(relay.binlog_folder(1))
    relay.restart_in_place().assert_mirrors(primary)


@once
def test_a_program_that_cannot_take_over_is_refused(unstarted):
    relay = unstarted.start()
    install(relay.program, relay.folder / "missing")
    assert "No such file" in refusal(relay)
    for body, cause in [
        ("exit 0", "it says: nothing"),
        ("echo 'no libssl.so.9' >&2; exit 127", "it says: no libssl.so.9"),
        ("kill -KILL $$", "died of signal 9"),
        ("head -c 1000000 /dev/zero | tr '\\0' x; exit 1", "it says: xxx"),
        (f'touch -d tomorrow "$2"; exec {binrelay_path()} "$@"', "has changed during the check"),
    ]:
        install_script(relay, body)
        assert cause in refusal(relay)


@once
def test_a_check_that_hangs_delays_neither_statements_nor_a_stop(unstarted):
    relay = unstarted.start()
    install_script(relay, f"echo $$ > {relay.folder}/pid; exec sleep 600")
    with relay.connect() as waiting:
        waiting._execute_command(3, "RESTART")
        pid = wait_until(lambda: (relay.folder / "pid").exists() and
                         (relay.folder / "pid").read_text().strip(), "the check to begin")
        assert "another restart is under way" in refusal(relay)
        relay.stop()
        with pytest.raises(SqlError, match="the relay is stopping"):
            waiting._read_query_result()
    assert not Path(f"/proc/{pid}").exists()


@once
def test_a_stop_in_the_midst_of_a_restart_is_obeyed(unstarted):
    for moment in ("restarting", "starts with"):
        relay = unstarted.start()
        mark = relay.log_mark()
        relay.process.send_signal(signal.SIGUSR2)
        relay.wait_for_log(moment, mark)
        relay.stop()


@once
def test_systemd_hears_of_a_reload(unstarted):
    name = str(unstarted.folder / "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(name)
        systemd.settimeout(TIMEOUT)
        unstarted.environment["NOTIFY_SOCKET"] = name
        unstarted.start().restart_in_place().stop()
        assert [systemd.recv(100) for _ in range(4)] == [
            b"READY=1", b"RELOADING=1", b"READY=1", b"STOPPING=1"]


@once
def test_the_packages_upgrade_restarts_each_relay_that_can(flavour, lab, tmp_path):
    """The script runs with its paths moved into a folder, and without the system's tools."""
    willing, refusing, stopped = relays = [lab.relay(lab.port()) for _ in range(3)]
    stopped.stop()
    for relay in relays:
        (tmp_path / f"{relay.server_id}.yaml").write_text(relay.config_path.read_text())
    refusing.configure({"no_such_key": 1})
    install(tmp_path / "binrelay", binrelay_path())
    for tool in ("getent", "systemctl"):
        install(tmp_path / tool, shutil.which("true"))
    script = (ROOT / "packaging/debian/postinst").read_text()
    for path in ("/etc/binrelay", "/usr/sbin"):
        script = script.replace(path, str(tmp_path))

    def configure(*old_version):
        return run(["sh", "-c", script, "postinst", "configure", *old_version],
                   env={**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"})

    policy = tmp_path / "policy-rc.d"
    assert configure().stdout == ""
    policy.write_text("#!/bin/sh\nexit 101\n")
    policy.chmod(0o755)
    assert configure("0.1.0").stdout == ""
    assert "RESTART" not in willing.log()

    policy.unlink()
    mark = willing.log_mark()
    upgrade = configure("0.1.0")
    willing.wait_for_log("listening on", mark)
    assert f"{willing.server_id}.yaml restarts" in upgrade.stdout
    assert f"no relay answers for {tmp_path}/{stopped.server_id}.yaml" in upgrade.stdout
    assert "no_such_key" in upgrade.stderr and PASSWORD not in upgrade.stderr
    assert f"{refusing.server_id}.yaml still runs the old program" in upgrade.stderr
