"""`binrelay undo`: what it brings back, what it leaves alone, and what it says first."""

import pytest

from support.archived import FolderArchive, free_local_files
from support.changes import (READ_CATALOGUE, apply_script, commit, gtids_since, switch,
                             transactions, undo)

FORMS = pytest.mark.parametrize("form", ["sql", "binlog"])


@pytest.fixture
def primary(flavour, lab):
    server = lab.server()
    server.sql("CREATE DATABASE shop; USE shop; "
               "CREATE TABLE orders (id INT PRIMARY KEY, total INT UNSIGNED, note LONGTEXT); "
               "INSERT INTO orders VALUES (1, 10, 'a'), (2, 4000000000, 'it''s'), (3, NULL, '')")
    return server


def rows(server, table="orders"):
    return sorted(server.sql(f"SELECT * FROM shop.{table}"))


@FORMS
@pytest.mark.also("5.7")
def test_the_undo_is_a_new_transaction_that_replicas_get(primary, relay, replica, form):
    earlier = rows(primary)
    mistake = commit(relay, primary, "DELETE FROM orders WHERE id < 3; UPDATE orders SET id = 1")
    said = undo(relay, primary, mistake, "--format", form)
    assert "undoes 3 row changes of 1 transaction" in said and rows(primary) == earlier
    replica.assert_same_data(primary)
    last = transactions(relay, primary)[-1]
    assert (last["Inserted"], last["Updated"]) == (2, 1)
    assert last["Server_Id"] == primary.value("SELECT @@server_id")


@FORMS
def test_a_row_that_was_changed_again_is_named_and_left_alone(primary, relay, form):
    mistake = commit(relay, primary, "UPDATE orders SET total = 0 WHERE id < 3; "
                                     "DELETE FROM orders WHERE id = 3")
    commit(relay, primary, "UPDATE orders SET note = 'A' WHERE id = 1; "
                           "INSERT INTO orders VALUES (3, 33, 'again')")
    said = undo(relay, primary, mistake, "--format", form, status=1)
    assert "the row [1] has been changed again" in said and "the row [3]" in said
    assert "[2]" not in said
    assert rows(primary) == [(1, 0, "A"), (2, 4000000000, "it's"), (3, 33, "again")]


@pytest.mark.also("11.8", "5.7")
@pytest.mark.parametrize("kept, added", [("0", "-1e-60"), ("-1e-60", "0")])
def test_the_sign_of_a_zero_tells_rows_apart_and_comes_back(primary, relay, kept, added):
    """A FLOAT stores -1e-60 as -0."""
    primary.sql(f"CREATE TABLE zeros (z FLOAT); INSERT INTO zeros VALUES ({kept})")
    earlier = primary.sql("SELECT ATAN2(z, -1) FROM zeros")
    for mistake in f"INSERT INTO zeros VALUES ({added})", "DELETE FROM zeros":
        undo(relay, primary, commit(relay, primary, mistake))
        assert primary.sql("SELECT ATAN2(z, -1) FROM zeros") == earlier


def test_a_script_counts_rows_that_changed_after_it_was_written(primary, relay):
    mistake = commit(relay, primary, "UPDATE orders SET total = 0")
    script = relay.command("undo", mistake, check=True).stdout
    primary.sql("UPDATE orders SET note = 'a ' WHERE id = 1")
    assert apply_script(primary, script).split() == ["Undone_Rows", "Left_Alone_Rows", "2", "1"]
    assert apply_script(primary, script).split()[2:] == ["0", "3"]


@FORMS
@pytest.mark.parametrize("statements, cause", [
    ("TRUNCATE orders", "DDL"),
    ("SET binlog_format = STATEMENT; DELETE FROM orders", "statement"),
    ("SET binlog_row_image = MINIMAL; DELETE FROM orders", "binlog_row_image"),
    ("SET binlog_row_image = NOBLOB; DELETE FROM orders", "binlog_row_image")],
    ids=["ddl", "statement", "minimal", "noblob"])
def test_what_cannot_be_undone_points_to_recovery(primary, relay, statements, cause, form):
    before = primary.gtid_position()
    primary.sql(statements)
    said = undo(relay, primary, gtids_since(relay, primary, before), "--format", form, status=1)
    assert cause in said and "point-in-time recovery" in said and not rows(primary)


def test_cascades_and_triggers_are_named_beforehand(lab, primary):
    relay = lab.relay(primary, READ_CATALOGUE)
    primary.sql("CREATE TABLE items (of_order INT, "
                "FOREIGN KEY (of_order) REFERENCES orders (id) ON DELETE CASCADE); "
                "CREATE TABLE audit (n INT); CREATE TRIGGER noted AFTER INSERT ON orders "
                "FOR EACH ROW INSERT INTO audit VALUES (1); INSERT INTO items VALUES (1)")
    mistake = commit(relay, primary, "DELETE FROM orders")
    said = relay.command("undo", mistake)
    assert said.returncode == 1 and "would fire its INSERT triggers" in said.stderr
    assert "may have cascaded to rows of shop.items" in said.stderr
    assert "fire" not in undo(relay, primary, mistake, "--format", "binlog", status=1)
    assert len(rows(primary)) == 3 and not rows(primary, "audit")


def test_after_ddl_sql_needs_names_that_the_log_has_only_with_full_metadata(primary, relay):
    nameless = commit(relay, primary, "DELETE FROM orders WHERE id = 1")
    primary.sql("SET GLOBAL binlog_row_metadata = FULL")
    named = commit(relay, primary, "DELETE FROM orders WHERE id = 2")
    primary.sql("ALTER TABLE orders ADD since INT FIRST")
    assert "names of its columns are not known" in undo(relay, primary, nameless, status=1)
    assert "DDL" in undo(relay, primary, named, status=1)
    assert rows(primary) == [(None, 2, 4000000000, "it's"), (None, 3, None, "")]


@FORMS
def test_only_the_chosen_tables_are_undone_whatever_their_names(primary, relay, form):
    odd = "`a ``b``\n-- ;é`"
    primary.sql(f"CREATE TABLE {odd} ({odd} INT); INSERT INTO {odd} VALUES (1), (1)")
    mistake = commit(relay, primary, f"DELETE FROM orders; DELETE FROM {odd}")
    undo(relay, primary, mistake, "--format", form, "--tables", "shop.a*")
    assert (rows(primary, odd), rows(primary)) == ([(1,), (1,)], [])


@FORMS
def test_large_values_come_back(primary, relay, form):
    primary.sql("UPDATE orders SET note = REPEAT(CONCAT('é', id), 4000000)")
    earlier = primary.checksums()
    mistake = commit(relay, primary, "UPDATE orders SET note = CONCAT(note, 'x') WHERE id = 1; "
                                     "DELETE FROM orders WHERE id = 2")
    undo(relay, primary, mistake, "--format", form)
    assert primary.checksums() == earlier


@FORMS
def test_xa_is_undone_only_if_it_has_committed(primary, relay, form):
    earlier, before = rows(primary), primary.gtid_position()
    for number, outcome in ((1, "COMMIT"), (2, "ROLLBACK")):
        primary.sql(f"XA START 'x'; UPDATE orders SET total = 7 WHERE id = {number}; XA END 'x'; "
                    f"XA PREPARE 'x'; XA {outcome} 'x'")
    said = undo(relay, primary, gtids_since(relay, primary, before, "WHERE Updated"),
                "--format", form)
    assert "undoes 1 row change " in said and rows(primary) == earlier


@FORMS
@pytest.mark.only("mysql")
def test_a_partial_update_of_json_is_undone(primary, relay, form):
    primary.sql("CREATE TABLE docs (id INT PRIMARY KEY, doc JSON); "
                "INSERT INTO docs VALUES (1, JSON_OBJECT('a', REPEAT('x', 99), 'b', 1, 'c', 2)); "
                "SET binlog_row_value_options = PARTIAL_JSON")
    earlier = rows(primary, "docs")
    mistake = commit(relay, primary,
                     "UPDATE docs SET doc = JSON_REMOVE(JSON_SET(doc, '$.b', 5), '$.c')")
    undo(relay, primary, mistake, "--format", form)
    assert rows(primary, "docs") == earlier


@pytest.mark.only("mariadb")
def test_a_versioned_table_gets_its_rows_back_as_new_versions(primary, relay):
    primary.sql("CREATE TABLE kept (id INT PRIMARY KEY, n INT) WITH SYSTEM VERSIONING; "
                "INSERT INTO kept VALUES (1, 1), (2, 2)")
    mistake = commit(relay, primary, "UPDATE kept SET n = 9 WHERE id = 1; DELETE FROM kept "
                                     "WHERE id = 2; INSERT INTO kept VALUES (3, 3)")
    undo(relay, primary, mistake)
    assert rows(primary, "kept") == [(1, 1), (2, 2)]


def test_it_works_while_the_relay_is_down_and_refuses_an_unknown_gtid(primary, relay):
    mistake = commit(relay, primary, "DELETE FROM orders")
    relay.stop()
    unknown = relay.command("undo", mistake + "999")
    assert (unknown.returncode, unknown.stdout) == (2, "") and mistake + "999" in unknown.stderr
    apply_script(primary, relay.command("undo", mistake, check=True).stdout)
    assert len(rows(primary)) == 3


@pytest.mark.only("mariadb")
def test_it_says_when_later_changes_are_too_many_to_check(primary, relay):
    mistake = commit(relay, primary, "DELETE FROM orders")
    primary.sql("INSERT INTO orders SELECT seq, 0, '' FROM seq_10_to_500100")
    assert "more rows than can be checked" in undo(relay, primary, mistake, status=1)
    assert primary.value("SELECT COUNT(*) FROM orders WHERE id < 10") == 3


@FORMS
def test_a_transaction_that_only_the_archive_has_is_undone(lab, primary, form):
    relay = lab.relay(primary, lab.own(FolderArchive(encrypted=True)).settings)
    earlier = rows(primary)
    mistake = commit(relay, primary, "DELETE FROM orders")
    primary.rotate()
    primary.write()
    free_local_files(relay.wait_caught_up(primary))
    undo(relay, primary, mistake, "--format", form)
    assert rows(primary) == earlier


@FORMS
def test_rows_behind_a_savepoint_that_was_rolled_back_do_no_harm(primary, relay, form):
    """A server logs such rows if the transaction has also written a table that cannot roll back."""
    primary.sql("CREATE TABLE plain (n INT) ENGINE = MyISAM")
    earlier, before = rows(primary), primary.gtid_position()
    primary.sql("BEGIN; INSERT INTO plain VALUES (1); UPDATE orders SET total = 1 WHERE id = 1; "
                "SAVEPOINT s; DELETE FROM orders WHERE id = 2; ROLLBACK TO s; COMMIT")
    result = relay.command("undo", "--format", form, gtids_since(relay, primary, before))
    apply_script(primary, result.stdout)
    assert rows(primary) == earlier or (result.returncode == 1 and "ROLLBACK" in result.stderr)
    assert len(rows(primary)) == 3 and not rows(primary, "plain")


@FORMS
@pytest.mark.only("mysql")
def test_a_generated_invisible_key_is_restored(primary, relay, form):
    primary.sql("SET sql_generate_invisible_primary_key = 1; CREATE TABLE bare (n INT); "
                "INSERT INTO bare VALUES (5), (5)")
    undo(relay, primary, commit(relay, primary, "DELETE FROM bare"), "--format", form)
    assert primary.sql("SELECT my_row_id, n FROM bare") == [(1, 5), (2, 5)]


@FORMS
def test_parents_and_children_come_back_in_an_order_that_their_keys_allow(lab, primary, form):
    relay = lab.relay(primary, READ_CATALOGUE)
    primary.sql("CREATE TABLE tree (id INT PRIMARY KEY, parent INT, "
                "FOREIGN KEY (parent) REFERENCES tree (id)); "
                "INSERT INTO tree VALUES (3, NULL), (2, 3), (1, 2)")
    earlier = rows(primary, "tree")
    mistake = commit(relay, primary, "DELETE FROM tree ORDER BY id")
    undo(relay, primary, mistake, "--format", form)
    assert rows(primary, "tree") == earlier


@FORMS
def test_a_transaction_of_an_earlier_primary_is_undone_on_the_new_one(lab, primary, relay, form):
    successor, earlier = lab.replica(primary), rows(primary)
    mistake = commit(relay, primary, "DELETE FROM orders")
    successor.wait_caught_up(primary)
    successor.sql("STOP REPLICA")
    switch(relay, successor)
    assert "undoes 3 row changes" in undo(relay, successor, mistake, "--format", form)
    assert rows(successor) == earlier
