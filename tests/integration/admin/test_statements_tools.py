"""Shells, drivers and monitors see an ordinary intermediate primary.

What failover tools send is replayed in test_failover_tools.py.
"""

import os
import random
import re
import sys
import types
from collections import Counter
from pathlib import Path

import pytest

from harness import FLAVOURS, HOST, PASSWORD, SqlError, debian_packages, run, spawn, wait_until
from support.drivers import java_command, percona_command
from support.manual import guide
from support.metrics import fetch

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
def test_a_shell(lab, chain, shell):
    relay = chain.relay
    command = [lab.installation(shell).program("client"), *relay.client_command()[1:]]
    output = run(command + ["--table"], input="status\nUSE information_schema\n"
                 "SELECT COUNT(*) AS dumps FROM processlist WHERE command LIKE 'binlog dump%';\n"
                 "SHOW REPLICA STATUS\\G\nSHOW HELP;\nhelp 'streams'\n")
    assert output.stderr.count("\n") == output.stderr.count("Using a password")
    for pattern in (r"Current user:\s+admin@", r"Server version:.*binrelay", r"Uptime:",
                    r"Client characterset:\s+utf8mb4", r"\| dumps \|\n.*\n\|\s+1 \|",
                    rf"_Port: {chain.primary.port}\n", r"\| SHOW STREAMS ", r"\n +SHOW STREAMS\n"):
        assert re.search(pattern, output.stdout), output.stdout


def test_connector_j(flavour, chain):
    prepares = flavour == "mysql"  # one run takes seconds, and the flavour does not matter here
    url = (f"jdbc:mariadb://{chain.relay.address}/?user=monitor&password={PASSWORD}"
           f"&useServerPrepStmts={str(prepares).lower()}")
    output = run(java_command(
        Path(__file__).with_name("ConnectorJ.java"), url, "SHOW MASTER STATUS",
        "SHOW SLAVE STATUS", "SELECT -1 AS n, 0.5e0 AS r, FROM_UNIXTIME(86400) AS t"))
    name, offset = chain.primary.binlog_position()
    assert {"valid=true", "isolation=4", f"File={name}:String", f"Position={offset}:BigInteger",
            "SQL_Remaining_Delay=null", "n=-1:Long", "r=0.5:Double",
            "t=1970-01-02 00:00:00.0:Timestamp"} <= set(output.stdout.splitlines())


def test_mysqld_exporter(lab, chain, tmp_path):
    program = debian_packages("prometheus-mysqld-exporter") / "usr/bin/prometheus-mysqld-exporter"
    address, log = lab.port().address, tmp_path / "log"
    exporter = spawn([program, f"--web.listen-address={address}", "--collect.binlog_size",
                      "--collect.slave_hosts", "--collect.info_schema.processlist"], log,
                     env={"DATA_SOURCE_NAME": f"monitor:{PASSWORD}@tcp({chain.relay.address})/"})

    def scrape():
        try:
            return fetch(address, "/metrics")[1]
        except OSError:
            return None

    try:
        page = wait_until(scrape)
    finally:
        exporter.kill()
        exporter.wait()
    assert "level=error" not in log.read_text()
    metrics = dict(re.findall(r"^(mysql_\w+)(?:{.*})? (\S+)$", page, re.MULTILINE))
    offset = chain.primary.binlog_position()[1]
    expected = {"up": 1, "exporter_last_scrape_error": 0, "global_variables_read_only": 1,
                "global_status_slaves_connected": 1, "slave_status_slave_io_running": 1,
                "slave_status_seconds_behind_master": 0, "binlog_size_bytes": offset,
                "slave_status_read_master_log_pos": offset, "heartbeat_mysql_slave_hosts_info": 1}
    assert {name: float(metrics[f"mysql_{name}"]) for name in expected} == expected
    assert re.search(r'(?m)^mysql_info_schema_processlist_processes_by_user{mysql_user="repl"} 1$',
                     page), page


@pytest.mark.only("mariadb")
def test_mycli_shows_its_status(chain, tmp_path):
    needs = ("cli-helpers click configobj pkg-resources prompt-toolkit pyaes pygments pyperclip "
             "sqlglot sqlparse tabulate terminaltables wcwidth").split()
    root = debian_packages("mycli", *(f"python3-{name}" for name in needs))
    wait_until(lambda: int(chain.relay.status("Uptime")), "an uptime, which mycli divides by")
    output = run([sys.executable, root / "usr/bin/mycli", "--defaults-file", os.devnull,
                  *chain.relay.client_command()[2:], "--execute", "status"],
                 env={"HOME": str(tmp_path), "LANG": "C.UTF-8",
                      "PYTHONPATH": str(root / "usr/lib/python3/dist-packages")})
    assert re.search(r"Server version:.*binrelay", output.stdout) and not output.stderr


def test_groups_and_sums_are_a_servers(lab, chain):
    """The server gets a copy of the relay's variables in a table, and the same statements."""
    source = "information_schema.global_variables"
    server = lab.server()
    server.sql("CREATE DATABASE d; CREATE TABLE d.v (variable_name TEXT, variable_value TEXT)")
    with server.session().cursor() as cursor:
        cursor.executemany("INSERT INTO d.v VALUES (%s, %s)",
                           chain.relay.sql(f"SELECT * FROM {source}"))
    dice = random.Random(10)
    size = "LENGTH(variable_name)"
    keys = [size, f"{size} MOD 3", "SUBSTRING_INDEX(variable_name, '_', 1)", "variable_value = '1'",
            f"IF({size} > 12, NULL, '')"]
    totals = ["COUNT(*)", f"SUM({size})", f"SUM(IF({size} > 20, -1, NULL))", f"SUM({size} / 4) + 1"]
    for _ in range(60):
        by, values = dice.sample(keys, dice.randint(0, 2)), dice.sample(totals, dice.randint(1, 3))
        text = (f"SELECT {', '.join(by + values)} FROM TABLE WHERE {size} > "
                f"{dice.choice([0, 15, 99])}{' GROUP BY ' if by else ''}{', '.join(by)}")
        assert (Counter(chain.relay.sql(text.replace("TABLE", source)))
                == Counter(server.sql(text.replace("TABLE", "d.v")))), text
    assert len(chain.relay.sql(f"SELECT {size} FROM {source} GROUP BY {size} LIMIT 1, 2")) == 2
    for text, code in (("SUM(SUM(1))", 1111), ("1 WHERE SUM(1)", 1111), ("1 GROUP BY 1", 1235),
                       ("SUM(x) WHERE 0", 1054), ("1 WHERE 0 GROUP BY x", 1054)):
        with pytest.raises(SqlError, match=str(code)):
            chain.relay.sql(f"SELECT {text}")


def dsn_of(server, database="", table=""):
    return f"h={HOST},P={server.port},u=admin,p={PASSWORD}" + (
        f",D={database},t={table}" if table else "")


@pytest.fixture
def percona_site(lab, primary, relay, replica):
    """A table, and the list of replicas that the manual has the user make."""
    primary.sql("CREATE DATABASE shop; CREATE TABLE shop.t (id INT PRIMARY KEY, n INT);"
                "INSERT INTO shop.t VALUES (1, 1), (2, 2)")
    section = guide("connect-tools").split("\n## Percona Toolkit\n")[1]
    recipe = re.search(r"(?s)```sql\n(.*?)```", section)[1]
    primary.sql(recipe.replace("h=db2,P=3306", dsn_of(replica)))
    replica.wait_caught_up(primary)
    assert "`--recursion-method=dsn=h=db1,D=percona,t=dsns`" in section
    return ["--no-version-check", f"--recursion-method=dsn={dsn_of(primary, 'percona', 'dsns')}"]


@pytest.mark.only("mariadb")
def test_pt_table_checksum_finds_drift_behind_a_relay(primary, replica, percona_site):
    replica.sql("SET sql_log_bin = 0; UPDATE shop.t SET n = 7 WHERE id = 2; SET sql_log_bin = 1")
    output = run(percona_command("pt-table-checksum", *percona_site, "--no-check-binlog-format",
                                 "--databases=shop", dsn_of(primary)), check=False)
    assert (output.returncode, output.stderr) == (16, "")  # its code for a table that differs
    assert re.search(r"(?m)^\S+ +0 +1 +2 .* shop.t$", output.stdout), output.stdout


@pytest.mark.only("mariadb")
def test_pt_online_schema_change_alters_a_table_behind_a_relay(primary, relay, replica,
                                                               percona_site):
    def alter(column, *options):
        return run(percona_command("pt-online-schema-change", *options, "--execute", "--alter",
                                   f"ADD {column} INT", dsn_of(primary, "shop", "t")), check=False)

    discovering = ["--no-version-check", "--recursion-method=hosts"]
    refused = alter("a", *discovering)
    assert refused.returncode and "--recursion-method=dsn" in refused.stdout + refused.stderr
    for column, options in (("b", percona_site), (
            "c", [*discovering, f"--skip-check-slave-lag=h={HOST},P={relay.port}"])):
        output = alter(column, *options)
        assert output.returncode == 0, output.stderr
        assert "Found 1 slaves" in output.stdout and f":{replica.port}\n" in output.stdout
    replica.assert_same_data(primary)
    assert list(replica.row("SELECT * FROM shop.t LIMIT 1")) == ["id", "n", "b", "c"]


def test_pt_slave_find_walks_the_chain(flavour, lab):
    version = "8.0.33" if flavour == "mysql" else None  # it says SLAVE, which 8.4 refuses
    primary = lab.server(version=version)
    primary.write(1)
    relay = lab.relay(primary).wait_caught_up(primary)
    replicas = [lab.replica(relay, version=version) for _ in range(2)]
    for replica in replicas:
        replica.wait_caught_up(primary)

    output = run(percona_command("pt-slave-find", "--recursion-method=hosts", dsn_of(primary)))
    assert output.stderr == ""
    tree = re.findall(r"^( *(?:\+- )?)127.0.0.1:(\d+)$", output.stdout, re.MULTILINE)
    assert sorted((len(indent), int(port)) for indent, port in tree) == sorted(
        [(0, primary.port), (3, relay.port), *((6, replica.port) for replica in replicas)])
    assert re.search(r"Is a slave, has 2 slaves connected, is read_only", output.stdout)


def test_orchestrator_finds_no_group_and_no_semi_sync(chain):
    assert chain.relay.sql("SELECT MEMBER_ID, MEMBER_ROLE FROM performance_schema."
                           "replication_group_members WHERE MEMBER_STATE != 'OFFLINE'") == []
    for kind, name in (("variables", "rpl_semi_sync_slave_enabled"),
                       ("status", "Rpl_semi_sync_slave_status")):
        assert (name, "OFF") in chain.relay.sql(f"show global {kind} like 'rpl_semi_sync_%'")


def test_orchestrator_switches_semi_sync_but_not_read_only(primary, relay):
    primary.enable_semi_sync()
    relay.sql("set global rpl_semi_sync_master_enabled=0")
    for setting, state in ((1, "ON"), (0, "OFF")):
        relay.sql(f"set @@global.rpl_semi_sync_slave_enabled={setting}")
        wait_until(lambda: relay.status("Rpl_semi_sync_slave_status") == state, state)
    wait_until(lambda: "semi-sync" in relay.replica_status()["Slave_SQL_Running_State"])
    assert relay.status("Binrelay_semi_sync_missed") == "ON"

    with pytest.raises(SqlError, match="always read-only"):
        relay.sql("set global read_only = false")
    assert relay.value("select @@read_only") == 1


@pytest.mark.only("mariadb")
def test_the_suffix_that_maxscale_looks_for_does_not_grow_along_a_chain(lab, chain):
    source = chain.primary
    for _ in range(2):
        source = lab.relay(source, {"version_suffix": "-binlogrouter"}).wait_caught_up(source)
        assert source.value("SELECT VERSION()").count("binlogrouter") == 1
