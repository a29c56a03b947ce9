"""The rows of docs/limits.md: what is at a limit passes, and what is past it is refused by name."""

import re
import shutil
import signal
import ssl

import pytest

from harness import SqlError, binrelay, gtids_of, wait_until
from harness.certificates import Authority
from harness.raw_client import AdminSocket, RawClient
from support.diffing import Diff, Site
from support.generated_log import GeneratedLog
from support.rewriter import PLAINTEXT, Rewriter

pytestmark = [pytest.mark.usefixtures("flavour"), pytest.mark.only("mariadb")]

MIB = 1 << 20


@pytest.fixture(scope="module")
def shared(module_lab):
    primary = module_lab.server()
    primary.write(1)
    return module_lab.relay(primary).wait_caught_up(primary)


def select(*values):
    return "SELECT " + ",".join(values)


def assign(names):
    return "SET " + ",".join(f"@{name} = 1" for name in names)


def of_tokens(count):
    return "DO 1 IN (" + "-" * (count % 2) + "1" + ",1" * (count // 2 - 3) + ")"


STATEMENTS = {
    "size": (4 * MIB, lambda n: "SELECT 1".ljust(n), 1153, "longer than 4194304 bytes"),
    "tokens": (10_000, of_tokens, 1064, "too many parts"),
    "nesting": (64, lambda n: select("(" * (n - 1) + "1" + ")" * (n - 1)), 1064, "too deeply"),
    "chain": (256, lambda n: select("1" + "+1" * n), 1064, "too deeply"),
    "values": (256, lambda n: select(*"1" * n), 1235, "at most 256 values"),
    "pattern": (1024, lambda n: f"SHOW STATUS LIKE '{'%' * n}'", 1235, "longer than 1024 bytes"),
    "variables": (256, lambda n: assign(f"v{i}" for i in range(n)), 1235, "at most 256 variables"),
    "variable_name": (64, lambda n: assign(["v" * n]), 1235, "names of .*64"),
    "pin_name": (64, lambda n: f"CREATE PIN '{'p' * n}' AT '' FOR '1h'", 1105, "1 to 64 bytes"),
    "pin_days": (3650, lambda n: f"CREATE PIN 'p{n}' AT '' FOR '{n}d'", 1105, "at most 3650d"),
}


@pytest.mark.parametrize("row", STATEMENTS)
def test_a_statement_at_a_limit_and_past_it(lab, shared, row):
    limit, statement, code, words = STATEMENTS[row]
    session = lab.own(shared.connect())
    session.sql(statement(limit))
    with pytest.raises(SqlError, match=f"{code}.*{words}"):
        session.sql(statement(limit + 1))
    assert session.value("SELECT 1") == 1


def nested(depth):
    return "x-a: " + "[" * (depth - 1) + "1" + "]" * (depth - 1)


def listed(items):
    return "[" + ", ".join(items) + "]"


# Each makes the end of a file whose last section is `users`.
CONFIGS = {
    "depth": (16, nested, "nested more than 16 deep"),
    "keys": (200, lambda n: "x-a: {%s}" % ", ".join(f"k{i}: 1" for i in range(n)), "200 keys"),
    "anchors": (1000, lambda n: "x-a: " + listed(f"&a{i} 1" for i in range(n)), "1000 anchors"),
    "user_name": (128, lambda n: f"- {{name: {'u' * n}, password: p}}", "128"),
    "password": (1024, lambda n: f"- {{name: u, password: {'p' * n}}}", "longer than 1024 bytes"),
}


@pytest.mark.parametrize("row", CONFIGS)
def test_a_config_file_at_a_limit_and_past_it(lab, row):
    limit, ending, words = CONFIGS[row]
    path = lab.relay(lab.port(), start=False).config_path
    beginning = path.read_text()
    path.write_text(beginning + ending(limit))
    binrelay("--config", path, "--check", check=True)
    path.write_text(beginning + ending(limit + 1))
    refused = binrelay("--config", path, "--check")
    assert refused.returncode == 2 and words in refused.stderr
    assert f"{path}:{len(beginning.splitlines()) + 1}:" in refused.stderr


def test_a_long_line_on_the_admin_socket_is_refused(lab, shared):
    client = lab.own(AdminSocket(shared))
    client.socket.sendall(b" " * (8 * MIB + 2))
    assert client.socket.recv(200).startswith(b"ERROR 1153: Got a line longer than the limit")


def test_the_admin_socket_takes_32_connections(lab):
    relay = lab.relay(lab.port())
    *admitted, extra = (lab.own(AdminSocket(relay)) for _ in range(33))
    assert extra.socket.recv(200).startswith(b"ERROR 1040: Too many connections")
    assert admitted[-1].converse("SELECT 1") == "1\n1\n\n"


def test_four_admins_get_in_above_the_cap(lab):
    relay = lab.relay(lab.port(), {"limits.max_connections": 1})
    for user in ["repl"] + ["admin"] * 4:
        lab.own(RawClient(relay.port)).log_in(user)
    with pytest.raises(SqlError, match="1040"):
        lab.own(RawClient(relay.port)).log_in("admin")


def test_a_dump_request_with_too_many_domains_is_refused(lab, shared):
    domains = ",".join(f"{domain}-1-1" for domain in range(100_001))
    with pytest.raises(SqlError, match="more than 100000 sources"):
        lab.dump(shared).request_gtid(domains).read_all()


def count_until_refused(relay, statement, words):
    with pytest.raises(SqlError, match=words):
        for count in range(1100):
            relay.sql(statement, str(count))
    return count


@pytest.fixture
def in_memory(lab, primary):
    """A relay whose synced commits cost nothing."""
    return lab.relay(primary, {"data_dir": primary.folder / "relay"}).wait_caught_up(primary)


def test_there_are_at_most_1000_pins(in_memory):
    assert count_until_refused(in_memory, "CREATE PIN %s AT '' FOR '1h'", "1000 pins") == 1000
    in_memory.sql("DELETE PIN '0'")
    in_memory.sql("CREATE PIN 'again' AT '' FOR '1h'")


def test_at_most_1000_diffs_wait(lab, in_memory):
    create = f"CREATE DIFF ON '{lab.port().address}' WITH exclude = %s"
    assert count_until_refused(in_memory, create, "1000 diffs are waiting") >= 1000


def test_the_lists_of_a_diff_are_bounded(lab, shared):
    create = f"CREATE DIFF ON '{lab.port().address}' "
    for clause in ("TABLES " + ",".join(["'a.b'"] * 1001), f"TABLES 'a.{'b' * 4095}'",
                   f"WITH exclude = '{'b' * 4097}'"):
        with pytest.raises(SqlError, match="too long"):
            shared.sql(create + clause)


def test_an_index_outgrows_its_first_map_while_it_serves(lab):
    relay = lab.relay(lab.port(), {"index.span": "1B"}, start=False)
    log = lab.own(GeneratedLog(relay))
    starts = [log.transaction() for _ in range(70_000)]
    relay.start()

    def outgrown():
        dump = lab.dump(relay).request_gtid(f"0-1-{log.count - 1}")
        assert gtids_of(dump.read_all()) == [f"0-1-{log.count}"]
        return relay.row("SHOW INDEX STATUS")["State"] == "ready"
    wait_until(outgrown, "the index")
    assert (relay.data_dir / "index/data.mdb").stat().st_size > MIB // 2
    assert relay.restart().row("LOCATE GTID '0-1-60001'")["Position"] == starts[60_000]
    assert "warning index" not in relay.log()


def test_at_most_1000_damaged_files_are_listed(lab):
    relay = lab.relay(lab.port(), start=False)
    log = lab.own(GeneratedLog(relay))
    header_size = log.transaction()
    first = relay.binlog_folder() / "bin.000001"
    whole = first.read_bytes()
    for number in range(1, 1002):
        first.with_suffix(f".{number:06}").write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
    first.with_suffix(".001002").write_bytes(whole[:header_size])
    relay.start()

    def listing_that_lacks_one():
        logged = set(re.findall(r" error \S+/(\S+) is damaged", relay.log()))
        listed = {row["File"] for row in relay.rows("SHOW DAMAGE")}
        return logged - listed and listed
    assert len(wait_until(listing_that_lacks_one, "a file that is only logged")) == 1000
    wait_until(lambda: "does not fetch the file again while 1000 others" in relay.log(),
               "the log to say that it is not fetched")


def test_a_folder_past_the_last_timeline_is_ignored(lab):
    relay = lab.relay(lab.port(), start=False)
    lab.own(GeneratedLog(relay)).transaction()
    shutil.copytree(relay.binlog_folder(1), relay.binlog_folder(100_001))
    assert relay.start().value("SELECT @@binrelay_timeline") == 1


def test_a_servers_answer_has_at_most_16_mib(lab, primary):
    last_column = "@@GLOBAL.gtid_binlog_pos"

    def check(half):
        padded = Rewriter(primary, last_column, f"{last_column}, SPACE({half}), SPACE({half})")
        relay = lab.relay(lab.own(padded), PLAINTEXT, start=False)
        return relay.check_connect()

    assert check(8 * MIB - 1000).returncode == 0
    for half, cause in ((8 * MIB - 200, "the server's answer is too large"),
                        (8 * MIB, "a row of 16 MiB or more")):
        refused = check(half)
        assert refused.returncode == 1 and cause in refused.stderr


@pytest.mark.parametrize("on_target", [50001, 1])
def test_a_diff_takes_at_most_50000_tables(lab, primary, on_target):
    many = ("(SELECT 'app' TABLE_SCHEMA, seq TABLE_NAME, 0 TABLE_ROWS, 'BASE TABLE' TABLE_TYPE "
            "FROM mysql.seq_1_to_{}) many")
    source, target = (lab.own(Rewriter(server, "information_schema.TABLES", many.format(count)))
                      for server, count in ((primary, 50001), (lab.replica(primary), on_target)))
    relay = lab.relay(source, PLAINTEXT).wait_caught_up(primary)
    diff = Diff(relay, relay.value(f"CREATE DIFF ON '{target.address}'")).wait("error")
    assert "at most 50000 tables" in diff.status()["Error"]


def test_a_repair_script_ends_at_max_script_and_says_so(lab):
    site = Site(lab).use_new_database()
    site.fill(rows=100, definition="id INT PRIMARY KEY, v TEXT", values="n, REPEAT('x', 60000)")
    site.drift("UPDATE t SET v = ''")
    assert "is complete" in site.diff().repair()[0]
    diff = site.diff(max_script="1MiB")
    assert diff.findings() == {"t": {"mismatched": 100}}
    script = diff.repair()
    assert "is incomplete. 82 rows left: the values were not kept" in script[0]
    assert MIB <= sum(map(len, script)) < 1.1 * MIB


def test_a_certificate_renewed_in_place_is_served_after_sighup(lab, tmp_path):
    authority = Authority(tmp_path / "authority")
    context = ssl.create_default_context(cafile=authority.ca)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    cert, key = authority.issue("first")
    relay = lab.relay(lab.port(), {"tls.cert": cert, "tls.key": key})

    def served():
        client = lab.own(RawClient(relay.port)).start_tls(context).log_in()
        return client.socket.getpeercert(binary_form=True)

    first = ssl.PEM_cert_to_DER_cert(cert.read_text())
    for new, old in zip(authority.issue("second"), (cert, key)):
        shutil.copyfile(new, old)
    assert served() == first
    relay.process.send_signal(signal.SIGHUP)
    relay.wait_for_log("reloaded")
    assert served() == ssl.PEM_cert_to_DER_cert(cert.read_text()) != first
