"""The procedures of docs/guides/, with the statements and options that they give."""

import contextlib
import re

from harness import SqlError, binrelay, run, wait_until
from support.manual import documented_sql, guide, point_at


def test_the_documented_grants_are_enough(lab, primary):
    primary.sql("SET sql_log_bin = 0")
    primary.sql(documented_sql("Grants", primary.flavour).replace("'repl'", "'least'"))
    primary.sql("SET sql_log_bin = 1")
    relay = lab.relay(primary, {"primary.user": "least", "primary.password": "secret"})
    relay.check_connect(check=True)
    primary.write(10)
    relay.assert_mirrors(primary)


def test_an_existing_replica_moves_behind_the_relay_and_back(lab, primary):
    replica = lab.replica(primary)
    primary.write(10)
    replica.wait_caught_up(primary)
    load = lab.load(primary)
    relay = lab.relay(primary)
    wait_until(lambda: relay.replica_status().get("Slave_IO_Running") == "Yes", "the link")
    point_at(replica, relay)
    load.wait_for_commits(20)
    load.stop()
    primary.write(10)
    replica.assert_same_data(primary)
    assert [row["Server_Id"] for row in relay.rows("SHOW STREAMS")] == [replica.server_id]

    point_at(replica, primary)
    relay.stop()
    primary.write(10)
    replica.assert_same_data(primary)


def test_a_new_replica_is_built_from_a_dump(lab, primary, relay):
    primary.write(20)
    primary.rotate()
    relay.wait_caught_up(primary)
    relay.sql("CREATE PIN 'db4' AT %s FOR '24h'", relay.gtid_position())
    tool = primary.installation.programs["dump"]
    page = guide("add-a-replica")
    options = re.search(rf"^{tool} -h db1 -u admin -p (.*) > dump.sql$", page, re.M).group(1)
    dump = run([*primary.client_command("dump"), *options.split()]).stdout

    # While the dump is restored, the log moves on and only the pin keeps what comes after it.
    primary.write(20)
    newest = primary.rotate()
    primary.write(20)
    relay.wait_caught_up(primary)
    primary.purge_to(newest)
    with contextlib.suppress(SqlError):
        relay.sql("PURGE BINARY LOGS TO %s", newest)

    replica = lab.server()
    run(replica.client_command(), input=dump)
    point_at(replica, relay)
    replica.assert_same_data(primary)
    relay.sql("DELETE PIN 'db4'")
    assert relay.rows("SHOW PINS") == []


def test_a_copy_without_the_index_is_a_backup(lab, primary, relay):
    primary.write(20)
    newest = primary.rotate()
    relay.wait_caught_up(primary).stop()
    primary.drop_connections(dumps_only=True)
    primary.purge_to(newest)
    restored = lab.relay(primary, start=False)
    restored.data_dir.mkdir()
    archive = relay.folder / "backup.tar"
    run(["tar", "-C", relay.data_dir, "--exclude=./index", "-cf", archive, "."])
    run(["tar", "-C", restored.data_dir, "-xf", archive])
    binrelay("verify", restored.data_dir, check=True)
    primary.write(20)
    lab.replica(restored.start()).assert_same_data(primary)


def follow_section(name, heading, primary, relay):
    """Runs the section's SQL on the primary, and gives the relay that account's password file."""
    section = guide(name).split(f"\n## {heading}\n")[1]
    block = re.search(r"(?s)```sql\n(.*?)```", section)[1]
    for statement, flavour in re.findall(r"\s*([^;]+);(?: +-- (\w+).*)?", block):
        if flavour.lower() in ("", primary.flavour):
            primary.sql(statement)
    user, password = re.search(r"CREATE USER (\w+) IDENTIFIED BY '(.*)'", block).groups()
    (relay.folder / user).write_text(password)
    return {"user": user, "password_file": str(relay.folder / user)}


def test_a_replica_is_repaired_and_promoted_with_the_documented_accounts(lab, primary, relay):
    primary.sql("CREATE DATABASE shop; CREATE TABLE shop.orders (id INT PRIMARY KEY);"
                "INSERT INTO shop.orders VALUES (1), (2)")
    accounts = {"diff.repair": follow_section("check-replicas", "Repair the rows", primary, relay),
                "failover": follow_section("fail-over", "Prepare once", primary, relay)}
    relay.configure({f"{section}.{key}": value for section, account in accounts.items()
                     for key, value in account.items()})
    relay.sql("RELOAD")
    replica = lab.replica(relay)
    replica.wait_caught_up(primary)
    replica.sql("SET sql_log_bin = 0; DELETE FROM shop.orders WHERE id = 2; SET sql_log_bin = 1;"
                "SET GLOBAL read_only = ON")

    relay.command("diff", "--repair", replica.address, "shop.*", check=True)
    assert replica.value("SELECT COUNT(*) FROM shop.orders") == 2
    relay.command("promote", "--dry-run", replica.address, check=True)
    relay.command("promote", replica.address, check=True)
    replica.sql("INSERT INTO shop.orders VALUES (3)")
    primary.assert_same_data(replica)
