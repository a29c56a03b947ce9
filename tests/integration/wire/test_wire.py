"""The relay's ports and admin socket: packets, commands, answers and `binrelay admin`."""

import json
import socket
import stat
import struct

import pytest

from harness import HOST, Session, run, wait_until
from harness.raw_client import COMPRESS, AdminSocket, RawClient
from support.errors import refusal
from support.terminal import shown_on_a_terminal

ENDLESS_WAIT = "SELECT MASTER_GTID_WAIT('7-7-7')"
pytestmark = pytest.mark.usefixtures("flavour")
once = pytest.mark.only("mariadb")


@pytest.fixture(scope="module")
def shared(module_lab):
    primary = module_lab.server()
    primary.write(3000)
    return module_lab.relay(primary).wait_caught_up(primary)


@pytest.fixture
def client(lab, shared):
    return lab.own(RawClient(shared.port)).log_in()


def commands_by_id(relay):
    return {row["Id"]: row["Command"] for row in relay.rows("SHOW PROCESSLIST")}


def start_endless_wait(relay, client):
    client.sequence = 0
    client.send(b"\x03" + ENDLESS_WAIT.encode())
    wait_until(lambda: commands_by_id(relay)[client.id] == "Query", "the wait to begin")


def test_the_greeting_is_the_flavours(shared, client):
    prefix = {"mariadb": "5.5.5-", "mysql": ""}[shared.flavour]
    assert client.version == prefix + shared.value("SELECT VERSION()")
    assert client.version.startswith(prefix + shared.installation.version)


@once
def test_small_commands(client):
    assert client.command(b"\x0e")[0] == 0
    assert client.command(b"\x02any")[0] == 0
    assert client.command(b"\x09").startswith(b"Uptime: ")
    assert client.command(b"\x1b\x01\x00")[0] == 0xfe
    client.sequence = 0
    client.send(b"\x01")
    client.assert_closed()


@once
def test_a_name_that_is_not_utf8_breaks_no_listing(shared, client):
    client.command(b"\x02caf\xe9 \xc3\xa9")
    assert "caf? é" in [row["db"] for row in shared.rows("SHOW PROCESSLIST")]


@once
def test_a_columns_name_is_utf8_even_when_it_is_cut(shared):
    text = "ü" * 200
    assert shared.rows(f"SELECT '{text}', 1 AS x'e9'") == [{text[:127] + "?": text, "?": 1}]


@once
def test_reset_forgets_variables(lab, shared):
    session = lab.own(shared.connect())
    session.sql("SET @a = 1")
    session._execute_command(0x1f, b"")
    session._read_ok_packet()
    assert session.value("SELECT @a") is None


@once
@pytest.mark.parametrize("packet, code, words", [
    (b"\x04t\0", 1047, "Field List"), (b"\x11repl\0", 1047, "Change user"),
    (b"\x17\x01", 1243, "Execute"), (b"\xfa", 1047, "0xfa"), (b"", 1047, "0x00"),
    (b"\x15\x01", 1835, "cut short"), (b"\x0c", 1094, "Unknown thread"), (b"\x1b", 1047, "option")])
def test_a_bad_command_is_named_and_the_connection_lives(client, packet, code, words):
    got, message = refusal(client.command, packet)
    assert got == code and words in message
    assert client.command(b"\x0e")[0] == 0


@once
def test_requests_may_come_in_pieces_or_together(client):
    ping, close_statement = b"\x01\0\0\0\x0e", b"\x05\0\0\0\x19\x01\0\0\0"
    client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for byte in ping:
        client.socket.send(bytes([byte]))
    client.socket.sendall((close_statement + ping) * 200)
    assert [client.receive()[0] for _ in range(201)] == [0] * 201
    assert client.command(b"\x09").startswith(b"Uptime")


@once
def test_a_request_past_the_limit_gets_its_error(client):
    code, message = refusal(client.command, b"\x03" + bytes(9 << 20))
    assert code == 1153 and "8388608" in message
    client.assert_closed()


@pytest.mark.only("mysql")
def test_a_dump_request_may_hold_100000_intervals(lab, shared):
    holes = "11111111-1111-1111-1111-111111111111:" + ":".join(map(str, range(1, 200_000, 2)))
    events = lab.dump(shared).request_gtid(holes).read_all()
    assert sum(1 for event in events if event.gtid) == 3002


def test_a_shell_that_compresses_gets_the_same_answers(shared):
    script = f"SELECT 1; SELECT '{'long' * 50_000}' AS a; SHOW BINLOG EVENTS; SELECT 2"
    plain, compressed = (run([*shared.client_command(), *options], input=script).stdout
                         for options in ([], ["--compress"]))
    assert compressed == plain and plain.endswith("2\n2\n")


@once
@pytest.mark.parametrize("frame, logged", [(b"\x03\0\0\0\x09\0\0bad", "is damaged"),
                                           (b"\x03\0\0\0\xff\xff\xff", "bigger than")])
def test_a_bad_compressed_packet_ends_its_connection(lab, shared, frame, logged):
    client = lab.own(RawClient(shared.port)).log_in(capabilities=COMPRESS)
    client.socket.sendall(frame)
    client.assert_closed()
    shared.wait_for_log("a compressed packet.*" + logged)


@once
def test_a_waiting_statement_can_be_interrupted_killed_or_left(lab, shared, client):
    start_endless_wait(shared, client)
    shared.sql(f"KILL QUERY {client.id}")
    assert refusal(client.receive)[0] == 1317

    start_endless_wait(shared, client)
    other = lab.own(RawClient(shared.port)).log_in()
    assert other.command(struct.pack("<BI", 0x0c, client.id))[0] == 0
    client.assert_closed()

    start_endless_wait(shared, other)
    other.close()
    wait_until(lambda: other.id not in commands_by_id(shared), "the session to go")


@once
def test_a_client_that_is_idle_or_does_not_read_is_closed(lab):
    relay = lab.relay(lab.port(), {"limits.idle_timeout": "1s", "limits.write_timeout": "200ms"})
    idle = lab.own(RawClient(relay.port)).log_in()
    deaf = lab.own(AdminSocket(relay))
    deaf.socket.sendall(b"SHOW HELP\n" * 1000)
    relay.wait_for_log("admin socket: limits.write_timeout has passed")
    idle.assert_closed()
    relay.wait_for_log("limits.idle_timeout has passed")


@once
def test_several_addresses_and_ipv6(lab):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
        second = "::1"
    except OSError:
        second = "127.0.0.2"
    relay = lab.relay(lab.port(), start=False)
    shown = f"[{second}]" if ":" in second else second
    relay.configure({"listen": [relay.address, f"{shown}:{relay.port}"]})
    relay.start()
    for host in (HOST, second):
        assert lab.own(Session(relay.port, host=host)).value("SELECT 1") == 1


@once
def test_a_taken_address_stops_the_start(lab, shared):
    relay = lab.relay(lab.port(), start=False)
    relay.configure({"listen": [relay.address, shared.address]})
    assert relay.start(wait=False).wait_for_exit() != 0
    assert f"`listen`: cannot listen on {shared.address}: Address already in use" in relay.log()
    assert "listening on" not in relay.log()


# The admin socket


@once
def test_plain_text_answers(shared):
    answers = AdminSocket(shared).converse(
        "SELECT 1 AS a, NULL AS b, 'x\\ty\\n' AS c;\r\n\n  \nSET @a = ''\nnonsense\nSELECT @a AS a")
    rows, ok, error, empty, rest = answers.split("\n\n")
    assert (rows, ok, empty, rest) == ("a\tb\tc\n1\tNULL\tx\\ty\\n", "OK", "a\n''", "")
    assert error.startswith("ERROR 1064: ")
    answers = AdminSocket(shared).converse("-- hello\n/* x */ ;\n;\n")
    assert answers == "OK\n\nOK\n\nERROR 1065: Query was empty\n\n"


@once
def test_json_answers(shared):
    request = json.dumps({"statement": "SELECT -1 AS a,\n'1' AS b, NULL AS c"})
    answers = AdminSocket(shared).converse(request + '\n{"statement": "DO 1"}\n{broken\n')
    *result, ok, error = map(json.loads, answers.splitlines())
    assert result == [{"columns": ["a", "b", "c"]}, [-1, "1", None], {"ok": True}]
    assert ok == {"ok": True} and error["error"]["code"] == 1835


@once
def test_a_half_closed_client_gets_late_and_long_answers(shared):
    late, listing, _ = AdminSocket(shared).converse(
        "SELECT MASTER_GTID_WAIT('7-7-7', 0.4) AS late\nSHOW BINLOG EVENTS\n").split("\n\n")
    assert late == "late\n-1"
    assert listing.count("\n") == len(shared.sql("SHOW BINLOG EVENTS")) > 15000


@once
def test_a_long_data_dir_and_a_stale_socket(lab):
    relay = lab.relay(lab.port(), {"data_dir": "/".join(["deep" * 10] * 4)})
    relay.kill()
    assert stat.S_ISSOCK(relay.admin_socket.stat().st_mode)
    assert "not running" in relay.command("admin", "SELECT 1").stderr
    assert relay.start().command("admin", "SELECT 1 AS a").stdout == "a\n1\n"
    relay.stop()
    assert not relay.admin_socket.exists()


@once
def test_binrelay_admin(shared):
    def admin(*arguments):
        result = shared.command("admin", *arguments)
        return result.returncode, result.stdout

    select = "SELECT 1.5 AS n, -- a comment\n 'é\\\\' AS t"
    assert admin(select) == (0, "n\tt\n1.5\té\\\\\n")
    assert admin("--raw", select) == (0, "1.5\té\\\n")
    assert json.loads(admin("--json", select)[1]) == [{"n": 1.5, "t": "é\\"}]
    assert json.loads(admin("--json", "SHOW WARNINGS")[1]) == []
    assert admin("SET @a = 1") == (0, "OK\n")
    assert json.loads(admin("--json", "SET @a = 1")[1]) == {"ok": True}
    assert admin() == admin("SHOW", "HELP") == (2, "")
    for wrong, named in (("-phush", "-p"), ("--raw=hush", "--raw")):
        complaint = shared.command("admin", "--json", wrong, "DO 1").stderr
        assert f"cannot use the option {named}\n" in complaint
    failed = shared.command("admin", "nonsense")
    assert (failed.returncode, failed.stdout) == (1, "") and "ERROR 1064" in failed.stderr


@once
def test_binrelay_admin_aligns_columns_on_a_terminal(shared):
    shown = shown_on_a_terminal("admin", "--config", shared.config_path,
                                "SELECT 'long value' AS a, 2 AS b", streams=["stdout"])
    assert shown.splitlines() == ["a           b", "long value  2"]


@once
def test_admin_prints_a_field_on_each_line_as_the_shell_does(shared):
    text = "SHOW VARIABLES LIKE 'report%'"
    expected = run([*shared.client_command(), "-e", text + r"\G"]).stdout
    assert "2. row" in expected
    for ending in (r"\G", " \\G;\n", r";\G"):
        assert shared.command("admin", text + ending, check=True).stdout == expected
    assert shared.command("admin", text + r"\g").stdout == shared.command("admin", text).stdout
    assert json.loads(shared.command("admin", "--json", r"SELECT '\\G' a\G").stdout) == [
        {"a": r"\G"}]
