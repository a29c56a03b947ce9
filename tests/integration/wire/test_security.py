"""Who gets in, how, and what a client can cost before and after."""

import os
import re
import resource
import ssl
import stat
import struct

import pytest

from harness import PASSWORD, ROOT, SqlError, binrelay, run, wait_until
from harness.certificates import Authority
from harness.raw_client import NATIVE, SHA2, AdminSocket, RawClient, hash_twice
from support.errors import refusal

pytestmark = pytest.mark.usefixtures("flavour", "each_build")
once = pytest.mark.only("mariadb")


def user(name, role="replica", **more):
    return {"name": name, "role": role, "password": PASSWORD, **more}


USERS = [
    user("admin", "admin"), user("repl"), user("monitor", "monitor"),
    {"name": "native", "native_hash": "*" + hash_twice(NATIVE, PASSWORD).hex().upper()},
    {"name": "sha2", "sha2_hash": hash_twice(SHA2, PASSWORD).hex()},
    user("nearby", hosts=["127.0.0.2/31"]),
]


@pytest.fixture(scope="module")
def shared(module_lab, each_build):
    primary = module_lab.server()
    primary.write(1)
    return module_lab.relay(primary, {"users": USERS}).wait_caught_up(primary)


@pytest.fixture
def connect(lab):
    return lambda relay, **options: lab.own(RawClient(relay.port, **options))


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path / "ours")


def tls_client(authority=None, identity=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if authority:
        context.load_verify_locations(authority.ca)
    else:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if identity:
        context.load_cert_chain(*identity)
    return context


def certificate_of(client):
    return client.start_tls(tls_client()).socket.getpeercert(binary_form=True)


# Logins


@pytest.mark.parametrize("asked", [NATIVE, SHA2, "sha256_password"])
@pytest.mark.parametrize("name", ["repl", "native", "sha2"])
def test_the_method_is_the_clients_if_the_user_has_its_hash(shared, connect, name, asked):
    client = connect(shared).log_in(name, method=asked)
    expected = {"native": NATIVE, "sha2": SHA2}.get(
        name, asked if asked in (NATIVE, SHA2) else client.method)
    assert client.switches == ([] if asked == client.method == expected else [expected])
    assert refusal(connect(shared).log_in, name, "wrong", asked)[0] == 1045


@pytest.mark.parametrize("name", ["repl", "native", "sha2"])
def test_real_clients_log_in_with_either_hash(lab, shared, name):
    assert lab.own(shared.connect(name)).value("SELECT 1") == 1
    assert run([*shared.client_command(user=name), "-Ne", "SELECT 1"]).stdout == "1\n"


def documented_code(language):
    page = (ROOT / "docs/security.md").read_text()
    return re.search(rf"(?s)```{language}\n(.*?)```", page)[1]


@pytest.mark.also("11.8", "8.0", "9.6")
def test_the_manual_computes_the_right_hashes(primary):
    native, sha2 = (hash_twice(method, "secret").hex() for method in (NATIVE, SHA2))
    printed = run(["sh", "-c", documented_code("sh")], env={**os.environ, "PASSWORD": "secret"})
    assert printed.stdout.split() == [native, sha2]
    anywhere, on_mariadb = documented_code("sql").splitlines()
    assert primary.value(anywhere.partition(";")[0]) == sha2
    if primary.flavour == "mariadb":
        assert primary.value(on_mariadb.partition(";")[0]) == "*" + native.upper()


@once
def test_all_denials_look_alike(shared, connect):
    for name, password in [("repl", "wrong"), ("nobody", PASSWORD), ("nearby", PASSWORD),
                           ("REPL", PASSWORD), ("", PASSWORD)]:
        assert refusal(connect(shared).log_in, name, password) == (
            1045, f"Access denied for user '{name}'@'127.0.0.1' (using password: YES)")
    assert refusal(shared.connect, "repl", "")[0] == 1045
    connect(shared, source="127.0.0.3").log_in("nearby")
    shared.wait_for_log("127.0.0.1 is not among the hosts of user 'nearby'")


@once
def test_unknown_users_are_switched_as_known_ones_are(shared):
    def switches(name):
        client = RawClient(shared.port)
        assert refusal(client.log_in, name)[0] == 1045
        client.close()
        return tuple(client.switches)

    first, again = ([switches(f"nobody{number}") for number in range(120)] for _ in range(2))
    assert first == again and set(first) == {(), (SHA2,)}


@once
def test_a_name_cannot_forge_a_log_line(shared, connect):
    refusal(connect(shared).log_in, "x\nforged")
    assert "Access denied" in shared.wait_for_log("forged")


@once
def test_roles(shared, connect):
    admin, replica, monitor = (connect(shared).log_in(entry["name"]) for entry in USERS[:3])
    for command in (b"\x12" + bytes(10), b"\x1e" + bytes(22), b"\x15" + bytes(17)):
        code, message = refusal(monitor.command, command)
        assert code == 1227 and "role replica" in message
    assert refusal(replica.command, b"\x03SHUTDOWN")[0] == 1227
    for victim in (admin, monitor, connect(shared)):
        assert refusal(replica.command, struct.pack("<BI", 0x0c, victim.id))[0] == 1095
    connect(shared).log_in("repl").command(struct.pack("<BI", 0x0c, replica.id))
    replica.assert_closed()


def test_a_file_name_is_only_a_name(lab, shared):
    for name in ("../../../proxy.yaml", str(shared.config_path)):
        assert refusal(lab.dump(shared).request_file(name).read_all)[0] == 1236
        refusal(shared.sql, "SHOW BINLOG EVENTS IN %s", name)


@once
def test_the_data_folder_is_private(shared):
    for path in (shared.data_dir, shared.admin_socket, shared.data_dir / "state/self-signed.pem"):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path


@once
def test_a_reload_ends_only_the_access_that_it_takes_away(lab, primary, connect):
    names = ["kept", "removed", "moved", "demoted"]
    relay = lab.relay(primary, {"users": [USERS[0], *map(user, names)]}).wait_caught_up(primary)
    kept, *others = (lab.dump(relay, user=name).request_gtid(follow=True) for name in names)
    wait_until(lambda: len(relay.sql("SHOW STREAMS")) == 4, "the dumps")
    idle = connect(relay).log_in("demoted")

    relay.configure({"users": [USERS[0], user("kept", password="new"), user("demoted", "monitor"),
                               user("moved", hosts=["127.0.0.9"])]})
    relay.sql("RELOAD")
    for dump in others:
        with pytest.raises(ConnectionError):
            dump.read_all()
    assert refusal(idle.command, b"\x12" + bytes(10))[0] == 1227
    primary.write(1)
    kept.read_until(lambda event: event.gtid)
    assert refusal(connect(relay).log_in, "kept")[0] == 1045
    connect(relay).log_in("kept", "new")


# TLS


@once
def test_the_self_signed_certificate_is_made_once(lab, connect):
    relay = lab.relay(lab.port())
    first = certificate_of(connect(relay))
    assert certificate_of(connect(relay.restart())) == first
    assert connect(relay).start_tls(tls_client()).log_in().socket.cipher()[0] == (
        "TLS_AES_128_GCM_SHA256")
    older = tls_client()
    older.maximum_version = ssl.TLSVersion.TLSv1_2
    assert "AES128-GCM" in connect(relay).start_tls(older).log_in().socket.cipher()[0]


def test_a_replica_streams_where_tls_and_a_certificate_are_required(lab, primary, connect,
                                                                    authority, tmp_path):
    (cert, key), client = authority.issue("relay"), authority.issue("client")
    relay = lab.relay(primary, {"tls": {"required": True, "cert": cert, "key": key,
                                        "ca": authority.ca}})
    assert refusal(connect(relay).log_in)[0] == 3159
    code, message = refusal(connect(relay).start_tls(tls_client(authority)).log_in)
    assert code == 1045 and "client certificate" in message
    stranger = Authority(tmp_path / "theirs").issue("client")
    with pytest.raises(OSError):
        connect(relay).start_tls(tls_client(authority, stranger)).log_in()
    relay.wait_for_log("certificate verify failed")

    primary.write(50, size=100_000)
    wait_until(lambda: primary.binlog_position()[0] in relay.stored_files(), "the first contact")
    replica = lab.server(in_memory=False)  # not a pooled one: no reset makes MariaDB forget these
    replica.replicate_from(relay, host=relay.host, ssl=1, ssl_verify_server_cert=1,
                           ssl_ca=str(authority.ca), ssl_cert=str(client[0]),
                           ssl_key=str(client[1]))
    replica.assert_same_data(primary)


@once
def test_a_reload_changes_the_certificate_or_nothing(lab, connect, authority):
    relay = lab.relay(lab.port())
    before = connect(relay).start_tls(tls_client()).log_in()
    cert, key = authority.issue("relay")

    relay.configure({"tls.cert": cert, "tls.key": authority.issue("other")[1]})
    assert "must hold the PEM key" in refusal(relay.sql, "RELOAD")[1]
    checked = binrelay("--config", relay.config_path, "--check")
    assert checked.returncode == 2 and "must hold the PEM key" in checked.stderr
    assert certificate_of(connect(relay)) == before.socket.getpeercert(binary_form=True)

    relay.configure({"tls.key": key})
    relay.sql("RELOAD")
    connect(relay).start_tls(tls_client(authority)).log_in()
    assert before.command(b"\x0e")[0] == 0


@once
def test_plaintext_cannot_ride_in_with_the_request_for_tls(shared, connect):
    client = connect(shared).request_tls()
    with pytest.raises((OSError, AssertionError)):
        client.log_in()
    shared.wait_for_log("TLS failed")


# Limits


@once
@pytest.mark.parametrize("sent, code", [
    (b"GET / HTTP/1.1\r\n\r\n", 1156), (b"\x01\x40\x00\x01", 1153), (b"\x00\x00\x00\x01", 1043),
    (b"\x05\x00\x00\x01\x85\x04\x00\x00\x00", 1251)])
def test_nonsense_before_login_gets_an_error(shared, connect, sent, code):
    client = connect(shared)
    client.socket.sendall(sent)
    assert refusal(client.receive)[0] == code
    client.assert_closed()


@once
def test_a_login_has_a_deadline(lab, connect):
    relay = lab.relay(lab.port(), {"limits.login_timeout": "300ms"})
    for client in (connect(relay), connect(relay).request_tls()):
        client.assert_closed()
    relay.wait_for_log("limits.login_timeout has passed")


@once
def test_an_admin_gets_in_at_the_cap_past_stalled_logins(lab, connect):
    relay = lab.relay(lab.port(), {"limits.max_connections": 2, "limits.login_timeout": "1h"})
    first, _ = (connect(relay).log_in("repl") for _ in range(2))
    assert refusal(connect(relay).log_in, "repl")[0] == 1040

    slow_admin = connect(relay)
    stalled = [connect(relay, source="127.0.0.2").request_tls() for _ in range(100)]
    stalled[0].assert_closed()
    assert slow_admin.log_in().command(b"\x0e")[0] == 0
    assert connect(relay, source="127.0.0.2").log_in().command(b"\x0e")[0] == 0
    assert AdminSocket(relay).converse("SELECT 1") == "1\n1\n\n"
    assert first.command(b"\x0e")[0] == 0


@once
def test_running_out_of_descriptors_is_survived(lab, primary, connect):
    relay = lab.relay(primary).wait_caught_up(primary)
    limits = resource.prlimit(relay.pid, resource.RLIMIT_NOFILE)
    highest = max(map(int, os.listdir(f"/proc/{relay.pid}/fd")))
    resource.prlimit(relay.pid, resource.RLIMIT_NOFILE, (highest + 5, limits[1]))
    try:
        clients = []
        with pytest.raises(SqlError, match="1040.*run out of file descriptors"):
            for _ in range(highest + 5):
                clients.append(connect(relay).log_in())
        assert AdminSocket(relay).converse("SELECT 1") == "1\n1\n\n"
        for client in clients[:2]:
            client.sequence = 0
            client.send(b"\x01")
            client.assert_closed()
        assert connect(relay).log_in().command(b"\x0e")[0] == 0
    finally:
        resource.prlimit(relay.pid, resource.RLIMIT_NOFILE, limits)
