"""Shells, drivers, monitors and failover tools see an ordinary intermediate primary."""

import os
import re
import shutil
import types
import urllib.request
from pathlib import Path

import pytest

from harness import (FLAVOURS, HOST, PASSWORD, TIMEOUT, Missing, SqlError, debian_packages,
                     installation, run, spawn, wait_until)

pytestmark = pytest.mark.usefixtures("flavour")


@pytest.fixture(scope="module")
def chain(module_lab):
    primary = module_lab.server()
    primary.write(3)
    relay = module_lab.relay(primary).wait_caught_up(primary)
    replica = module_lab.replica(relay)
    replica.wait_caught_up(primary)
    return types.SimpleNamespace(primary=primary, relay=relay, replica=replica)


@pytest.mark.parametrize("shell", FLAVOURS)
def test_a_shell(chain, shell):
    relay = chain.relay
    command = [installation(shell).program("client"), *relay.client_command()[1:]]
    output = run(command + ["--table"], input="status\nUSE information_schema\n"
                 "SELECT COUNT(*) AS dumps FROM processlist WHERE command LIKE 'binlog dump%';\n"
                 "SHOW REPLICA STATUS\\G\nSHOW HELP;\nhelp 'streams'\n")
    assert output.stderr.count("\n") == output.stderr.count("Using a password")
    for pattern in (r"Current user:\s+admin@", r"Server version:.*binrelay", r"Uptime:",
                    r"Server characterset:\s+utf8mb4", r"\| dumps \|\n.*\n\|\s+1 \|",
                    rf"_Port: {chain.primary.port}\n", r"\| SHOW STREAMS "):
        assert re.search(pattern, output.stdout), output.stdout


def test_connector_j(chain):
    if not shutil.which("java"):
        raise Missing("install default-jre-headless to run this test")
    jar = debian_packages("libmariadb-java") / "usr/share/java/mariadb-java-client.jar"
    url = f"jdbc:mariadb://{chain.relay.address}/?user=monitor&password={PASSWORD}"
    output = run(["java", "-XX:TieredStopAtLevel=1", "-cp", jar,
                  Path(__file__).with_name("ConnectorJ.java"), url, "SHOW MASTER STATUS",
                  "SHOW SLAVE STATUS", "SELECT -1 AS n, 0.5e0 AS r, FROM_UNIXTIME(86400) AS t"])
    name, offset = chain.primary.binlog_position()
    assert {"valid=true", "isolation=4", f"File={name}:String", f"Position={offset}:BigInteger",
            "SQL_Remaining_Delay=null", "n=-1:Long", "r=0.5:Double",
            "t=1970-01-02 00:00:00.0:Timestamp"} <= set(output.stdout.splitlines())


def test_mysqld_exporter(lab, chain, tmp_path):
    program = debian_packages("prometheus-mysqld-exporter") / "usr/bin/prometheus-mysqld-exporter"
    address, log = lab.port().address, tmp_path / "log"
    exporter = spawn([program, f"--web.listen-address={address}", "--collect.binlog_size",
                      "--collect.slave_hosts"], log,
                     env={"DATA_SOURCE_NAME": f"monitor:{PASSWORD}@tcp({chain.relay.address})/"})
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def scrape():
        try:
            return direct.open(f"http://{address}/metrics", timeout=TIMEOUT).read().decode()
        except OSError:
            return None

    try:
        metrics = dict(re.findall(r"^(mysql_\w+)(?:{.*})? (\S+)$", wait_until(scrape), re.MULTILINE))
    finally:
        exporter.kill()
        exporter.wait()
    assert "level=error" not in log.read_text()
    offset = chain.primary.binlog_position()[1]
    expected = {"up": 1, "exporter_last_scrape_error": 0, "global_variables_read_only": 1,
                "global_status_slaves_connected": 1, "slave_status_slave_io_running": 1,
                "slave_status_seconds_behind_master": 0, "binlog_size_bytes": offset,
                "slave_status_read_master_log_pos": offset, "heartbeat_mysql_slave_hosts_info": 1}
    assert {name: float(metrics[f"mysql_{name}"]) for name in expected} == expected


def test_pt_slave_find_walks_the_chain(flavour, lab):
    if run(["perl", "-MDBD::mysql", "-e1"], check=False).returncode != 0:
        raise Missing("install libdbd-mysql-perl to run this test")
    version = "8.0.33" if flavour == "mysql" else None  # it says SLAVE, which 8.4 refuses
    primary = lab.server(version=version)
    primary.write(1)
    relay = lab.relay(primary).wait_caught_up(primary)
    replicas = [lab.replica(relay, version=version) for _ in range(2)]
    for replica in replicas:
        replica.wait_caught_up(primary)

    output = run(["perl", debian_packages("percona-toolkit") / "usr/bin/pt-slave-find",
                  "--config", os.devnull, "--recursion-method=hosts",
                  f"h={HOST},P={primary.port},u=admin,p={PASSWORD}"])
    assert output.stderr == ""
    tree = re.findall(r"^( *(?:\+- )?)127.0.0.1:(\d+)$", output.stdout, re.MULTILINE)
    assert sorted((len(indent), int(port)) for indent, port in tree) == sorted(
        [(0, primary.port), (3, relay.port), *((6, replica.port) for replica in replicas)])
    assert re.search(r"Is a slave, has 2 slaves connected, is read_only", output.stdout)


def test_orchestrators_discovery(flavour, chain):
    relay = chain.relay
    assert int(relay.row("show global status like 'Uptime'")["Value"]) >= 0
    facts = relay.sql(
        "select @@global.hostname, ifnull(@@global.report_host, ''), @@global.server_id, "
        "@@global.version, @@global.version_comment, @@global.read_only, @@global.binlog_format, "
        "@@global.log_bin, @@global.log_slave_updates")[0]
    assert facts[:3] == (chain.primary.value("SELECT @@hostname"), HOST, relay.server_id)
    assert facts[5:] == (1, "ROW", 1, 1) and "maxscale" not in str(facts).lower()
    assert relay.sql("show master status")[0][:2] == chain.primary.binlog_position()
    assert relay.row("show slave status")["Master_Port"] == chain.primary.port
    assert relay.row("show slave hosts")["Port"] == chain.replica.port
    for kind, name in (("variables", "rpl_semi_sync_slave_enabled"),
                       ("status", "Rpl_semi_sync_slave_status")):
        assert (name, "OFF") in relay.sql(f"show global {kind} like 'rpl_semi_sync_%'")
    assert relay.rows(
        "select substring_index(host, ':', 1) as slave_hostname from information_schema.processlist"
        " where command IN ('Binlog Dump', 'Binlog Dump GTID')") == [{"slave_hostname": HOST}]
    if flavour == "mysql":
        facts = relay.sql(
            "select @@global.gtid_mode, @@global.server_uuid, @@global.gtid_executed, "
            "@@global.gtid_purged, @@global.master_info_repository = 'TABLE', "
            "@@global.binlog_row_image")[0]
        assert facts == ("ON", chain.replica.replica_status()["Master_UUID"],
                         chain.primary.gtid_position(), "", 0, "FULL")
        assert relay.sql("SELECT MEMBER_ID, MEMBER_ROLE FROM performance_schema."
                         "replication_group_members WHERE MEMBER_STATE != 'OFFLINE'") == []


def test_orchestrators_changes(flavour, lab, primary, relay):
    primary.write(1)
    name = primary.rotate()
    by_gtid = {"mariadb": "master_use_gtid=slave_pos", "mysql": "master_auto_position=1"}[flavour]
    change = f"change master to master_host='{HOST}', master_port={primary.port}"
    for statement in (
            "stop slave io_thread", "stop slave sql_thread", "stop slave", change,
            f"{change}, {by_gtid}",
            f"change master to master_user='repl', master_password='{PASSWORD}'",
            "start slave sql_thread", "start slave io_thread", "start slave",
            "set global read_only = true", "set global rpl_semi_sync_master_enabled=0"):
        relay.sql(statement)
    relay.wait_caught_up(primary)
    assert relay.value("select master_pos_wait(%s, %s)", *primary.binlog_position()) == 0
    relay.sql(f"purge binary logs to '{name}'")
    assert relay.binlog_names() == [name]
    relay.sql(f"kill query {lab.own(relay.connect()).thread_id()}")

    primary.enable_semi_sync()
    for setting, state in ((1, "ON"), (0, "OFF")):
        relay.sql(f"set @@global.rpl_semi_sync_slave_enabled={setting}")
        wait_until(lambda: relay.status("Rpl_semi_sync_slave_status") == state, state)

    for promotion in ("set global read_only = false", "reset slave /*!50603 all */", "reset master"):
        with pytest.raises(SqlError, match="promot"):
            relay.sql(promotion)
    assert relay.value("select @@read_only") == 1


@pytest.mark.only("mariadb")
def test_maxscales_monitor(lab, chain):
    primary = chain.primary
    relay = lab.relay(primary, {"version_suffix": "-binlogrouter"}).wait_caught_up(primary)
    second = lab.relay(relay, {"version_suffix": "-binlogrouter"}).wait_caught_up(primary)
    assert second.value("SELECT VERSION()").count("binlogrouter") == 1
    position = primary.gtid_position()
    assert relay.sql("SELECT @@global.server_id, @@read_only, @@global.gtid_domain_id;") == [
        (relay.server_id, 1, 0)]
    assert relay.sql("SELECT @@gtid_current_pos, @@gtid_binlog_pos;") == [(position, position)]
    assert relay.sql("SELECT @@gtid_strict_mode, @@log_bin, @@log_slave_updates;") == [(0, 1, 1)]

    def poll():
        row = relay.row("SHOW ALL SLAVES STATUS;")
        return [row[name] for name in ("Connection_name", "Slave_IO_Running", "Slave_SQL_Running",
                                       "Master_Server_Id", "Seconds_Behind_Master", "Gtid_IO_Pos")]

    limit = "SET STATEMENT max_statement_time=3 FOR "
    relay.sql(limit + "STOP SLAVE '';")
    assert poll() == ["", "No", "No", primary.server_id, None, position]
    relay.sql(limit + f"CHANGE MASTER '' TO MASTER_HOST = '{HOST}', MASTER_PORT = {primary.port}, "
              "MASTER_USE_GTID = current_pos, MASTER_USER = 'repl', "
              f"MASTER_PASSWORD = '{PASSWORD}';")
    relay.sql(limit + "START SLAVE '';")
    wait_until(lambda: poll() == ["", "Yes", "Yes", primary.server_id, 0, position], "the link")


def test_replication_managers_polls(flavour, chain):
    schema = {"mariadb": "information_schema", "mysql": "performance_schema"}[flavour]
    for table, name, value in (("global_variables", "READ_ONLY", "ON"),
                               ("global_status", "SLAVES_CONNECTED", "1")):
        assert {"variable_name": name, "value": value} in chain.relay.rows(
            "SELECT /*replication-manager*/ UPPER(Variable_name) AS variable_name, "
            f"UPPER(Variable_Value) AS value FROM {schema}.{table}")
    assert chain.relay.rows("SELECT COUNT(*) AS n FROM INFORMATION_SCHEMA.PROCESSLIST "
                            "WHERE command LIKE 'binlog dump%'") == [{"n": 1}]
