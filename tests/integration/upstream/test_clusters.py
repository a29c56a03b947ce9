"""Members of a running Galera cluster or replication group as the primary."""

import itertools
import shutil

import pytest

from harness import PASSWORD, SqlError, wait_until
from support.failover_steps import switch
from support.metrics import metric

DOMAIN = 5
GROUP = "aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa"
VIEWS = "bbbbbbbb-bbbb-bbbb-bbbb-bbbbbbbbbbbb"
ERRANT = "eeeeeeee-eeee-eeee-eeee-"  # how the uuids of errant transactions begin

# A state transfer that passes only the cluster's position, through a named pipe.
NO_DATA_TRANSFER = """#!/bin/sh
while [ $# -gt 0 ]; do
    case $1 in
    --role) role=$2 ;; --gtid) gtid=$2 ;; --gtid-domain-id) domain=$2 ;;
    esac
    shift
done
pipe=$(dirname "$0")/position
if [ "$role" = joiner ]; then
    mkfifo "$pipe" && echo "ready here" && timeout 60 cat "$pipe"
else
    echo "$gtid $domain" > "$pipe" && echo "done $gtid"
fi
"""


@pytest.fixture(autouse=True)
def state_transfer(tmp_path, monkeypatch):
    script = tmp_path / "wsrep_sst_nodata"
    script.write_text(NO_DATA_TRANSFER)
    script.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")


def wait_until_synced(node):
    wait_until(lambda: node.status("wsrep_local_state_comment") == "Synced", "the node to join")
    return node


def galera_node(lab, joins=None):
    """A node that joins begins with a copy of the other's data, so the transfer needs no rsync."""
    group_port, transfer_port = lab.port(), lab.port()
    node = lab.server(start=False)
    node.group_address = group_port.address
    node.options += [
        "--wsrep-on", f"--wsrep-provider={node.installation.galera_provider()}",
        f"--wsrep-cluster-address=gcomm://{joins.group_address if joins else ''}",
        f"--wsrep-node-address={group_port.address}", "--wsrep-sst-method=nodata",
        f"--wsrep-provider-options=gmcast.listen_addr=tcp://{group_port.address};"
        f"ist.recv_addr={transfer_port.address};gcache.size=4M;"
        "evs.suspect_timeout=PT60S;evs.inactive_timeout=PT90S;evs.install_timeout=PT75S",
        "--innodb-autoinc-lock-mode=2", "--wsrep-gtid-mode", f"--wsrep-gtid-domain-id={DOMAIN}",
        f"--gtid-domain-id={node.server_id}", f"--server-id={(joins or node).server_id}"]
    if joins:
        joins.stop()
        shutil.copytree(joins.data_dir, node.data_dir, dirs_exist_ok=True,
                        ignore=shutil.ignore_patterns("bin.*"))
        wait_until_synced(joins.start())
    else:
        node.options.append("--wsrep-new-cluster")
    return wait_until_synced(node.start())


def fail_ddl(node):
    with pytest.raises(SqlError, match="^.1050"):
        node.sql("CREATE TABLE app.t (id INT)")


def gap_states(relay):
    return [row["State"] for row in relay.rows("SHOW GAPS")]


def gap_alerts(relay):
    """The sum of the metrics on which the shipped rules alert."""
    return sum(metric(relay, f"gaps_{state}") for state in ("open", "expired", "lost"))


@pytest.mark.only("mariadb")
@pytest.mark.also("11.8")
def test_a_galera_cluster_is_mirrored_from_either_node(lab, flavour):
    first = galera_node(lab)
    second = galera_node(lab, joins=first)
    relay = lab.relay(first, {"metrics.listen": lab.port().address})
    replica = lab.replica(relay.wait_caught_up(first))

    first.write(2)
    second.sql("SET wsrep_sync_wait = 15")
    fail_ddl(second)
    second.write(2)
    replica.assert_same_data(second)
    wait_until(lambda: gap_states(relay) == ["explained"], "the gap's explanation")
    relay.restart()
    gap = relay.row("SHOW GAPS")
    assert (gap["Source"], gap["First"], gap["Last"]) == (str(DOMAIN), 5, 5)
    assert gap["State"] == "explained" and "Galera" in gap["Note"]
    assert gap_alerts(relay) == 0
    assert relay.row("SHOW SEQUENCES")["Expired_Gaps"] == 0

    first.stop()
    second.write(2)
    switch(relay, second)
    replica.assert_same_data(second)
    assert relay.rows("SHOW GAP FINDINGS") == [] and gap_alerts(relay) == 0


@pytest.mark.only("mariadb")
def test_a_galera_gap_that_may_hide_transactions_stays_open(lab, flavour):
    node = galera_node(lab)
    relay = lab.relay(node)
    node.write(1)
    fail_ddl(node)
    node.write(1)
    wait_until(lambda: gap_states(relay) == ["explained"], "the gap's explanation")

    # After a restart a state transfer may have brought what the binlog lacks.
    wait_until_synced(node.restart())
    for _ in range(2):
        fail_ddl(node)
        node.write(1)
    wait_until(lambda: gap_states(relay) == ["explained", "open", "explained"], "the later gaps")

    node.options.append("--skip-log-slave-updates")
    node.options.remove("--wsrep-gtid-mode")
    relay.stop()
    node.restart()
    check = relay.check_connect(check=True)
    assert "log_slave_updates" in check.stdout and "set wsrep_gtid_mode" in check.stdout


@pytest.mark.only("mysql")
def test_the_view_changes_of_a_replication_group_are_not_errant(lab, flavour):
    """MySQL 8.3 and later log no view changes. The group talks over the server's own port."""
    member = lab.server("--plugin-load-add=group_replication.so", "--performance-schema=ON",
                        "--group-replication-start-on-boot=OFF", version="8.0.33")
    relay = lab.relay(member)
    relay.installation = member.installation
    member.write(1)
    replica = lab.replica(relay.wait_caught_up(member))

    def reports_an_errant_transaction(numbers=itertools.count(1)):
        """Until the relay has first asked the member, every uuid counts as its history."""
        member.sql(f"SET gtid_next = '{ERRANT}{next(numbers):012}:1'; BEGIN; COMMIT; "
                   "SET gtid_next = AUTOMATIC")
        return relay.rows("SHOW GAP FINDINGS")

    wait_until(reports_an_errant_transaction, "a finding")
    for name, value in {"group_name": f"'{GROUP}'", "view_change_uuid": f"'{VIEWS}'",
                        "communication_stack": "MYSQL", "local_address": f"'{member.address}'",
                        "recovery_get_public_key": "ON", "bootstrap_group": "ON"}.items():
        member.sql(f"SET GLOBAL group_replication_{name} = {value}")
    member.sql(f"START GROUP_REPLICATION USER = 'admin', PASSWORD = '{PASSWORD}'")
    wait_until(lambda: not member.value("SELECT @@super_read_only"), "the member to be primary")
    position = member.write(3)
    assert VIEWS in position and GROUP in position
    replica.assert_same_data(member)
    relay.assert_mirrors(member)

    # New uuids are judged in order, so the finding of a later one shows that these have been.
    last = f"{ERRANT}{'f' * 12}"
    member.sql(f"SET gtid_next = '{last}:1'; BEGIN; COMMIT; SET gtid_next = AUTOMATIC")
    wait_until(lambda: relay.rows("SHOW GAP FINDINGS LIKE %s", last), "the last finding")
    assert all(row["Source"].startswith(ERRANT) for row in relay.rows("SHOW GAP FINDINGS"))
    assert relay.rows("SHOW GAPS") == []
