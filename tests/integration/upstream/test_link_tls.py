"""TLS on the relay's links to servers."""

import shutil

import pytest

from harness import PASSWORD, binrelay, run
from harness.certificates import Authority
from support.diffing import Diff, Site
from support.failover_steps import wait_following

pytestmark = pytest.mark.usefixtures("each_build")


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    """Paths by name."""
    folder = tmp_path_factory.mktemp("primary-certificates")
    authority = Authority(folder / "own")
    other = Authority(folder / "other")
    paths = {"ca": authority.ca, "other ca": other.ca}
    paths["other client"], paths["other client key"] = other.issue("client")
    paths["server"], paths["server key"] = authority.issue("server", "DNS:localhost")
    paths["client"], paths["client key"] = authority.issue("client")
    return paths


def tls_server(lab, certificates):
    return lab.server(f"--ssl-ca={certificates['ca']}", f"--ssl-cert={certificates['server']}",
                      f"--ssl-key={certificates['server key']}")


@pytest.fixture(scope="module")
def secure(module_lab, certificates):
    """A primary whose certificate names localhost, and not its address."""
    server = tls_server(module_lab, certificates)
    for user, demand in [("certified", "X509"), ("encrypted", "SSL")]:
        server.sql(f"CREATE USER {user} IDENTIFIED BY '{PASSWORD}' REQUIRE {demand}; "
                   f"GRANT REPLICATION SLAVE ON *.* TO {user}")
    server.write(3, size=300_000)
    return server


def tls_settings(certificates, mode, **files):
    return {"primary.tls.mode": mode,
            **{f"primary.tls.{key}": certificates[name] for key, name in files.items()}}


def complaint(lab, server, settings, **environment):
    """What `--check --connect` objects to, or None."""
    result = lab.relay(server, settings, start=False, environment=environment).check_connect()
    return result.stderr if result.returncode else None


@pytest.mark.also("11.8")
@pytest.mark.parametrize("mode", ["disabled", "preferred", "required", "verify_ca"])
def test_each_mode_mirrors_and_only_disabled_is_plaintext(lab, secure, certificates, mode):
    proxy = lab.proxy(secure)
    files = {"ca": "ca"} if mode == "verify_ca" else {}
    relay = lab.relay(proxy, tls_settings(certificates, mode, **files))
    secure.write(20)
    relay.assert_mirrors(secure)
    assert (b"master_binlog_checksum" in proxy.sent_by_clients) == (mode == "disabled")


@pytest.mark.also("11.8")
def test_each_mode_makes_its_own_checks_and_no_others(lab, secure, certificates):
    untrusted, misnamed = "certificate is not trusted", "certificate is not for '127.0.0.1'"
    for mode, ca, host, expected in [
        ("preferred", "other ca", "127.0.0.1", None),
        ("required", "other ca", "127.0.0.1", None),
        ("verify_ca", "ca", "127.0.0.1", None),
        ("verify_ca", "other ca", "localhost", untrusted),
        ("verify_ca", None, "localhost", "needs a CA file"),
        ("verify_identity", "ca", "localhost", None),
        ("verify_identity", "ca", "127.0.0.1", misnamed),
        ("verify_identity", "other ca", "localhost", untrusted),
        ("verify_identity", None, "localhost", untrusted),
        ("verify_identity", None, "127.0.0.1", untrusted),
    ]:
        found = complaint(lab, secure, {
            "primary.address": f"{host}:{secure.port}",
            **tls_settings(certificates, mode, **({"ca": ca} if ca else {}))})
        assert expected in (found or "") if expected else found is None, (mode, ca, host, found)


@pytest.mark.only("mariadb")
def test_the_systems_authorities_count_only_without_a_ca_file(lab, secure, certificates):
    settings = {"primary.address": f"localhost:{secure.port}",
                "primary.tls.mode": "verify_identity"}
    system = {"SSL_CERT_FILE": str(certificates["ca"])}
    assert complaint(lab, secure, settings, **system) is None
    settings["primary.tls.ca"] = certificates["other ca"]
    assert "not trusted" in complaint(lab, secure, settings, **system)


def test_an_address_in_the_certificate_is_an_identity(lab, tmp_path):
    """The server is another relay, whose certificate is the quickest to change."""
    authority, primary = Authority(tmp_path / "ca"), lab.server()
    cert, key = authority.issue("server", "IP:127.0.0.1")
    server = lab.relay(primary, {"tls.cert": cert, "tls.key": key}).wait_caught_up(primary)
    settings = {"primary.tls.mode": "verify_identity", "primary.tls.ca": authority.ca}
    assert complaint(lab, server, settings) is None
    settings["primary.address"] = f"localhost:{server.port}"
    assert "not for 'localhost'" in complaint(lab, server, settings)


def test_the_certificate_that_mariadb_makes_itself_encrypts_but_proves_nothing(lab):
    primary = lab.server(version="11.8")
    primary.write(20)
    relay = lab.relay(primary, {"primary.tls.mode": "required"})
    lab.replica(relay, version="11.8").assert_same_data(primary)
    relay.wait_for_log("over TLS")
    assert "not trusted" in complaint(lab, primary, {"primary.tls.mode": "verify_identity"})


@pytest.mark.only("mariadb")
def test_files_that_are_replaced_count_from_the_next_login(lab, secure, certificates, tmp_path):
    ca = shutil.copy(certificates["other ca"], tmp_path / "ca.pem")
    link = lab.proxy(secure)
    relay = lab.relay(link, {"primary.tls.mode": "verify_ca", "primary.tls.ca": ca})
    relay.wait_for_io_error("not trusted")
    shutil.copy(certificates["ca"], ca)
    relay.assert_mirrors(secure)
    shutil.copy(certificates["other ca"], ca)
    link.cut()
    relay.wait_for_io_error("not trusted")


@pytest.mark.only("mariadb")
def test_files_are_read_once_for_many_logins(lab, secure, certificates, tmp_path):
    link, trace = lab.proxy(secure), tmp_path / "trace"
    relay = lab.relay(link, tls_settings(certificates, "verify_ca", ca="ca"),
                      wrapper=["strace", "-Dfo", trace, "--seccomp-bpf", "-e", "trace=openat"],
                      environment={"ASAN_OPTIONS": "detect_leaks=0"})
    for _ in range(4):
        secure.write(1)
        relay.wait_caught_up(secure)
        link.cut()
    assert link.connections >= 4
    assert trace.read_text().count(str(certificates["ca"])) == 1
    assert "cert.pem" not in trace.read_text()  # the system's bundle


def test_check_names_a_file_that_a_link_cannot_use(lab, certificates):
    for section in ("primary.tls", "diff.tls"):
        for settings, expected in [
            ({"cert": certificates["client"], "key": certificates["server key"]}, "the PEM key"),
            ({"mode": "verify_ca", "ca": certificates["client key"]}, "cannot read PEM"),
        ]:
            relay = lab.relay(lab.port(), {section: settings}, start=False)
            result = binrelay("--config", relay.config_path, "--check")
            assert result.returncode == 2, result.stderr
            assert f"{section}: " in result.stderr and expected in result.stderr


@pytest.mark.also("11.8")
def test_an_account_may_demand_tls_or_a_certificate_of_its_authority(lab, secure, certificates):
    encrypted = {"primary.user": "encrypted"}
    assert complaint(lab, secure, encrypted) is None
    assert "Access denied" in complaint(lab, secure, {**encrypted, "primary.tls.mode": "disabled"})
    foreign = tls_settings(certificates, "required", cert="other client", key="other client key")
    assert "see primary.tls" in complaint(lab, secure, {"primary.user": "certified", **foreign})


def test_verify_identity_accepts_only_the_certificates_name(lab, secure, certificates):
    relay = lab.relay(secure, tls_settings(certificates, "verify_identity", ca="ca"))
    relay.wait_for_io_error("primary.tls")
    assert relay.rows("SHOW TIMELINES") == []
    relay.configure({"primary.address": f"localhost:{secure.port}"})
    relay.restart()
    relay.assert_mirrors(secure)


def test_a_certificate_of_another_ca_is_refused(lab, secure, certificates):
    relay = lab.relay(secure, tls_settings(certificates, "verify_ca", ca="other ca"))
    assert "certificate" in relay.wait_for_io_error("primary.tls")
    assert relay.rows("SHOW TIMELINES") == []


@pytest.mark.also("11.8")
def test_a_client_certificate_is_presented(lab, secure, certificates):
    relay = lab.relay(secure, {"primary.user": "certified"})
    relay.wait_for_io_error("Access denied")
    relay.configure(tls_settings(certificates, "verify_ca", ca="ca", cert="client",
                                 key="client key"))
    relay.sql("RELOAD")
    relay.assert_mirrors(secure)


@pytest.mark.only("mariadb")
def test_nobody_is_asked_for_the_passphrase_of_a_key(lab, secure, certificates, tmp_path):
    locked = tmp_path / "locked.pem"
    run(["openssl", "pkey", "-in", certificates["client key"], "-aes128", "-passout", "pass:hush",
         "-out", locked])
    relay = lab.relay(secure, {**tls_settings(certificates, "required", cert="client"),
                               "primary.tls.key": locked})
    relay.wait_for_io_error("primary.tls")
    assert "pass phrase" not in relay.log()


@pytest.mark.only("mariadb")
@pytest.mark.parametrize("mode", ["required", "verify_ca", "verify_identity"])
def test_required_tls_sends_nothing_to_a_server_without_it(lab, primary, certificates, mode):
    proxy = lab.proxy(primary)
    files = {} if mode == "required" else {"ca": "ca"}
    lab.relay(proxy, tls_settings(certificates, mode, **files)).wait_for_io_error("not offer it")
    assert proxy.connections and proxy.sent_by_clients == b""


@pytest.mark.only("mariadb")
def test_master_ssl_makes_tls_required(primary, relay):
    for is_on in (1, 0):
        relay.sql("STOP REPLICA")
        relay.sql(f"CHANGE MASTER TO MASTER_SSL = {is_on}")
        relay.sql("START REPLICA")
        if is_on:
            relay.wait_for_io_error("TLS is required")
    wait_following(relay, primary, timeline=1)


@pytest.mark.only("mariadb")
@pytest.mark.parametrize("has_own_account", [False, True])
def test_master_ssl_covers_a_diff_on_the_primary_or_with_its_account(lab, secure, has_own_account):
    secure.sql(f"CREATE USER IF NOT EXISTS checker IDENTIFIED BY '{PASSWORD}'")
    account = {"diff.user": "checker", "diff.password": PASSWORD} if has_own_account else {}
    source, target = lab.proxy(secure), lab.proxy(secure)
    relay = lab.relay(source, {"primary.tls.mode": "disabled", **account}).wait_caught_up(secure)
    for statement in ("STOP REPLICA", "CHANGE MASTER TO MASTER_SSL = 1", "START REPLICA"):
        relay.sql(statement)
    wait_following(relay, secure, timeline=1)
    diff = Diff(relay, relay.value(f"CREATE DIFF ON '{target.address}'")).wait("error")
    assert "are one server" in diff.status()["Error"]  # which only both logins can tell
    assert b"sql_big_selects" not in source.sent_by_clients
    assert (b"sql_big_selects" in target.sent_by_clients) == has_own_account


@pytest.mark.parametrize("mode", ["disabled", "required"])
def test_a_diff_sends_statements_longer_than_the_socket_takes(flavour, lab, certificates, mode):
    """Suspects are read again by their keys, so long keys make long statements."""
    site = Site(lab, {"diff.tls.mode": mode}, lambda: tls_server(lab, certificates))
    site.use_new_database().fill(rows=1200, definition="id VARBINARY(2000) PRIMARY KEY, v INT",
                                 values="LPAD(n, 2000, 'k'), n")
    site.drift("UPDATE t SET v = 0 WHERE v % 3 = 0")
    link = lab.proxy(site.replica).narrow()
    diff = site.diff(target=link, method="stream")
    assert diff.findings() == {"t": {"mismatched": 400}}
    assert link.connections == 1 and len(link.sent_by_clients) > 400 * 2000
    assert (b"sql_big_selects" in link.sent_by_clients) == (mode == "disabled")
