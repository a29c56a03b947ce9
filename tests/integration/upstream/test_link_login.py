"""The methods by which the relay logs in to a server, and what it refuses to do for one."""

import contextlib
import socket
import struct
import threading

import pytest

from harness import HOST, PASSWORD, debian_packages, wait_until
from harness.raw_client import NATIVE, PROTOCOL_41, SECURE_LOGIN, SHA2, SWITCH_METHOD, TLS
from harness.system import Port

pytestmark = pytest.mark.usefixtures("each_build")

# Longer than a nonce and than a hash, which some methods repeat or pad, and not all ASCII.
LONG_PASSWORD = "pässwörd " * 8 + PASSWORD
LOCAL_FILES = 1 << 7


def check_connect(lab, server, user="repl", password=PASSWORD, mode="preferred", **environment):
    settings = {"primary.user": user, "primary.password": password, "primary.tls.mode": mode}
    return lab.relay(server, settings, start=False, environment=environment).check_connect()


def create_account(server, name, identified):
    server.sql(f"DROP USER IF EXISTS {name}; CREATE USER {name} IDENTIFIED {identified}; "
               f"GRANT REPLICATION SLAVE ON *.* TO {name}")


def assert_logs_in(lab, server, user, mode, password=LONG_PASSWORD):
    """Also checks that a wrong password fails, and that none is ever seen on the wire."""
    link = lab.proxy(server)
    assert "Access denied" in check_connect(lab, link, user, password + "x", mode).stderr
    result = check_connect(lab, link, user, password, mode)
    assert result.returncode == 0, result.stderr
    assert ("no TLS" in result.stdout) == (mode == "disabled")
    assert PASSWORD.encode() not in link.sent_by_clients


@pytest.mark.only("mysql")
@pytest.mark.also("9.6")
@pytest.mark.parametrize("mode", ["disabled", "required"])
@pytest.mark.parametrize("method", [SHA2, "sha256_password"])
def test_the_methods_of_mysql(lab, primary, method, mode):
    create_account(primary, "someone", f"WITH {method} BY '{LONG_PASSWORD}'")
    for _ in ("with the server's cache cold", "and warm"):
        assert_logs_in(lab, primary, "someone", mode)
    create_account(primary, "someone", f"WITH {method} BY ''")
    relay = lab.relay(primary, {"primary.user": "someone", "primary.tls.mode": mode})
    relay.wait_for_io_error("Access denied")
    for statement in ("STOP REPLICA", "CHANGE MASTER TO MASTER_PASSWORD = ''", "START REPLICA"):
        relay.sql(statement)
    relay.wait_caught_up(primary)


def test_a_mysql_that_proposes_another_method_switches_to_the_accounts(lab):
    primary = lab.server("--default-authentication-plugin=sha256_password", flavour="mysql",
                         version="8.0.33")
    for method in (NATIVE, SHA2, "sha256_password"):
        create_account(primary, "someone", f"WITH {method} BY '{LONG_PASSWORD}'")
        assert_logs_in(lab, primary, "someone", "disabled")


@pytest.fixture(scope="module")
def with_plugins(module_lab):
    """The server's own package has the plugins. An unpacked release overrides this folder."""
    plugins = debian_packages("mariadb-server") / "usr/lib/mysql/plugin"
    server = module_lab.server(f"--plugin-dir={plugins}", "--plugin-load-add=auth_ed25519",
                               "--plugin-load-add=auth_parsec", version="11.8")
    server.write(3)
    return server


@pytest.mark.only("mariadb")
@pytest.mark.parametrize("mode", ["disabled", "required"])
@pytest.mark.parametrize("method", [NATIVE, "ed25519", "parsec"])
def test_the_methods_of_mariadb(lab, with_plugins, method, mode):
    create_account(with_plugins, "someone", f"VIA {method} USING PASSWORD('{LONG_PASSWORD}')")
    assert_logs_in(lab, with_plugins, "someone", mode)
    lab.relay(with_plugins, {"primary.user": "someone", "primary.password": LONG_PASSWORD,
                             "primary.tls.mode": mode}).assert_mirrors(with_plugins)


@pytest.mark.only("mariadb")
def test_an_account_may_list_several_methods(lab, with_plugins):
    create_account(with_plugins, "several",
                   "VIA unix_socket OR ed25519 USING PASSWORD('one') OR parsec USING "
                   f"PASSWORD('two') OR {NATIVE} USING PASSWORD('three')")
    for password in ("one", "two", "three"):
        assert_logs_in(lab, with_plugins, "several", "disabled", password)


@pytest.mark.only("mariadb")
def test_the_environment_does_not_steer_the_login(lab, with_plugins, tmp_path):
    create_account(with_plugins, "someone", f"VIA ed25519 USING PASSWORD('{PASSWORD}')")
    (tmp_path / ".my.cnf").write_text("[client]\nport=1\nplugin-dir=/nonexistent\n")
    result = check_connect(lab, with_plugins, "someone", HOME=str(tmp_path),
                           MARIADB_PLUGIN_DIR=str(tmp_path), LIBMYSQL_PLUGINS="dialog",
                           LD_DEBUG="files")
    assert result.returncode == 0
    assert "client_ed25519.so" in result.stderr and "dialog.so" not in result.stderr


def test_a_server_that_turns_the_relay_away_at_once_is_quoted(lab):
    server = lab.own(ScriptedServer(packet(0, b"\xff\x10\x04Too many connections")))
    assert "Too many connections (error 1040)" in check_connect(lab, server).stderr


class ScriptedServer:
    """Sends all of `script` to each client. `received` has what each one sent until it left."""

    def __init__(self, script):
        self._port = Port()
        self.address = self._port.address
        self.received = []
        self._listener = socket.create_server((HOST, self._port.port))
        self._thread = threading.Thread(target=self._serve, args=[script])
        self._thread.start()

    def _serve(self, script):
        with contextlib.suppress(OSError):
            while True:
                with self._listener.accept()[0] as client:
                    self.received.append(_converse(client, script))

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._listener.close()
        self._port.close()


def _converse(client, script):
    received = b""
    with contextlib.suppress(ConnectionError):
        client.sendall(script)
        while more := client.recv(65536):
            received += more
    return received


def packet(sequence, payload):
    return struct.pack("<I", len(payload) | sequence << 24) + payload


def greeting(method=NATIVE, capabilities=0):
    flags = PROTOCOL_41 | SECURE_LOGIN | SWITCH_METHOD | LOCAL_FILES | capabilities
    return packet(0, b"\x0a8.4.0\0" + struct.pack("<I8sxH3xHB10x", 1, b"n" * 8, flags & 0xffff,
                                                  flags >> 16, 21)
                  + b"n" * 12 + b"\0" + method.encode() + b"\0")


def switch(sequence, method):
    return packet(sequence, b"\xfe" + method.encode() + b"\0" + b"n" * 20 + b"\0")


OK = bytes(7)
SCRIPTS = {
    "clear text": (greeting() + switch(2, "mysql_clear_password"),
                   "'mysql_clear_password', which the relay does not use; identify the account"),
    "clear text at once": (greeting("mysql_clear_password") + switch(2, "dialog"), "'dialog'"),
    "no key": (greeting(SHA2) + packet(2, b"\x01\x04") + packet(4, b"\x01no key"), "use TLS"),
    "endless": (greeting() + b"".join(switch(2 * n, NATIVE) for n in range(1, 20)),
                "more than 8 login methods"),
    "a file": (greeting() + packet(2, OK) + packet(1, b"\xfbproxy.yaml"), "malformed"),
    "ok before TLS": (greeting(capabilities=TLS) + packet(2, OK) + packet(3, OK), "TLS handshake"),
    "no server": (b"SSH-2.0-OpenSSH_9.2\r\n", "no MariaDB or MySQL server"),
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_no_server_gets_the_password_in_clear_or_a_file(lab, name):
    script, expected = SCRIPTS[name]
    server = lab.own(ScriptedServer(script))
    result = check_connect(lab, server)
    assert result.returncode == 1 and expected in result.stderr, result.stderr
    [received] = wait_until(lambda: server.received, "the end of the connection")
    assert PASSWORD.encode() not in received
    assert not int.from_bytes(received[4:8], "little") & LOCAL_FILES


@pytest.mark.parametrize("script", [b"", greeting()[:30], greeting(capabilities=TLS), greeting()],
                         ids=["before the greeting", "inside it", "in TLS", "before the OK"])
def test_a_silent_server_meets_the_deadline_and_frees_the_worker(lab, script):
    server = lab.own(ScriptedServer(script))
    relay = lab.relay(server, {"primary.connect_timeout": "100ms", "primary.retry_min": "10ms",
                               "primary.retry_max": "10ms"})
    relay.wait_for_io_error("did not complete a login within 100 ms")
    wait_until(lambda: len(server.received) > 8, "more attempts than there are workers")
