"""The JSON API, its login and its limits."""

import contextlib
import datetime
import hashlib
import json
import re
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import HOST, PASSWORD, ROOT, TIMEOUT, binrelay, wait_until
from harness.certificates import Authority
from support.diffing import Site
from support.web import Web, basic, read_to_end, web_of, with_web

OTHER_HOST = "127.0.0.2"


@pytest.fixture
def lonely(lab):
    """A relay that has never reached its primary."""
    return lab.relay(lab.port(), with_web(lab))


def connect(relay):
    host, port = relay.config["web"]["listen"].split(":")
    return socket.create_connection((host, int(port)), TIMEOUT)


def ask(connection, path, authorization=basic("admin")):
    connection.sendall(f"GET {path} HTTP/1.1\r\nAuthorization: {authorization}\r\n\r\n".encode())
    return connection


def documented_paths():
    page = (ROOT / "docs/status.md").read_text()
    return dict(re.findall(r"^\| `([\w/]+)` \| `(SHOW [^`]+)`", page, re.M))


def as_in_json(value, like):
    if isinstance(like, (dict, list)):
        return json.loads(value)
    return str(value) if isinstance(value, datetime.datetime) else value


def test_each_listing_is_its_statement(lab, flavour):
    site = Site(lab, with_web(lab)).use_new_database()
    site.fill(rows=5)
    site.drift("DELETE FROM t WHERE id = 2")
    site.relay.command("diff", site.replica.address)
    site.relay.sql("CREATE PIN 'p' AT '' FOR '1h'")
    web, paths = web_of(site.relay), documented_paths()
    offered = json.loads(web.get("/api/v1/").body)["error"]["message"].split("has: ")[1]
    assert offered.replace("#", "ID").split(", ") == list(paths)

    for path, statement in paths.items():
        def same():
            ours = web.rows(path.replace("ID", "1"))
            theirs = site.relay.rows(statement.replace(" ID", " 1"))
            assert [list(row) for row in ours] == [list(row) for row in theirs]
            assert path == "status" or ours == [
                {name: as_in_json(row[name], like[name]) for name in row}
                for row, like in zip(theirs, ours)]
            return True
        wait_until(same, f"{path} to equal {statement}")

    table = f"{site.database}.t"
    changes = web.rows("changes", since="1h", tables=["no.such", table], limit=2, offset=1)
    assert len(changes) == 2 and changes == web.rows("changes", tables=table)[1:3]
    assert [row["After"] for row in web.rows("changes", tables=table, key=4)
            if row["Type"] == "insert"] == [{"id": 4, "v": "row 4"}]
    assert web.rows("transactions", tables="x.' LIMIT 0 -- ?") == []
    assert [row["Kind"] for row in web.rows("streams")] == ["replica"]


def test_a_monitor_sees_no_row_values_or_statements(lab, flavour):
    site = Site(lab, with_web(lab)).use_new_database()
    site.relay.configure({"replicas.expected": [site.replica.address]})
    site.relay.sql("RELOAD")
    site.write("CREATE TABLE t (name VARCHAR(50) PRIMARY KEY)")
    site.drift("INSERT INTO t VALUES ('hush')")
    site.relay.command("diff", site.replica.address)
    site.write("INSERT INTO t VALUES ('hush')")
    web = web_of(site.relay)
    wait_until(lambda: "hush" in web.rows("replicas")[0]["Error"], "the replica to stop")
    assert web.rows("replicas", "monitor")[0]["Error"].endswith("stopped with error 1062")
    refused = []
    for path in documented_paths():
        response = web.get(f"/api/v1/{path.replace('ID', '1')}", "monitor")
        assert "hush" not in response.body and "CREATE TABLE" not in response.body, path
        refused += [(path, response.status)] * (response.status != 200)
    assert refused == [("diffs/ID/rows", 403), ("transactions", 403), ("changes", 403)]


def test_everything_needs_a_login_from_an_allowed_host(lab):
    def twice(name):
        return hashlib.new(name, hashlib.new(name, b"pass:word").digest()).hexdigest()
    relay = lab.relay(lab.port(), with_web(lab, {"users": [
        {"name": "admin", "password": PASSWORD, "previous_password": "older", "role": "admin"},
        {"name": "far", "password": PASSWORD, "hosts": [OTHER_HOST]},
        {"name": "zoë", "native_hash": twice("sha1")}]}))
    web = web_of(relay)
    for path in ("/", "/main.js", "/api/v1/summary", "/nothing"):
        response = web.get(path, headers={})
        assert response.status == 401 and response.headers["WWW-Authenticate"].startswith("Basic")
    for good in (basic("admin"), basic("admin", "older"), basic("zoë", "pass:word")):
        assert web.get("/", headers={"Authorization": good}).status == 200
    assert web.get("/", "far", source=OTHER_HOST).status == 200

    bad = [basic("far"), basic("admin", ""), basic("nobody"), basic("admin", PASSWORD + "\0x"),
           basic("zoë", twice("sha1")), "Basic", "Basic ====", "Basic YWRtaW4=", "Bearer x"]
    with ThreadPoolExecutor(len(bad)) as threads:  # each from an address of its own
        statuses = threads.map(lambda number: web.get("/", headers={"Authorization": bad[number]},
                                                      source=f"127.0.0.{10 + number}").status,
                               range(len(bad)))
    assert list(statuses) == [401] * len(bad)

    relay.configure({"users": [{"name": "admin", "password": PASSWORD, "role": "monitor"}]})
    relay.sql("RELOAD")
    assert web.rows("summary")[0]["Role"] == "monitor"
    headers = {"Authorization": basic("admin"), "Sec-Fetch-Site": "cross-site"}
    assert web.get("/api/v1/summary", headers=headers).status == 403


def test_after_a_failure_that_address_gets_one_try_a_second(lonely):
    began = time.monotonic()
    with contextlib.ExitStack() as stack:
        wrong = [ask(stack.enter_context(connect(lonely)), "/", basic("admin", "x")) for _ in "12"]
        lonely.wait_for_log("login from 127.0.0.1 on web.listen is denied")
        assert web_of(lonely).get("/", source=OTHER_HOST).status == 200
        assert web_of(lonely).get("/").status == 200
        assert time.monotonic() - began > 0.99  # the right password has waited too
        assert all(read_to_end(each).startswith(b"HTTP/1.1 401") for each in wrong)
        assert time.monotonic() - began > 1.99
        for _ in "123":
            ask(stack.enter_context(connect(lonely)), "/", basic("admin", "x"))
        assert web_of(lonely).get("/", source=OTHER_HOST).status == 200
        lonely.stop()  # with those waiting


def test_bad_requests_get_an_error_that_names_the_cause(lonely):
    web = web_of(lonely)
    for path, status, cause in [
            ("/../etc/passwd", 404, "no such path"), ("/api/v1/diffs/1;SHUTDOWN", 404, "no such"),
            ("/api/v1/diffs/7", 400, "diff 7"), ("/api/v1/gaps?limit=-1", 400, "whole number"),
            ("/api/v1/gaps?since=1h", 400, "no parameter 'since'"),
            ("/api/v1/gaps?limit", 400, "name=value"), ("/api/v1/writes?since=%00", 400, "name="),
            ("/api/v1/writes?since=1h&since=2h", 400, "twice"),
            ("/api/v1/writes?since=%ff%22", 400, '"'),
            ("/api/v1/writes?" + "&".join(["tables=a.b"] * 33), 400, "at most 32")]:
        response = web.get(path)
        assert response.status == status, path
        assert cause in json.loads(response.body)["error"]["message"], path
    for method in ("POST", "PUT", "DELETE"):
        assert web.get("/api/v1/diffs", method=method).status in (405, 501)
    for request in (b"GET /" + b"x" * 20_000, b"GET / HTTP/1.1\r\nContent-Length: 5\r\n\r\nhello"):
        with connect(lonely) as connection:
            connection.sendall(request)
            assert re.match(rb"HTTP/1\.\d 4\d\d ", read_to_end(connection))
    with connect(lonely) as connection:  # a connection carries one request
        connection.sendall(2 * b"GET / HTTP/1.1\r\n\r\n")
        assert read_to_end(connection).count(b"HTTP/1.1 ") == 1
    head = web.get("/", method="HEAD")
    assert (head.status, head.body) == (200, "")
    assert "default-src 'none'" in head.headers["Content-Security-Policy"]


def test_the_program_holds_each_file_of_the_page(lonely):
    for path in (ROOT / "proxy/web/page").iterdir():
        assert web_of(lonely).get(f"/{path.name}").body == path.read_text()


def test_browsers_that_do_not_read_are_bounded_and_delay_no_replica(lab):
    primary = lab.server()
    relay = lab.relay(primary, with_web(lab))
    replica, web = lab.replica(relay), web_of(relay)
    primary.write(12, size=400_000)
    relay.wait_caught_up(primary)
    response = web.get("/api/v1/changes")
    assert response.status == 400 and "larger than 4 MiB" in response.body

    with contextlib.ExitStack() as stack:
        for _ in range(16):
            deaf = stack.enter_context(socket.socket())
            # Small segments keep the relay's socket buffer small too.
            deaf.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 536)
            deaf.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            deaf.connect((HOST, int(relay.config["web"]["listen"].split(":")[1])))
            assert ask(deaf, "/api/v1/changes?limit=4").recv(12) == b"HTTP/1.1 200"
        idle = [stack.enter_context(connect(relay)) for _ in range(100)]
        assert read_to_end(idle[0]) == b""
        assert web.get("/").status == 200
        assert web.get("/api/v1/summary").status == 503
        primary.write(10)
        replica.assert_same_data(primary)
    wait_until(lambda: web.get("/api/v1/summary").status == 200, "their places to be free")


def test_a_stop_or_a_closed_browser_ends_a_running_statement(lab):
    silent = lab.own(socket.create_server((HOST, 0)))
    primary = lab.server()
    relay = lab.relay(primary, with_web(lab)).wait_caught_up(primary)
    lab.dump(relay).register(HOST, silent.getsockname()[1]).request_gtid("", follow=True)
    wait_until(lambda: relay.rows("SHOW STREAMS"), "the stream")
    ask(connect(relay), "/api/v1/replicas").close()
    with ask(connect(relay), "/api/v1/replicas") as waiting:
        silent.accept()[0].close()
        relay.stop()
        read_to_end(waiting)


@pytest.mark.torture
def test_a_statement_and_an_idle_connection_have_deadlines(lab):
    silent = lab.own(socket.create_server((HOST, 0)))
    relay = lab.relay(lab.port(), with_web(lab, {
        "peers.addresses": [f"{HOST}:{silent.getsockname()[1]}"], "peers.user": "admin",
        "peers.password": PASSWORD, "peers.timeout": "60s"}))
    with connect(relay) as idle, ask(connect(relay), "/api/v1/peers") as waiting:
        waiting.settimeout(40)
        assert read_to_end(idle) == b""
        assert read_to_end(waiting).startswith(b"HTTP/1.1 504")


def test_tls_uses_the_relays_certificate_and_its_rules(lab, tmp_path, each_build):
    authority = Authority(tmp_path / "authority")
    cert, key = authority.issue("relay")
    relay = lab.relay(lab.port(), with_web(lab, {"web.tls": True}))
    url = web_of(relay).url
    trusting = ssl.create_default_context(cafile=authority.ca)
    trusting.verify_flags &= ~ssl.VERIFY_X509_STRICT
    with pytest.raises(ssl.SSLCertVerificationError):
        Web(url, tls=trusting).get("/")
    with ask(connect(relay), "/") as plain:
        assert b"HTTP" not in read_to_end(plain)

    relay.configure({"tls.cert": cert, "tls.key": key, "tls.ca": authority.ca})
    relay.sql("RELOAD")
    with contextlib.suppress(ssl.SSLError, ConnectionError):
        assert Web(url, tls=trusting).get("/").status == 403
    trusting.load_cert_chain(*authority.issue("browser"))
    assert Web(url, tls=trusting).rows("summary")[0]["Server_Id"] == relay.server_id
    relay.restart_in_place(lambda: relay.command("admin", "RESTART", check=True))
    assert Web(url, tls=trusting).get("/").status == 200


def test_settings_that_cannot_work_are_refused(lab, lonely):
    taken = lonely.config["web"]["listen"]
    for settings, status, cause in [
            ({"web.listen": taken}, 1, "web.listen.*in use"),
            ({"web.listen": taken, "metrics.listen": taken}, 2, "a port of its own"),
            ({"web.listen": taken, "tls.required": True}, 2, "set web.tls")]:
        result = binrelay("--config", lab.relay(lab.port(), settings, start=False).config_path)
        assert result.returncode == status and re.search(cause, result.stderr), result.stderr
