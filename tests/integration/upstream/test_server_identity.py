"""What a server is, whatever its version text says, and the servers that cannot be mirrored."""

import pytest

from harness import HOST, SqlError
from support.diffing import Diff
from support.rewriter import PLAINTEXT, Rewriter

SETTINGS_QUERY = "SHOW GLOBAL VARIABLES WHERE"


@pytest.mark.only("mariadb")
@pytest.mark.parametrize("text", ["10.11.19", "8.0.33-shop"])
def test_a_mariadb_with_a_version_text_of_its_own(lab, flavour, text):
    primary = lab.server(f"--version={text}")
    primary.write(3)
    relay = lab.relay(primary, start=False)
    assert f"MariaDB {text}" in relay.check_connect().stdout
    relay.start().assert_mirrors(primary)
    chained = lab.relay(relay)
    chained.assert_mirrors(primary)

    for source in (relay, chained):
        assert source.value("SELECT VERSION()").startswith(primary.value("SELECT VERSION()"))
        assert source.gtid_position() == primary.gtid_position()
        assert source.sql("SELECT 1 /*M! + 1 */") == primary.sql("SELECT 1 /*M! + 1 */")
    lab.replica(chained).assert_same_data(primary)

    replica = lab.replica(relay)
    replica.assert_same_data(primary)
    Diff(relay, relay.value(f"CREATE DIFF ON '{HOST}:{replica.port}'")).wait("completed")


@pytest.mark.only("mysql")
def test_a_mysql_whose_version_text_names_mariadb(lab, primary):
    text = f"{primary.installation.version}-from-mariadb"
    renamed = lab.own(Rewriter(primary, SETTINGS_QUERY, f"""
        SELECT * FROM (SELECT Variable_name, IF(Variable_name = 'version', '{text}', Variable_value)
                       FROM performance_schema.global_variables) variables WHERE"""))
    primary.write(3)
    relay = lab.relay(renamed, PLAINTEXT)
    relay.assert_mirrors(primary)
    assert relay.value("SELECT VERSION()").startswith(text)
    assert relay.sql("SELECT 1 /*M! + 1 */") == primary.sql("SELECT 1 /*M! + 1 */")
    chained = lab.relay(relay)
    chained.assert_mirrors(primary)
    for source in (relay, chained):
        lab.replica(source).assert_same_data(primary)


@pytest.mark.parametrize("engine, is_refused", [("'innodb'", True), ("NULL", False)])
def test_a_binlog_inside_a_storage_engine_is_refused(lab, engine, is_refused):
    """No Debian release has MariaDB 12.3 yet, so an older one gets that variable added."""
    primary = lab.server()
    newer = lab.own(Rewriter(primary, SETTINGS_QUERY, f"""
        SELECT * FROM (SELECT Variable_name, Variable_value FROM information_schema.global_variables
                       UNION SELECT 'binlog_storage_engine', {engine}) variables WHERE"""))
    relay = lab.relay(newer, PLAINTEXT, start=False)
    check = relay.check_connect()
    assert check.returncode == is_refused
    if is_refused:
        assert "binlog_storage_engine is innodb" in check.stderr
        relay.start().wait_for_io_error("binlog_storage_engine.*restart it without")
        with pytest.raises(SqlError):
            lab.dump(relay).request_gtid("").read_all()
    else:
        relay.start().assert_mirrors(primary)
