"""The HTTP endpoint and the alert rules, judged by promtool."""

import contextlib
import json
import re
import signal
import socket
import ssl

import pytest
import yaml

from harness import HOST, PASSWORD, ROOT, TIMEOUT, binrelay, debian_packages, run, wait_until
from harness.certificates import Authority
from support.metrics import fetch, metrics
from support.web import read_to_end

ALERTS = ROOT / "packaging/alerts.yml"


class Endpoint:
    def __init__(self, lab, source, settings=None):
        self.port = lab.port().port
        settings = {"metrics.listen": f"{HOST}:{self.port}", **(settings or {})}
        self.relay = lab.relay(source, settings)

    def get(self, path, method="GET"):
        return fetch(f"{HOST}:{self.port}", path, method)

    def samples(self):
        return metrics(self.relay)

    def connect(self):
        return socket.create_connection((HOST, self.port), TIMEOUT)


@pytest.fixture(scope="module")
def promtool():
    return debian_packages("prometheus") / "usr/bin/promtool"


@pytest.fixture
def lonely(lab):
    """The endpoint of a relay that has never reached its primary."""
    return Endpoint(lab, lab.port())


def test_metrics_tell_the_truth(lab, primary, promtool):
    odd_name = 'a"b\\ü} 1'
    endpoint = Endpoint(lab, primary, {"users": [
        {"name": "admin", "password": PASSWORD, "role": "admin"},
        {"name": "repl", "password": PASSWORD}, {"name": odd_name, "password": PASSWORD}]})
    relay = endpoint.relay
    replica = lab.replica(relay)
    primary.write(1)
    primary.rotate()
    replica.wait_caught_up(primary)
    tail = lab.dump(relay, user=odd_name)
    tail.request_file(*relay.wait_caught_up(primary).binlog_position(), follow=True)
    wait_until(lambda: endpoint.samples()["streams"] == 2, "both streams")
    before = endpoint.samples()
    primary.write(50)
    replica.wait_caught_up(primary)

    def settled():
        now = endpoint.samples()
        assert now["binlog_unsynced_bytes"] == 0
        assert now["binlog_bytes"] == sum(map(len, relay.stored_files().values()))
        assert [lag for name, lag in now.items() if name.startswith("stream_behind")] == [0] * 4
        return now
    after = wait_until(settled, "the streams and the sync")
    appended = "binlog_appended_transactions_total"
    assert after[appended] - before[appended] == 50
    assert after["binlog_files"] == len(relay.stored_files()) == 2
    assert after[f'upstream_state{{primary="{primary.address}",state="mirroring"}}'] == 1
    assert after["connections"] == 3
    assert 0 < after["disk_free_bytes"] < after["disk_size_bytes"]
    assert 0 < after["loop_longest_turn_seconds"] <= after["loop_turn_seconds_sum"]
    for name in ("binlog_sync", "stream_lookup", "loop_turn"):
        assert after[f'{name}_seconds_bucket{{le="+Inf"}}'] == after[f"{name}_seconds_count"] > 0
    text = endpoint.get("/metrics")[1]
    assert f'stream_behind_bytes{{server_id="{replica.server_id}",host="{HOST}",user="repl"' in text
    assert r'user="a\"b\\ü} 1"' in text
    run([promtool, "check", "metrics"], input=text)


def test_a_stalled_stream_shows_its_lag(lab):
    primary = lab.server()
    endpoint = Endpoint(lab, primary)
    start = endpoint.relay.wait_caught_up(primary).binlog_position()
    lab.dump(endpoint.relay).request_file(*start, follow=True)
    primary.write(30, size=1_000_000)
    endpoint.relay.wait_caught_up(primary)
    [behind] = [value for name, value in endpoint.samples().items()
                if name.startswith("stream_behind_bytes")]
    assert 10_000_000 < behind < 31_000_000


def test_the_oldest_event_and_the_certificates_end_follow_a_purge_and_a_reload(lab, tmp_path):
    primary = lab.server()
    endpoint = Endpoint(lab, primary)

    def first_event_time(name):
        """An event starts with its time, and the first comes after four bytes of magic."""
        return int.from_bytes((primary.binlog_dir / name).read_bytes()[4:8], "little")
    first = primary.binlog_position()[0]
    primary.sql("SET timestamp = 2000000000")
    second = primary.rotate()
    primary.sql("SET timestamp = DEFAULT")
    endpoint.relay.wait_caught_up(primary)
    oldest = "binlog_oldest_event_timestamp_seconds"
    assert endpoint.samples()[oldest] == first_event_time(first)
    endpoint.relay.sql("PURGE BINARY LOGS TO %s", second)
    assert endpoint.samples()[oldest] == first_event_time(second) != first_event_time(first)

    cert, key = Authority(tmp_path / "authority").issue("relay")
    endpoint.relay.configure({"tls.cert": cert, "tls.key": key})
    endpoint.relay.sql("RELOAD")
    end = run(["openssl", "x509", "-noout", "-enddate", "-in", cert]).stdout.strip()
    assert endpoint.samples()["tls_certificate_expiry_timestamp_seconds"] == \
        ssl.cert_time_to_seconds(end.removeprefix("notAfter="))


def test_readiness_follows_the_link(lab):
    primary = lab.server()
    endpoint = Endpoint(lab, primary, {"primary.password": "not the password"})
    wait_until(lambda: "Access denied" in endpoint.get("/readyz")[1], "the reason")
    assert endpoint.get("/readyz")[0] == 503
    assert endpoint.get("/healthz") == (200, "alive\n")
    assert endpoint.samples()["upstream_mirroring"] == 0

    endpoint.relay.configure({"primary.password": PASSWORD})
    endpoint.relay.sql("RELOAD")
    wait_until(lambda: endpoint.get("/readyz")[0] == 200, "readiness")
    assert endpoint.samples()["upstream_mirroring"] == 1

    primary.enable_semi_sync(timeout_ms=1)
    wait_until(lambda: endpoint.samples()["semi_sync_not_acknowledged"] == 1, "the missed acks")

    endpoint.relay.sql("STOP REPLICA")
    status, body = endpoint.get("/readyz")
    assert status == 503 and "state: stopped" in body


def test_a_refused_reload_shows_until_one_succeeds(lonely):
    lonely.relay.configure({"log.level": "loud"})
    lonely.relay.process.send_signal(signal.SIGHUP)
    wait_until(lambda: lonely.samples()["reload_failed"] == 1, "the failure")
    lonely.relay.configure({"log.level": "info"})
    lonely.relay.command("admin", "RELOAD", check=True)
    assert lonely.samples()["reload_failed"] == 0


def test_bad_requests_get_an_error(lonely):
    assert lonely.get("/other")[0] == 404
    assert lonely.get("/healthz?probe=1", "HEAD") == (200, "")
    for request in (b"POST /metrics HTTP/1.1\r\n\r\n", b"\x16\x03\x01 no HTTP\r\n\r\n",
                    b"GET /metrics HTTP/1.1\r\nContent-Length: 9999999999\r\n\r\n",
                    b"GET /" + b"x" * 20_000):
        with lonely.connect() as connection:
            connection.sendall(request)
            assert re.match(rb"HTTP/1\.\d (4\d\d|501) ", read_to_end(connection)), request[:40]
    assert lonely.get("/healthz")[0] == 200


def test_idle_connections_are_capped_and_lock_nobody_out(lonely):
    with contextlib.ExitStack() as stack:
        idle = [stack.enter_context(lonely.connect()) for _ in range(100)]
        assert lonely.get("/healthz")[0] == 200
        for connection in idle[:100 - 32]:
            connection.settimeout(5)  # well inside the time that any connection is given
            assert read_to_end(connection) == b""
        lonely.relay.stop()


def test_a_port_in_use_stops_the_start(lab, lonely):
    second = lab.relay(lab.port(), {"metrics.listen": f"{HOST}:{lonely.port}"}, start=False)
    result = binrelay("--config", second.config_path)
    assert result.returncode == 1
    assert re.search(f"metrics.listen.*{lonely.port}.*in use", result.stderr)
    assert "`listen`" not in result.stderr


def test_the_docs_and_alerts_name_the_real_metrics(lonely, promtool):
    text = lonely.get("/metrics")[1]
    run([promtool, "check", "metrics"], input=text)
    declared = re.findall(r"^# HELP (\w+) (.*)\n# TYPE \w+ (\w+)$", text, re.M)
    page = (ROOT / "docs/metrics.md").read_text().splitlines()
    assert sorted(row for row in page if row.startswith("| `binrelay_")) == sorted(
        f"| `{name}` | {kind} | {meaning} |" for name, meaning, kind in declared)

    used = re.findall(r"\bbinrelay_\w+", ALERTS.read_text())
    assert {re.sub("_(bucket|sum)$", "", name) for name in used} <= {row[0] for row in declared}
    explained = re.findall(r"^\| `(Binrelay\w+)`", (ROOT / "docs/operations.md").read_text(), re.M)
    assert explained == re.findall(r"alert: (\w+)", ALERTS.read_text())


def test_each_alert_fires_on_trouble_and_only_then(promtool, tmp_path):
    # A series: its values each minute on a sound relay, and on one where everything is wrong.
    zero, one = "0+0x30", "1+0x30"
    series = {
        "upstream_mirroring": (one, zero), "upstream_refused": (zero, one),
        "upstream_disk_fault": (zero, one), "semi_sync_enabled": (one, one),
        "semi_sync_acknowledging": (one, zero), "upstream_lag_seconds": (one, "0+60x30"),
        "stream_behind_seconds": (one, "0+60x30"), "disk_free_bytes": ("50+0x30", "5+0x30"),
        "disk_size_bytes": ("100+0x30", "100+0x30"), "index_failing": (zero, one),
        'binlog_sync_seconds_bucket{le="0.01"': ("0+100x30", "0+90x30"),
        'binlog_sync_seconds_bucket{le="1"': ("0+100x30", "0+100x30"),
        'binlog_sync_seconds_bucket{le="+Inf"': ("0+100x30", "0+100x30"),
        "loop_turn_seconds_sum": ("0+30x30", "0+58x30"), "connections": (one, "95+0x30"),
        "connections_limit": ("100+0x30", "100+0x30"), "reload_failed": (zero, one),
        "gaps_expired": (zero, one), "gaps_lost": (zero, one), "gaps_open": (one, one),
        "gap_oldest_age_seconds": (one, "0+60x30"), "gap_tracking_incomplete": (zero, one),
        "diff_last_clean_timestamp_seconds": (one, "-700000+0x30"),
        # Neither has had a clean diff of this target, but the sound relay has only just begun.
        'diff_last_clean_timestamp_seconds{target="new"': (zero, zero),
        'diff_first_timestamp_seconds{target="new"': (one, "-700000+0x30"),
        "diff_last_mismatch": (zero, one), "damaged_files": (zero, one),
        "promotion_unfinished": (zero, one), "peer_reachable": (one, zero),
        "archive_failing": (zero, one), "archive_behind_seconds": (one, "0+60x30"),
        "archive_damaged_reads_total": (zero, "0+1x30"),
        **{f'replica_state{{target="{state}",state="{state}"': (zero, one)
           for state in ("missing", "stopped", "drifted", "errant", "lagging")},
        'replica_answering{target="db2"': (one, "1 0+0x29"),
        'replica_answering{target="missing"': (one, "1 0+0x29"),
        'replica_answering{target="no account"': (zero, zero),
        "watch_lag_seconds": (one, "0+60x30"), "watch_held_up": (zero, one),
        "binlog_oldest_event_timestamp_seconds": ("-90000+60x30", "-3600+60x30"),
        'binlog_oldest_event_timestamp_seconds{relay="new"': (zero, zero),
        "tls_certificate_expiry_timestamp_seconds": ("2000000+0x30", "1000000+0x30"),
    }
    series = {"up": (one, zero), **{f"binrelay_{name}": pair for name, pair in series.items()}}
    inputs = [{"series": f'{name}{"," if "{" in name else "{"}job="binrelay",instance="{which}"}}',
               "values": values}
              for name, pair in series.items() for which, values in zip(("sound", "bad"), pair)]
    alerts = [rule["alert"] for rule in yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]]
    expected = [{"labels": f'{{alertname="{name}",instance="bad"}}',
                 "value": 2 if name == "BinrelayNoCleanDiff" else 1} for name in alerts]
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": [{
        "interval": "1m", "input_series": inputs, "promql_expr_test": [{
            "expr": 'count by (alertname, instance) (ALERTS{alertstate="firing"})',
            "eval_time": "30m", "exp_samples": expected}]}]}))
    run([promtool, "check", "rules", ALERTS])
    run([promtool, "test", "rules", tmp_path / "test.yml"])
