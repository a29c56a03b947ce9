"""A forwarded session gets what a session on the primary gets."""

import hashlib
import random
import ssl
import struct

import pytest
from pymysql.constants import CLIENT, SERVER_STATUS

from harness import PASSWORD, SqlError, binrelay, run, wait_until
from harness.certificates import Authority
from harness.raw_client import RawClient
from support.forwarding import (PRIMARY_PASSWORD, Background, error_of, forwarded_processes,
                                forwarding_relay, users)
from support.metrics import metric

LARGEST_PACKET = 0xffffff
QUERY, PREPARE, EXECUTE, LONG_DATA, CLOSE, RESET, FETCH = b"\x03", *(
    bytes([command]) for command in (0x16, 0x17, 0x18, 0x19, 0x1a, 0x1c))
SEVERAL_RESULTS = CLIENT.MULTI_STATEMENTS | CLIENT.MULTI_RESULTS | CLIENT.PS_MULTI_RESULTS

SCHEMA = """
    CREATE DATABASE app; CREATE TABLE app.n (id INT PRIMARY KEY, body TEXT);
    INSERT INTO app.n VALUES (1, ''), (2, NULL), (3, 'three'), (4, REPEAT('x', 300)), (5, 'Zoë');
    CREATE PROCEDURE app.two() BEGIN SELECT 1; SELECT id FROM app.n; END;
    CREATE PROCEDURE app.more(INOUT n INT) BEGIN SELECT n; SET n = n + 1; END"""
STATEMENTS = [
    "SELECT * FROM app.n", "SELECT * FROM app.n WHERE id > 9", "SELECT ''", "SELECT NULL", "DO 1",
    "SELECT 1; DO 2; SELECT 3", "SELECT 1; nonsense; SELECT 3", "CALL app.two()", "nonsense", "",
    "SELECT id, (SELECT id FROM app.n AS m WHERE m.id <= n.id) FROM app.n",  # fails after a row
    "BEGIN", "COMMIT", "SET autocommit = 0", "SET autocommit = 1", "DO 1 / 0; SHOW WARNINGS",
    "SET @a = 5", "SELECT @a, DATABASE()", "USE app", "SET NAMES latin1", "SET NAMES utf8mb4",
    "UPDATE app.n SET body = body", "LOCK TABLES app.n READ", "UNLOCK TABLES", "KILL 999999999",
    "SELECT REPEAT('y', 70000)", "SELECT 1 /* " + "long " * 300 + "*/"]


def random_requests(rng, count):
    """Commands of each kind. Statement ids are guessed, so some of them are refused."""
    for _ in range(count):
        statement = struct.pack("<I", rng.randrange(1, 6))
        yield rng.choice([
            *[QUERY + rng.choice(STATEMENTS).encode()] * 4,
            PREPARE + rng.choice(["SELECT * FROM app.n WHERE id > ?", "DO ?", "nonsense"]).encode(),
            PREPARE + rng.choice(["SELECT * FROM app.n", "DO 1", "CALL app.two()"]).encode(),
            PREPARE + rng.choice([b"CALL app.more(?)", b"SELECT ? INTO @a", b"SHOW TABLES"]),
            *[EXECUTE + statement + struct.pack("<BIBBHi", rng.randrange(2), 1, 0, 1, 3, 2)] * 2,
            FETCH + statement + struct.pack("<I", rng.randrange(1, 4)),
            rng.choice([LONG_DATA + statement + b"\0\0piece", CLOSE + statement,
                        RESET + statement]),
            rng.choice([b"\x02app", b"\x02nowhere", b"\x04n\0", b"\x0e", b"\x1b\0\0"])])


def packet(payload):
    return struct.pack("<I", len(payload)) + payload


def transcript(client, requests):
    """All that is sent in answer, up to the end of the connection."""
    client.socket.sendall(b"".join(map(packet, [*requests, b"\x01"])))
    with client.socket.makefile("rb") as answers:
        return answers.read()


@pytest.mark.parametrize("rounds", [4, pytest.param(300, marks=pytest.mark.torture)])
def test_random_commands_get_the_primarys_own_bytes(lab, primary, rounds):
    primary.sql(SCHEMA)
    link = lab.proxy(primary)
    relay = forwarding_relay(lab, primary, {"primary.tls.mode": "disabled"}, through=link)
    relay.connect("cdc").close()  # which lets the primary cache the password, for RawClient

    def first_statement_id(client):
        """MariaDB goes on counting from an earlier connection."""
        return int.from_bytes(client.command(PREPARE + b"DO 1")[1:5], "little")

    def answers(source, password, requests):
        client = lab.own(RawClient(source.port))
        client.log_in("cdc", password, capabilities=SEVERAL_RESULTS)
        first = first_statement_id(client)
        shifted = [request[:1] + struct.pack("<I", request[1] + first) + request[5:]
                   if request[:1] in (EXECUTE, LONG_DATA, CLOSE, RESET, FETCH) else request
                   for request in requests]
        return without_statement_ids(transcript(client, shifted))

    for seed in range(rounds):
        requests = list(random_requests(random.Random(seed), 150))
        link.byte_at_a_time = seed == 0
        if link.byte_at_a_time:
            requests = [request for request in requests if b"REPEAT" not in request]
        expected = answers(primary, PRIMARY_PASSWORD, requests)
        assert len(expected) > len(requests)
        assert answers(relay, PASSWORD, requests) == expected, f"seed {seed}"


def without_statement_ids(stream):
    """The packets, of which a PREPARE's OK and an error lose what may hold such an id."""
    packets = []
    while stream:
        end = 4 + int.from_bytes(stream[:3], "little")
        one, stream = stream[:end], stream[end:]
        if one[:5] == b"\x0c\0\0\x01\0":
            one = one[:5] + one[9:]
        elif one[4:5] == b"\xff":
            one = one[3:4] + bytes(byte for byte in one[4:] if byte not in b"0123456789")
        packets.append(one)
    return packets


def test_the_login_carries_schema_character_set_and_flags(lab, primary, relay):
    primary.sql(SCHEMA)
    primary.sql("SET GLOBAL sql_mode = 'NO_BACKSLASH_ESCAPES', GLOBAL interactive_timeout = 777")

    def observe(source, password, **options):
        with source.connect("cdc", password, autocommit=None, **options) as session:
            return (session.sql("SELECT CURRENT_USER(), DATABASE(), @@character_set_client, "
                                "@@collation_connection, @@wait_timeout, body FROM app.n"),
                    session.cursor().execute("UPDATE app.n SET body = body"),
                    error_of(session.sql, "SELECT 1; SELECT 2"))

    flags = CLIENT.FOUND_ROWS | CLIENT.MULTI_STATEMENTS | CLIENT.INTERACTIVE
    seen = []
    for options in ({}, {"database": "app", "charset": "latin1", "client_flag": flags}):
        seen.append(observe(relay, PASSWORD, **options))
        assert seen[-1] == observe(primary, PRIMARY_PASSWORD, **options)
    assert all(plain != special for plain, special in zip(*seen))
    assert error_of(lambda: relay.connect("cdc", database="nowhere")) == 1049


def test_the_relays_own_answers_keep_the_sessions_state(primary, cdc):
    primary.create_table()
    cdc.sql("SET autocommit = 0, sql_mode = 'NO_BACKSLASH_ESCAPES'")
    cdc.sql("INSERT INTO app.t (n) VALUES (1)")
    cdc._execute_command(0x03, "SHOW BINARY LOGS")
    payloads = iter(lambda: cdc._read_packet().get_all_data(), None)
    ends = (payload for payload in payloads if payload[0] == 0xfe)
    wanted = SERVER_STATUS.SERVER_STATUS_IN_TRANS | SERVER_STATUS.SERVER_STATUS_NO_BACKSLASH_ESCAPES
    assert [int.from_bytes(next(ends)[3:5], "little") for _ in range(2)] == [wanted, wanted]
    cdc.sql("ROLLBACK")
    assert primary.value("SELECT COUNT(*) FROM app.t") == 0


def test_packets_of_any_size_pass_over_tls_on_both_sides(lab, flavour, tmp_path):
    cert, key = Authority(tmp_path / "authority").issue("server")
    primary = lab.server(*([f"--ssl-cert={cert}", f"--ssl-key={key}"] * (flavour == "mariadb")))
    relay = forwarding_relay(lab, primary, {"primary.tls.mode": "required"})
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    session = lab.own(relay.connect("cdc", ssl=context))
    assert session.row("SHOW STATUS LIKE 'Ssl_version'")["Value"].startswith("TLS")
    assert session._sock.version().startswith("TLS")

    # A request and a row that end just before, at and after a packet's end.
    overhead = len(b"\x03SELECT SHA2('', 256)")
    for beyond in (-1, 0, 5):
        text = "q" * (LARGEST_PACKET - overhead + beyond)
        digest = hashlib.sha256(text.encode()).hexdigest()
        assert session.value(f"SELECT SHA2('{text}', 256)") == digest
        size = LARGEST_PACKET - 4 + beyond
        assert session.value(f"SELECT REPEAT(X'ff', {size})") == b"\xff" * size


@pytest.mark.parametrize("options", [
    [], ["--compress"],
    pytest.param(["--compression-algorithms=zstd"], marks=pytest.mark.only("mysql")),
], ids=["plain", "zlib", "zstd"])
def test_load_data_local_takes_the_clients_file(primary, relay, tmp_path, options):
    primary.sql(SCHEMA + "; DELETE FROM app.n; SET GLOBAL local_infile = 1")
    rng = random.Random(1)
    rows = [(number, rng.randbytes(100).hex()) for number in range(20_000)]
    (tmp_path / "rows").write_text("".join(f"{number}\t{body}\n" for number, body in rows))
    (tmp_path / "empty").touch()
    script = ("LOAD DATA LOCAL INFILE 'empty' INTO TABLE n; SHOW BINARY LOGS; "
              "LOAD DATA LOCAL INFILE 'rows' INTO TABLE n; SELECT * FROM n ORDER BY id")
    printed = run([*relay.client_command(user="cdc"), "--local-infile=1", *options, "-N", "app",
                   "-e", script], cwd=tmp_path).stdout
    assert printed.endswith((tmp_path / "rows").read_text())
    assert primary.sql("SELECT * FROM app.n ORDER BY id") == rows


def test_load_data_local_never_reads_the_relays_files(lab, primary, relay):
    primary.sql("SET GLOBAL local_infile = 1; CREATE DATABASE app; CREATE TABLE app.l (line TEXT)")
    relay.connect("cdc").close()
    load = QUERY + f"LOAD DATA LOCAL INFILE '{relay.config_path}' INTO TABLE app.l".encode()

    willing = lab.own(RawClient(relay.port)).log_in("cdc", capabilities=CLIENT.LOCAL_FILES)
    assert willing.command(load) == b"\xfb" + bytes(relay.config_path)
    willing.send(b"from the client\n")
    willing.send(b"")
    assert willing.receive()[0] == 0
    with pytest.raises(SqlError, match="disabled|not allowed"):
        lab.own(RawClient(relay.port)).log_in("cdc").command(load)
    assert primary.sql("SELECT * FROM app.l") == [("from the client",)]


def test_kill_takes_the_id_of_the_greeting_and_the_primarys(lab, primary, relay, cdc):
    primary.sql(SCHEMA)
    primary.sql("LOCK TABLES app.n WRITE")
    for id_of in (lambda session: session.thread_id(),
                  lambda session: session.value("SELECT CONNECTION_ID()")):
        victim = lab.own(relay.connect("cdc"))
        number = id_of(victim)
        waiting = Background(victim, "SELECT * FROM app.n", primary)
        cdc.sql(f"/* cancel */ KILL QUERY {number}")
        assert waiting.error() == 1317
        assert victim.value("SELECT 1") == 1
        cdc.sql(f"kill {number};")
        wait_until(lambda: len(forwarded_processes(primary)) == 1)
        assert error_of(victim.sql, "SELECT 1") in (1927, 2006, 2013)
        assert error_of(cdc.sql, f"KILL {number}") == 1094

    assert error_of(cdc.sql, f"KILL {relay.session().thread_id()}") == 1095
    dump = lab.dump(relay, user="cdc").request_gtid(follow=True)
    dump.next_event()
    cdc.sql(f"KILL {dump.connection_id}")
    assert relay.sql("SHOW STREAMS") == []
    assert error_of(cdc.sql, f"KILL {cdc.thread_id()}") in (1317, 1927)


@pytest.mark.only("mariadb")
def test_the_kill_command_takes_the_id_of_the_greeting(lab, primary, relay, cdc):
    victim = lab.own(relay.connect("cdc"))
    cdc.kill(victim.thread_id())
    wait_until(lambda: len(forwarded_processes(primary)) == 1)
    assert cdc.value("SELECT 1") == 1


def test_only_that_user_is_forwarded_and_under_its_own_account(lab, primary, relay, cdc):
    primary.create_table()
    assert cdc.value("SELECT CURRENT_USER()") == "cdc@%"
    for user in ("repl", "monitor", "admin"):
        assert error_of(lambda: relay.sql("SELECT * FROM app.t", user=user)) == 1146
    assert error_of(lambda: relay.connect("cdc", PRIMARY_PASSWORD)) == 1045

    client = lab.own(RawClient(relay.port)).log_in("cdc")
    with pytest.raises(SqlError, match="does not support the command Change user"):
        client.command(b"\x11admin\0\0\0")
    assert client.command(b"\x0e")[0] == 0

    relay.configure({"users": users(forward={"user": "cdc", "password": "wrong"})})
    relay.sql("RELOAD")
    with pytest.raises(SqlError, match="1045.*cannot log in to the primary for user 'cdc'"):
        relay.connect("cdc")
    assert cdc.value("SELECT 1") == 1

    relay.configure({"users": users(role="monitor")})
    relay.sql("RELOAD")
    with pytest.raises(SqlError, match="needs the role replica"):
        lab.dump(relay, user="cdc").request_gtid().read_all()

    relay.configure({"users": users(forward=None)})
    relay.sql("RELOAD")
    assert error_of(cdc.sql, "SELECT 1") in (2006, 2013)


@pytest.mark.parametrize("keys, complaint", [
    ({"role": "admin"}, "cannot be an admin of the relay"),
    ({"forward": {"user": "cdc"}}, "forward.user needs forward.password"),
    ({"forward": {"password": "secret"}}, "forward.password needs forward.user")])
def test_bad_settings_are_refused(lab, keys, complaint):
    relay = lab.relay(lab.port(), {"users": users(**keys)}, start=False)
    result = binrelay("--config", relay.config_path, "--check")
    assert result.returncode != 0 and complaint in result.stderr


def test_the_process_list_and_the_metrics_show_it(primary, relay, cdc):
    number = cdc.value("SELECT CONNECTION_ID()")

    def shown():
        row = next(row for row in relay.rows("SHOW PROCESSLIST") if row["User"] == "cdc")
        return row["Id"], row["Command"], row["State"]

    assert shown() == (cdc.thread_id(), "Sleep", f"forwarded as connection {number}")
    assert metric(relay, "forwarded_sessions") == metric(relay, "forwarded_logins_total") == 1
    names = ("commands", "request_bytes", "answer_bytes")
    before = [metric(relay, f"forwarded_{name}_total") for name in names]
    cdc.ping(reconnect=False)
    assert [metric(relay, f"forwarded_{name}_total") - old
            for name, old in zip(names, before)] == [1, 5, 11]

    sleeping = Background(cdc, "SELECT SLEEP(200)", primary)
    assert shown()[1] == "Query"
    relay.sql(f"KILL QUERY {cdc.thread_id()}")
    assert sleeping.error() == 2013
    wait_until(lambda: metric(relay, "forwarded_kills_total") == 1)
    assert metric(relay, "forwarded_sessions") == 0
    assert PRIMARY_PASSWORD not in str(relay.sql("SHOW CONFIG"))
