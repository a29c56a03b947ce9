"""CREATE DIFF ... WITH changed_since: which rows the log names, and what it does not name.

Each table also has drift that no logged change touches. A diff finds that only if it reads the
table whole.
"""

import os
import re

import pytest

from harness import SqlError
from support.changes import switch
from support.diffing import REPAIR_AS_ADMIN, Site
from support.generated_tables import (SESSION, SOURCE, TARGET, Features, expected_counts, generate,
                                      read_rows)

WHOLE = {"mismatched": 1}  # the unlogged drift


@pytest.fixture(scope="module")
def shared_site(module_lab):
    return Site(module_lab, REPAIR_AS_ADMIN)


@pytest.fixture
def site(shared_site):
    return shared_site.use_new_database()


def prepare(site, *tables, **definition):
    """Tables of 100 rows with drift in row 100. Returns the position after that."""
    for table in tables:
        site.fill(table, rows=100, **definition)
        site.drift(f"UPDATE {table} SET v = 'unlogged' WHERE id = 100")
    return site.primary.gtid_position()


def compared(diff):
    return {name: row["Rows_Compared"] for name, row in diff.tables().items()}


def test_only_changed_rows_are_compared_and_repaired(site):
    since = prepare(site, "t", "quiet")
    site.write("UPDATE t SET v = 'applied' WHERE id <= 10; UPDATE t SET v = 'twice' WHERE id <= 5")
    site.primary.rotate()
    site.skip("UPDATE t SET v = 'skipped' WHERE id = 11; DELETE FROM t WHERE id = 12; "
              "INSERT INTO t VALUES (200, 'new'); UPDATE t SET id = 300 WHERE id = 13")
    diff = site.diff(changed_since=since)
    assert diff.findings() == {"t": {"mismatched": 1, "extra_source": 2, "extra_target": 2}}
    assert compared(diff) == {"t": 15}
    assert diff.mend() == (5, 0)
    site.diff(changed_since=since).assert_clean()
    assert site.diff().findings() == {"t": WHOLE, "quiet": WHOLE}


def test_a_point_is_a_position_a_time_or_a_duration(site):
    prepare(site, "t")
    now = site.primary.value("SELECT UNIX_TIMESTAMP()")
    site.write(f"SET timestamp = {now + 3600}; UPDATE t SET v = 'a' WHERE id = 1")
    between = site.primary.gtid_position()
    site.write(f"SET timestamp = {now + 7200}; UPDATE t SET v = 'b' WHERE id IN (2, 3); "
               "SET timestamp = DEFAULT")
    later = site.primary.value("SELECT UTC_TIMESTAMP() + INTERVAL 90 MINUTE")
    assert compared(site.diff(changed_since=between)) == {"t": 2}
    assert compared(site.diff(changed_since=str(later))) == {"t": 2}
    assert compared(site.diff(changed_since="1h")) == {"t": 100}
    assert compared(site.diff(changed_since=site.primary.gtid_position()).assert_clean()) == {}
    with pytest.raises(SqlError, match="changed_since to 'yesterday': expected a time in UTC"):
        site.start_diff(changed_since="yesterday")


@pytest.mark.parametrize("statements, whole", [
    ("SET binlog_format = STATEMENT; UPDATE t SET id = id + 1000 WHERE id = 1", ["t"]),
    ("SET binlog_format = STATEMENT; UPDATE t, u SET t.v = 'x', u.v = 'y' "
     "WHERE t.id = 1 AND u.id = 1", ["t", "u"]),
    ("CREATE VIEW w AS SELECT * FROM t; SET binlog_format = STATEMENT; DELETE FROM w WHERE id = 1",
     ["t", "u", "other"]),
    ("CREATE FUNCTION f() RETURNS INT DETERMINISTIC BEGIN DELETE FROM u WHERE id = 1; RETURN 1; "
     "END; SET binlog_format = STATEMENT; DO f()", ["t", "u", "other"]),
    ("ALTER TABLE u ADD COLUMN more INT", ["u"]),
    ("RENAME TABLE t TO spare, u TO t, spare TO u", ["t", "u"]),
    ("SET binlog_format = STATEMENT; CREATE VIEW w AS SELECT * FROM t; DELETE FROM w WHERE id = 1; "
     "DROP VIEW w", ["t", "u", "other"]),
    ("CREATE INDEX i ON t (v); ANALYZE TABLE u", []),
], ids=["statement", "two tables", "view", "function", "alter", "rename", "dropped view",
        "harmless ddl"])
def test_statements_have_their_tables_compared_whole(site, statements, whole):
    since = prepare(site, "t", "u", "other")
    site.write(f"{statements}; SET binlog_format = ROW")
    assert site.diff(changed_since=since).findings() == {table: WHOLE for table in whole}


def test_a_table_that_may_have_been_created_is_looked_for(site):
    since = prepare(site, "t")
    site.skip("CREATE TABLE IF NOT EXISTS t (id INT); CREATE TABLE IF NOT EXISTS new (id INT)")
    assert list(site.diff(changed_since=since).findings()) == ["new"]


def test_a_table_without_a_key_is_compared_whole(site):
    since = prepare(site, "t", definition="id INT, v VARCHAR(40)")
    site.write("UPDATE t SET v = 'applied' WHERE id = 1")
    assert site.diff(changed_since=since).findings() == {
        "t": {"extra_source": 1, "extra_target": 1}}


@pytest.mark.parametrize("statement, whole", [
    ("DELETE FROM parent WHERE id = 1", ["child", "grandchild"]),
    ("UPDATE parent SET id = 500 WHERE id = 1", ["renamed"]),
    ("DELETE FROM parent WHERE id = 1; RENAME TABLE parent TO parent2",
     ["child", "grandchild", "renamed"]),
    ("UPDATE parent SET v = 'no key' WHERE id = 1; INSERT INTO parent VALUES (600, '')", []),
], ids=["delete", "update", "renamed since", "neither"])
def test_cascades_have_the_children_compared_whole(site, statement, whole):
    site.fill("parent", rows=100)
    for table, parent, rule in [("child", "parent", "ON DELETE CASCADE"),
                                ("grandchild", "child", "ON DELETE SET NULL"),
                                ("renamed", "parent", "ON UPDATE CASCADE"),
                                ("plain", "parent", "")]:
        since = prepare(site, table, values="n, '', 50", definition=(
            f"id INT PRIMARY KEY, v VARCHAR(40), p INT, FOREIGN KEY (p) REFERENCES {parent} (id) "
            f"{rule}"))
    site.write(statement)
    diff = site.diff(changed_since=since, exclude=f"{site.database}.parent")
    assert diff.findings() == {table: WHOLE for table in whole}


def test_minimal_images_and_xa_name_their_rows(site):
    since = prepare(site, "t", definition="id INT, v VARCHAR(40), PRIMARY KEY (id, v)")
    site.skip("SET binlog_row_image = MINIMAL; UPDATE t SET v = 'moved' WHERE id = 1; "
              "XA START 'x'; DELETE FROM t WHERE id = 2; XA END 'x'; XA PREPARE 'x'; "
              "XA COMMIT 'x'; SET binlog_row_image = FULL")
    diff = site.diff(changed_since=since)
    assert diff.findings() == {"t": {"extra_source": 1, "extra_target": 2}}


def test_it_counts_neither_as_a_clean_diff_nor_as_a_purged_one(lab, flavour):
    site = Site(lab).use_new_database()
    since = prepare(site, "t")
    site.write("UPDATE t SET v = 'applied' WHERE id = 1")
    assert site.diff().findings() == {"t": WHOLE}
    site.diff(changed_since=since).assert_clean()
    label = f'{{target="{site.replica.address}"}}'
    assert site.metric(f"diff_last_mismatch{label}") == 1
    assert site.metric(f"diff_last_clean_timestamp_seconds{label}") == 0

    newest = site.primary.rotate()
    site.write("UPDATE t SET v = 'applied' WHERE id = 2")
    site.replica.wait_caught_up(site.primary)
    site.relay.sql(f"PURGE BINARY LOGS TO '{newest}'")
    error = site.start_diff(changed_since=since).wait("error").status()["Error"]
    assert "the relay's log begins after" in error


@pytest.mark.only("mysql")
def test_a_forced_switch_names_the_diff_that_finds_what_it_lost(lab, flavour):
    site = Site(lab).use_new_database()
    heir = site.add_replica()
    prepare(site, "t")
    heir.wait_caught_up(site.primary)
    heir.sql("STOP REPLICA; RESET REPLICA ALL")
    site.write("UPDATE t SET v = 'lost' WHERE id <= 3")
    site.replica.wait_caught_up(site.primary)
    switch(site.relay, heir, "START REPLICA FORCE")
    since = re.search("changed_since = '(.*?)'", site.relay.wait_for_log("changed_since"))[1]
    diff = site.diff(changed_since=since)
    assert (diff.findings(), compared(diff)) == ({"t": {"mismatched": 3}}, {"t": 3})


def check_random_tables(site, seeds):
    """Both sides start alike. The replica then skips a change of every row."""
    features = Features.of(site.primary, site.replica)
    servers, tables = (site.primary, site.replica), []
    site.replica.wait_caught_up(site.primary)
    for seed in seeds:
        group = generate(features, seed, with_obstacles=False)
        setup = "; ".join(table.setup(TARGET) for table in group)
        try:
            for server in servers:
                server.sql(f"{SESSION}, sql_log_bin = 0; USE {site.database}; {setup}")
        except SqlError:
            site.primary.sql("DROP TABLE IF EXISTS " + ", ".join(table.name for table in group))
        else:
            tables += group
    for server in servers:
        server.sql("SET sql_log_bin = 1")
    since = site.primary.gtid_position()
    site.skip("; ".join(f"DELETE FROM {table.name} WHERE RAND() < 2; "
                        f"{table.insert(table.rows[SOURCE])}" for table in tables))
    diff = site.diff(changed_since=since)
    shown = diff.tables()
    for table in tables:
        counts = [shown.get(table.name, {}).get(column, 0) for column in (
            "Matching_Rows", "Mismatched_Rows", "Extra_Rows_Source", "Extra_Rows_Target")]
        expected = expected_counts(table, *(read_rows(server, table) for server in servers))
        assert tuple(counts) == expected, (table.create(TARGET), shown.get(table.name))
    by_keys, whole = map(int, re.search(r"(\d+) rows by their keys, and (\d+) whole",
                                        diff.log()).groups())
    assert by_keys > 2 * len(tables) and whole < len(tables) / 2


@pytest.mark.also("11.8")
def test_the_keys_of_random_tables_find_every_changed_row(lab, flavour):
    first = int(os.environ.get("FIRST_SEED", 0))
    check_random_tables(Site(lab).use_new_database(), range(first, first + 80))


@pytest.mark.torture
@pytest.mark.timeout(1800)
@pytest.mark.also("11.8", "8.0", "9.6")
def test_the_keys_of_many_random_tables(lab, flavour):
    site = Site(lab)
    for first in range(1000, 2500, 100):
        check_random_tables(site.use_new_database(), range(first, first + 100))
