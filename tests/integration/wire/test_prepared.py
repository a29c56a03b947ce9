"""Prepared statements, from real drivers and packet by packet."""

import json
import random
import struct
import types
from pathlib import Path

import pytest

from harness import HOST, PASSWORD, SqlError, run
from harness.raw_client import RawClient
from support.drivers import java_command, require_perl_driver

pytestmark = pytest.mark.usefixtures("flavour")
once = pytest.mark.only("mariadb")

PREPARE, EXECUTE, PIECE, CLOSE, RESET, FETCH = (bytes([n]) for n in (22, 23, 24, 25, 26, 28))
DOUBLE, BIGINT, DECIMAL, TEXT = 5, 8, 246, 253
LAST_PREPARED = 2**32 - 1


@pytest.fixture(scope="module")
def site(module_lab):
    primary = module_lab.server()
    primary.write(3000)
    relay = module_lab.relay(primary).wait_caught_up(primary)
    return types.SimpleNamespace(primary=primary, relay=relay)


def perl(server, jobs, prepares=True, user="admin"):
    """For each job the names and then the rows, all as text; or the number of its error."""
    require_perl_driver()
    dsn = (f"dbi:mysql:host={HOST};port={server.port};mysql_ssl=1;mysql_ssl_optional=1;"
           f"mysql_server_prepare={prepares:d};mysql_server_prepare_disable_fallback=1")
    return json.loads(run(["perl", Path(__file__).with_name("prepared.pl"), dsn, user, PASSWORD],
                          input=json.dumps(jobs)).stdout)


def test_every_listing_gives_the_same_rows_as_a_query(site):
    # Their values differ from call to call.
    moving = ("STATUS", "PROCESSLIST", "WARNINGS", "SUMMARY", "ACTIVITY")
    usages = [row["Statement"] for row in site.relay.rows("SHOW HELP")]
    listings = [" ".join(word.strip("[]").split("|")[0] for word in usage.split())
                for usage in usages if usage.startswith("SHOW") and usage == usage.upper()]
    jobs = [[text] for text in listings] + [
        ["SHOW BINLOG EVENTS"], ["SHOW GRANTS"],
        ["SELECT -1, 18446744073709551615, 0.5, NULL, FROM_UNIXTIME(86399), '', 1, 2, NULL"]]
    assert len(jobs) > 20
    for (text,), binary, plain in zip(jobs, perl(site.relay, jobs), perl(site.relay, jobs, False)):
        assert isinstance(plain, list), text
        assert binary[0] == plain[0], text
        assert binary == plain or any(word in text for word in moving), text


def test_random_parameters_give_a_servers_answers(site):
    dice = random.Random(15)
    pieces = ["'", '"', "\\", "?", "%", "_", ";", "--", "/*", "é", "😀", "\n", "a", "7", "NULL"]

    def text():
        return "".join(dice.choices(pieces, k=dice.choice([0, 1, 3, 300])))

    statements = {
        "SELECT CONCAT(?, '?', ?) AS a /* ? */": 2, "SELECT LENGTH(?) AS n": 1,
        "SELECT COALESCE(?, ?, ?, ?, ?, ?, ?, ?, ?) AS a": 9, "SELECT ? IS NULL AS a, ? AS b": 2,
        "SET @kept = ?": 1, "SELECT LENGTH(@kept) AS kept": 0}
    jobs = [[statement, *(dice.choice([text(), text(), None]) for _ in range(count))]
            for statement, count in dice.choices(list(statements.items()), k=300)]
    expected = perl(site.primary, jobs)
    assert all(isinstance(answer, list) for answer in expected)
    for job, ours, theirs in zip(jobs, perl(site.relay, jobs), expected, strict=True):
        assert ours == theirs, job


def test_parameters_stand_for_strings_and_numbers_but_not_for_words(site):
    name, offset = site.primary.binlog_position()
    events = site.relay.sql(f"SHOW BINLOG EVENTS IN '{name}' FROM 4 LIMIT 2")
    listed, logs, *errors = perl(site.relay, [
        ["SHOW BINLOG EVENTS IN ? FROM ? LIMIT 2", name, "4"], ["SHOW BINARY LOGS LIKE ?", name],
        ["SHOW BINLOG EVENTS IN ? FROM ?", name, "-4"], ["SHOW BINLOG EVENTS IN ?", None],
        ["SHOW ?", "STATUS"], ["SELECT ? FROM nowhere", "1"], ["SELECT nothing + ?", "1"]])
    assert [int(row[1]) for row in listed[1:]] == [row[1] for row in events]
    assert logs[1][:2] == [name, str(offset)]
    assert errors == [1064, 1064, 1064, 1146, 1054]
    assert perl(site.relay, [["DELETE PIN ?", "p"]], user="monitor") == [1227]
    with pytest.raises(SqlError, match="1064.*only a prepared statement"):
        site.relay.sql("SELECT ?")


@once
def test_what_replication_manager_prepares(site):
    jobs = [["SET @@default_master_connection=''"],
            ["SELECT MASTER_GTID_WAIT(?, ?) AS w", "7-7-7", "0.01"],
            ["SELECT UPPER(Variable_Value) AS Value FROM information_schema.global_variables "
             "WHERE Variable_Name = ?", "GTID_BINLOG_POS"]]
    assert perl(site.relay, jobs) == perl(site.primary, jobs) == [
        [], [["w"], ["-1"]], [["Value"], [site.primary.gtid_position()]]]
    reached = [jobs[1][0], site.primary.gtid_position(), "60"]
    assert perl(site.relay, [reached]) == [[["w"], ["0"]]]


@once
def test_connector_j_sends_each_type_as_to_a_server(site):
    urls = [f"jdbc:mariadb://{server.address}/?user=admin&password={PASSWORD}"
            "&useServerPrepStmts=true" for server in (site.relay, site.primary)]
    ours, theirs = run(java_command(Path(__file__).with_name("Prepared.java"), *urls)
                       ).stdout.splitlines()
    assert ours == theirs
    assert ours.startswith("Execute|text|1|0|-128|") and ours.endswith("|100000|42|0.5|-1|")


class Preparer(RawClient):
    def tell(self, payload):
        self.sequence = 0
        self.send(payload)

    def until_eof(self):
        return list(iter(self.receive, b"\xfe\0\0\2\0"))

    def prepare(self, text):
        """Returns the statement's id, as it goes in a packet."""
        answer = self.command(PREPARE + text.encode())
        for count in struct.unpack("<HH", answer[5:9]):
            if count:
                self.until_eof()
        return answer[1:5]

    def execute(self, handle, types=(), values=b"", count=None):
        """Returns the binary rows without their header, for results of up to six columns."""
        count = len(types) if count is None else count
        bound = bytes((count + 7) // 8) + struct.pack(f"<?{len(types)}H", bool(types), *types)
        if self.command(EXECUTE + handle + b"\0\1\0\0\0" + (bound if count else b"") + values)[0]:
            self.until_eof()
            return [row[2:] for row in self.until_eof()]
        return None


@pytest.fixture
def client(lab, site):
    return lab.own(Preparer(site.relay.port)).log_in()


def short(text):
    return bytes([len(text)]) + text.encode()


@once
def test_types_last_until_new_ones_come_and_pieces_for_one_execution(client):
    handle = client.prepare("SELECT CONCAT(?, ?)")
    with pytest.raises(SqlError, match="1210.*no parameter types"):
        client.execute(handle, values=b"\1a\1b", count=2)
    assert client.execute(handle, [TEXT, BIGINT | 0x8000], b"\1a" + b"\xff" * 8) == [
        short(f"a{2**64 - 1}")]
    for piece in (b"in ", b"", b"pieces"):
        client.tell(PIECE + handle + b"\0\0" + piece)
    assert client.execute(handle, values=bytes(8), count=2) == [short("in pieces0")]
    assert client.execute(handle, values=b"\1b" + bytes(8), count=2) == [short("b0")]
    client.tell(PIECE + handle + b"\0\0forgotten")
    assert client.command(RESET + handle)[0] == 0
    assert client.execute(handle, [TEXT, TEXT], b"\1c\1d") == [short("cd")]
    client.tell(b"\3SELECT 7")
    client.until_eof()
    assert client.until_eof() == [b"\x017"]


@once
@pytest.mark.parametrize("kind, value, complaint", [
    (BIGINT, b"\1", "1835.*parameter 1.*cut short"), (TEXT, b"\5abc", "1835.*cut short"),
    (TEXT, b"\3a\0b", "1210.*NUL"), (100, b"", "1210.*unknown type 100"),
    (DOUBLE, struct.pack("<d", float("nan")), "1210.*finite"), (DECIMAL, b"\3" b"1'2", "decimal")])
def test_a_bad_parameter_is_named_and_the_statement_lives(client, kind, value, complaint):
    handle = client.prepare("SELECT ?")
    with pytest.raises(SqlError, match=complaint):
        client.execute(handle, [kind], value)
    assert client.execute(handle, [TEXT], b"\1a") == [b"\1a"]


@once
def test_a_statement_ends_with_close_reset_or_its_connection(client):
    last = struct.pack("<I", LAST_PREPARED)
    first, second = client.prepare("SELECT 'a'"), client.prepare("SELECT 'b' LIMIT ?")
    assert client.execute(last, [BIGINT], struct.pack("<q", 1)) == [b"\1b"]
    with pytest.raises(SqlError, match="1421"):
        client.command(FETCH + second + b"\1\0\0\0")
    with pytest.raises(SqlError, match="1064"):
        client.prepare("SELECT (")
    client.tell(CLOSE + second)
    for gone in (last, second):
        with pytest.raises(SqlError, match="1243"):
            client.execute(gone)
    assert client.execute(first) == [b"\1a"]
    client.command(b"\x1f")
    with pytest.raises(SqlError, match="1243"):
        client.execute(first)
    with pytest.raises(ConnectionError):
        client.execute(client.prepare("KILL ?"), [BIGINT], struct.pack("<q", client.id))


@once
def test_preparing_runs_nothing_and_the_log_shows_values_but_no_password(site, client):
    mark = site.relay.log_mark()
    for text in ("SHUTDOWN", "SELECT SLEEP(1000)", "SET @a = 1"):
        client.prepare(text)
    assert client.execute(client.prepare("SELECT @a IS NULL")) == [struct.pack("<q", 1)]
    handle = client.prepare("CHANGE MASTER TO MASTER_USER = ?, MASTER_PASSWORD = ?")
    with pytest.raises(SqlError, match="STOP"):
        client.execute(handle, [TEXT, TEXT], short("other") + short("hidden"))
    site.relay.wait_for_log("MASTER_USER = 'other', MASTER_PASSWORD = <secret>", since=mark)
    assert "hidden" not in site.relay.log(mark) and "SHUTDOWN" not in site.relay.log(mark)


@once
def test_what_a_connection_prepares_is_bounded(client):
    handles = [client.prepare("DO ?") for _ in range(1024)]
    with pytest.raises(SqlError, match="1461.*at most 1024"):
        client.prepare("DO 1")
    for handle in handles[1:]:
        client.tell(CLOSE + handle)

    for megabytes, complaint in ((5, "1153.*its parameters"), (9, "1210.*limit")):
        for _ in range(megabytes):
            client.tell(PIECE + handles[0] + b"\0\0" + b"x" * 2**20)
        with pytest.raises(SqlError, match=complaint):
            client.execute(handles[0], [TEXT])
    large = f"DO 1 /* {'x' * (3 << 20)} */"
    for _ in range(2):
        client.prepare(large)
    with pytest.raises(SqlError, match="1461.*8388608 bytes"):
        client.prepare(large)
