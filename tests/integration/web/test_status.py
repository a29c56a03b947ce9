"""`binrelay status`, the statements behind it, and the Grafana dashboard."""

import json
import re
import signal

import pytest
import yaml

from harness import ROOT, binrelay, debian_packages, run, wait_until
from harness.certificates import Authority
from support.archived import FolderArchive, flush
from support.watching import WatchedSite
from support.web import Web


def firing(relay):
    return {(row["Alert"], row["Subject"]) for row in relay.rows("SHOW ALERTS", user="monitor")}


def test_the_rules_have_the_words_of_the_alerts_and_of_the_manual(lab):
    rules = yaml.safe_load((ROOT / "packaging/alerts.yml").read_text())["groups"][0]["rules"]
    advice = dict(re.findall(r"^\| `(Binrelay\w+)` \| .*? \| (.*) \|$",
                             (ROOT / "docs/operations.md").read_text(), re.M))
    expected = {rule["alert"]: (rule["labels"]["severity"],
                                re.sub("{{.*}}", "{}", rule["annotations"]["summary"]),
                                re.sub(r"\[(.*?)\]\(.*?\)", r"\1", advice[rule["alert"]]))
                for rule in rules}
    for only_in_prometheus in ("BinrelayDown", "BinrelayReplicaUnchecked"):
        del expected[only_in_prometheus]
    ours = lab.relay(lab.port()).rows("SHOW ALL ALERTS WHERE NOT Firing")
    assert {row["Alert"]: (row["Severity"], row["Summary"], row["Advice"])
            for row in ours} == expected


def test_alerts_fire_on_trouble_and_end_with_it(lab, tmp_path):
    primary, peer, absent = lab.server(), lab.port(), lab.port()
    relay = lab.relay(primary, {"peers.addresses": [peer.address], "peers.user": "admin",
                                "peers.password": "x", "replicas.expected": [absent.address]})
    away = {("BinrelayPeerUnreachable", peer.address), ("BinrelayReplicaMissing", absent.address)}
    wait_until(lambda: firing(relay) == away, "the peer and the replica to be missed")
    cert, key = Authority(tmp_path / "authority").issue("relay")  # for a few days
    relay.configure({"replicas.expected": None, "peers": None, "primary.semi_sync": True,
                     "tls.cert": cert, "tls.key": key, "limits.max_connections": 2})
    relay.sql("RELOAD")
    relay.sql("STOP REPLICA")
    relay.configure({"log.level": "loud"})
    relay.process.send_signal(signal.SIGHUP)
    relay.wait_for_log("cannot reload")
    assert {name.removeprefix("Binrelay") for name, _ in firing(relay)} == {
        "NotMirroring", "NotAcknowledging", "ReloadFailed", "CertificateExpiring",
        "ConnectionsHigh"}


def test_the_screen_and_the_exit_code_follow_the_site(lab, primary):
    relay = lab.relay(primary, {"cluster": "shop"})
    replica = lab.replica(relay)
    primary.write(3)
    replica.wait_caught_up(primary)
    result = relay.command("status")
    assert result.returncode == 0, result.stdout
    assert result.stdout.startswith("shop: binrelay") and "All is well." in result.stdout
    assert f"{primary.address}, mirroring, 0 s behind" in result.stdout
    assert f"{replica.address}, ok, 0 s behind" in result.stdout

    replica.sql("STOP REPLICA SQL_THREAD")
    result = relay.command("status")
    assert result.returncode == 1
    assert re.search(f"CRITICAL +Replication has stopped on {replica.address}.\n"
                     " +its SQL thread has stopped\n +Do: Read", result.stdout)
    primary.sql("SET sql_log_bin = 0; CREATE TABLE app.`a\x1b[2J` (n INT); SET sql_log_bin = 1; "
                "INSERT INTO app.`a\x1b[2J` VALUES (1)")
    replica.sql("START REPLICA")
    wait_until(lambda: r"a\x1b[2J" in relay.command("status").stdout, "the error, as text")
    relay.stop()
    result = relay.command("status")
    assert result.returncode == 2 and "not running" in result.stderr


def test_all_gives_a_line_for_each_file_and_the_worst_exit_code(lab, tmp_path):
    def status():
        result = binrelay("status", "--all", tmp_path)
        return result.returncode, [line.split()[:2] for line in result.stdout.splitlines()]
    assert status() == (2, [])
    primary = lab.server()
    well = lab.relay(primary, {"cluster": "shop"}).wait_caught_up(primary)
    (tmp_path / "shop.yaml").symlink_to(well.config_path)
    (tmp_path / "environment").touch()
    wait_until(lambda: status() == (0, [["shop", "ok"]]), "the relay to mirror")
    (tmp_path / "crm.yaml").symlink_to(lab.relay(lab.port()).config_path)
    assert status() == (1, [["crm", "critical"], ["shop", "ok"]])
    (tmp_path / "off.yaml").symlink_to(lab.relay(primary, start=False).config_path)
    (tmp_path / "typo.yaml").write_text("server_idd: 1")
    assert status() == (2, [["crm", "critical"], ["off", "down"], ["shop", "ok"],
                            ["typo", "unknown"]])
    for wrong in ([], ["--all", "--config", well.config_path], ["--all", "a", "b"]):
        assert binrelay("status", *wrong).returncode == 2


@pytest.mark.torture
def test_a_frozen_relay_is_given_up(lab):
    relay = lab.relay(lab.port())
    relay.process.send_signal(signal.SIGSTOP)
    result = relay.command("status")
    assert result.returncode == 2 and "does not answer in time" in result.stderr


def test_the_dashboards_queries_give_values_on_real_metrics(lab, tmp_path):
    """promtool judges each query, over two real scrapes."""
    site = WatchedSite(lab, {"cluster": "shop", **lab.own(FolderArchive()).settings})

    def scrape():
        site.primary.write(5)
        flush(site.relay, site.primary)
        text = Web(f"http://{site.metrics_port.address}/").get("/metrics").body
        return dict(line.rsplit(" ", 1) for line in text.splitlines() if line[0] != "#")
    before, after = scrape(), scrape()
    inputs = [{"series": re.sub(r"^(\w+){?(.*?)}?$", r'\1{instance="one",\2}', series),
               "values": f"{before.get(series, '_')} {value}"} for series, value in after.items()]

    board = json.loads((ROOT / "packaging/grafana.json").read_text())
    queries = [target["expr"] for panel in board["panels"] for target in panel["targets"]]
    for variable in board["templating"]["list"][1:]:
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        queries.append(f'{selector} and {{{label}!=""}}')
    values = {"$relay": "one", "$cluster": "shop", "$__rate_interval": "2m"}
    queries = [re.sub(r"\$\w+", lambda name: values[name[0]], query) for query in queries]
    checks = [{"expr": f"count(({query}) > -Inf) > bool 0", "eval_time": "1m",
               "exp_samples": [{"labels": "{}", "value": 1}]} for query in queries]
    (tmp_path / "test.yml").write_text(json.dumps(
        {"tests": [{"interval": "1m", "input_series": inputs, "promql_expr_test": checks}]}))
    run([debian_packages("prometheus") / "usr/bin/promtool", "test", "rules",
         tmp_path / "test.yml"])
