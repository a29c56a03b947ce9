"""`--check --connect`."""

import pytest

from harness import PASSWORD, wait_until


def test_check_connect_passes_and_disturbs_no_running_relay(primary, relay):
    dumps = wait_until(lambda: primary.client_connections(dumps_only=True), "the relay's dump")
    result = relay.check_connect()
    assert result.returncode == 0, result.stderr
    assert primary.value("SELECT VERSION()") in result.stdout
    assert dumps[-1] in primary.client_connections(dumps_only=True)


def test_check_connect_visits_a_primary_that_is_a_candidate_once(lab, primary):
    other = lab.proxy(primary)
    settings = {"primary.candidates": [primary.address, other.address]}
    result = lab.relay(primary, settings, start=False).check_connect()
    assert result.returncode == 0, result.stderr
    assert [result.stdout.count(f"{server.address}: ") for server in (primary, other)] == [1, 1]


def test_check_connect_names_what_is_missing(flavour, lab, primary):
    primary.sql(f"CREATE USER bare IDENTIFIED BY '{PASSWORD}'; "
                "GRANT REPLICATION SLAVE ON *.* TO bare")
    status_grant = {"mariadb": "SLAVE MONITOR", "mysql": "REPLICATION CLIENT"}[flavour]
    for settings, remedy in [
        ({"primary.password": "wrong"}, "check primary.user and its password"),
        ({"primary.address": lab.port().address}, "check primary.address"),
        ({"primary.user": "monitor"}, "GRANT REPLICATION SLAVE"),
        ({"server_id": primary.server_id}, "server_id"),
        ({"primary.user": "bare", "primary.candidates": [lab.proxy(primary).address]},
         f"GRANT {status_grant}"),
        ({"primary.user": "bare", "primary.candidates": [primary.address]},
         f"GRANT {status_grant}"),
    ]:
        relay = lab.relay(primary, settings, start=False)
        result = relay.check_connect()
        assert result.returncode == 1 and remedy in result.stderr, result.stderr
        assert not relay.data_dir.exists()

    primary.enable_semi_sync()
    result = lab.relay(primary, {"primary.user": "bare"}, start=False).check_connect()
    assert result.returncode == 0 and "set primary.semi_sync" in result.stdout


@pytest.mark.only("mysql")
def test_check_connect_names_a_missing_setting(lab, primary):
    primary.sql("SET GLOBAL gtid_mode = ON_PERMISSIVE")
    result = lab.relay(primary, start=False).check_connect()
    assert result.returncode == 1 and "gtid_mode=ON" in result.stderr
