"""Compression towards a primary and towards clients, and a user's max_rate."""

import concurrent.futures
import random
import time
from pathlib import Path

import pytest

from harness import PASSWORD, binrelay, installation, run, wait_until
from support.failover_steps import WITNESS, semi_sync_status, wait_for_witnesses
from support.metrics import metric

once = pytest.mark.only("mariadb")
KIB = 1024


def write_noise(primary, rows, size, seed=1):
    """Rows that do not compress."""
    rng = random.Random(seed)
    primary.create_table()
    for _ in range(rows):
        primary.sql("INSERT INTO app.t (n, body) VALUES (0, UNHEX(%s))", rng.randbytes(size).hex())


def with_metrics(lab, settings):
    return {"metrics.listen": lab.port().address, **settings}


def set_max_rate(relay, rate):
    user, = (user for user in relay.config["users"] if user["name"] == "repl")
    user["max_rate"] = rate
    relay.configure({})
    relay.sql("RELOAD")


def stream_of(relay):
    return wait_until(lambda: relay.row("SHOW STREAMS"), "one stream")


# Compression


@pytest.mark.parametrize("method, tls", [
    ("zstd", "preferred"),
    pytest.param("zlib", "disabled", marks=pytest.mark.torture),
    pytest.param("zlib", "preferred", marks=pytest.mark.torture),
    pytest.param("zstd", "disabled", marks=pytest.mark.torture)])
def test_a_witness_mirrors_over_a_compressed_link(lab, primary, method, tls):
    primary.create_table()
    primary.enable_semi_sync()
    link = lab.proxy(primary)
    relay = lab.relay(link, with_metrics(lab, {**WITNESS, "primary.compress": method,
                                               "primary.tls.mode": tls})).wait_caught_up(primary)
    wait_for_witnesses(primary)
    unacknowledged = semi_sync_status(primary, "no_tx")
    with lab.load(primary, writers=4) as load:
        load.wait_for_commits(50)
        primary.sql("FLUSH BINARY LOGS")
        write_noise(primary, 2, 100 * KIB)
        primary.write(1, size=17 << 20)
    relay.assert_mirrors(primary)
    assert semi_sync_status(primary, "no_tx") == unacknowledged
    assert metric(relay, "upstream_reconnects_total") == 0
    assert 200 * KIB < metric(relay, "upstream_link_bytes_total") < link.forwarded < 2 << 20

    has_method = method == "zlib" or primary.value("SELECT VERSION()")[0] in "89"
    assert metric(relay, f'upstream_compression{{method="{method if has_method else "zlib"}"}}')
    assert ("does not offer zstd" in relay.log()) != has_method


@pytest.mark.only("mysql")
def test_an_early_mysql_57_gets_its_acknowledgements_uncompressed(flavour, lab):
    home = Path(installation(flavour, "5.7.20").program("server")).parents[1]
    primary = lab.server(f"--plugin-dir={home}/lib/plugin", version="5.7.20")
    primary.create_table()
    primary.enable_semi_sync(timeout_ms=20_000)
    relay = lab.relay(primary, {**WITNESS, "primary.compress": "zlib"}).wait_caught_up(primary)
    wait_for_witnesses(primary)
    primary.write(20)
    assert semi_sync_status(primary, "no_tx") == "0"
    relay.assert_mirrors(primary)


@pytest.mark.only("mysql")
def test_a_primary_that_offers_no_compression_is_still_mirrored(lab, primary):
    primary.sql("SET GLOBAL protocol_compression_algorithms = 'uncompressed'")
    primary.write(3)
    relay = lab.relay(primary, {"primary.compress": "zstd"})
    relay.assert_mirrors(primary)
    said = "does not offer zstd, so the link's compression is none"
    relay.wait_for_log(said)
    assert said in relay.check_connect().stdout


def test_a_relay_behind_a_relay_takes_each_method_at_a_reload(lab, primary, relay):
    link = lab.proxy(relay)
    second = lab.relay(link).wait_caught_up(primary)
    for method in ("zstd", "zlib", "none"):
        second.configure({"primary.compress": method})
        second.sql("RELOAD")
        wait_until(lambda: stream_of(relay)["Compression"] == method, f"a stream with {method}")
        before = link.forwarded
        primary.write(10, size=100 * KIB)
        second.assert_mirrors(primary)
        stream = stream_of(relay)
        assert (link.forwarded - before < 100 * KIB) == (method != "none")
        assert (stream["Link_Bytes"] < stream["Bytes_Sent"] / 10) == (method != "none")


@once
@pytest.mark.parametrize("method", ["zlib", "zstd"])
def test_a_cut_or_damaged_frame_loses_nothing(lab, primary, relay, method):
    link = lab.proxy(relay)
    second = lab.relay(link, {"primary.compress": method, "primary.tls.mode": "disabled"})
    for done, fault in enumerate([link.cut_after, link.corrupt], 1):
        second.wait_caught_up(primary)
        fault(20 * KIB)
        primary.sql("CREATE DATABASE IF NOT EXISTS app; CREATE TABLE app.t%s (body LONGBLOB); "
                    "INSERT INTO app.t%s VALUES (%s)",
                    done, done, random.Random(done).randbytes(100 * KIB).hex())
        second.assert_mirrors(primary)
        assert link.faults_done == done


@pytest.mark.only("mysql")
def test_mysql_clients_get_zstd_if_they_ask(lab, primary, relay):
    replica = lab.server().replicate_from(relay, compression_algorithms="zstd")
    primary.write(20)
    primary.write(1, size=1 << 20)
    replica.assert_same_data(primary)
    stream = stream_of(relay)
    assert stream["Compression"] == "zstd" and stream["Link_Bytes"] < 100 * KIB

    script = f"SELECT '{'long' * 50_000}' AS a; SHOW BINLOG EVENTS; SELECT 2"
    plain = run(relay.client_command(), input=script).stdout
    for options in (["--compression-algorithms=zstd", "--zstd-compression-level=22"],
                    ["--compression-algorithms=zstd,zlib"]):
        assert run([*relay.client_command(), *options], input=script).stdout == plain

    tool = [*relay.client_command("binlog"), "--read-from-remote-server", relay.binlog_names()[0]]
    assert run([*tool, "--compression-algorithms=zstd"]).stdout == run(tool).stdout


# max_rate. A loaded machine may be slow, so only `make bench` checks that the rate is reached.


@once
def test_the_streams_of_a_user_share_its_rate(lab, primary, relay):
    write_noise(primary, 10, 10 * KIB)
    relay.wait_caught_up(primary)
    set_max_rate(relay, 3 * primary.binlog_position()[1])  # a second for all, a third for each
    expected = [event.raw for event in lab.dump(relay, user="admin").request_file()]
    dumps = [lab.dump(relay) for _ in range(3)]
    began = time.monotonic()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda dump: [event.raw for event in dump.request_file()], dumps))
    assert time.monotonic() - began > 0.9
    assert results == [expected] * 3


@once
def test_the_rate_counts_compressed_bytes_and_a_reload_changes_it(lab, primary, relay):
    primary.create_table()
    set_max_rate(relay, "20KiB")
    second = lab.relay(relay, {"primary.compress": "zstd", "primary.heartbeat": "100ms"})
    primary.write(4, size=1 << 20)  # uncompressed, that would take minutes
    second.assert_mirrors(primary)

    write_noise(primary, 10, 400 * KIB)
    wait_until(lambda: stream_of(relay)["State"] == "throttled", "the stream to be throttled")
    lab.dump(relay, user="admin").request_file().read_all()
    assert stream_of(relay)["Bytes_Behind"] > 1 << 20
    set_max_rate(relay, 0)
    second.assert_mirrors(primary)


@once
def test_heartbeats_pass_the_streams_that_wait(lab, primary):
    write_noise(primary, 2, 300 * KIB)
    relay = lab.relay(primary, with_metrics(lab, {"limits.write_timeout": "100ms"}))
    set_max_rate(relay.wait_caught_up(primary), "1KiB")
    # Each of these takes a second of the rate in its turn.
    for _ in range(20):
        lab.dump(relay).request_file(follow=True)
    behind = lab.dump(relay, heartbeat=0.1).request_file(follow=True)
    idle = lab.dump(relay, heartbeat=0.1).request_file(*primary.binlog_position(), follow=True)

    heartbeats = 0
    behind.socket.settimeout(5)
    while heartbeats < 8:
        heartbeats += idle.next_event(timeout=5).is_heartbeat
        assert behind.socket.recv(1 << 16)
    assert metric(relay, "streams") == 22 and metric(relay, "streams_throttled") >= 20
    assert metric(relay, "streams_link_bytes_total") < 100 * KIB


@pytest.mark.torture
@pytest.mark.parametrize("compressed", [0, 1], ids=["plain", "compressed"])
def test_throttled_replicas_and_relays_never_time_out(lab, primary, relay, compressed):
    """One block takes many times as long as each of them waits for a sign of life."""
    primary.create_table()
    set_max_rate(relay, "24KiB")
    link = lab.proxy(relay)
    second = lab.relay(link, {"primary.compress": "zstd" if compressed else "none",
                              "primary.heartbeat": "100ms"}).wait_caught_up(primary)
    replica = lab.server()
    replica.sql(f"SET GLOBAL slave_net_timeout = 2, slave_compressed_protocol = {compressed}")
    replica.replicate_from(link, heartbeat_period=0.5).wait_caught_up(primary)
    streams = {row["Id"] for row in relay.rows("SHOW STREAMS")}
    write_noise(primary, 1, 150 * KIB)
    replica.assert_same_data(primary)
    second.assert_mirrors(primary)
    assert len(streams) == 2 and {row["Id"] for row in relay.rows("SHOW STREAMS")} == streams


@pytest.mark.torture
@pytest.mark.parametrize("method", ["none", "zstd"])
def test_rates_change_under_a_tls_stream_whose_socket_is_full(lab, primary, relay, method):
    rng = random.Random(19)
    link = lab.proxy(relay)
    second = lab.relay(link, {"primary.compress": method, "primary.tls.mode": "required",
                              "primary.heartbeat": "1m"}).wait_caught_up(primary)
    stream = stream_of(relay)["Id"]
    for round_number in range(10):
        link.stall()
        write_noise(primary, 8, 1 << 20, seed=round_number)
        set_max_rate(relay, rng.choice(["1KiB", "200KiB"]))
        link.resume()
        wait_until(lambda: stream_of(relay)["State"] in ("throttled", "following"), "the new rate")
        set_max_rate(relay, rng.choice([0, "50MiB"]))
        second.wait_caught_up(primary)
    second.assert_mirrors(primary)
    assert stream_of(relay)["Id"] == stream


@once
def test_a_rate_that_is_too_low_is_refused(lab, primary):
    relay = lab.relay(primary, {"users": [{"name": "a", "password": PASSWORD, "max_rate": 20}]},
                      start=False)
    result = binrelay("--config", relay.config_path, "--check")
    assert result.returncode and "users[0].max_rate is too little" in result.stderr
