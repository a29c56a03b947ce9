"""SHOW TRANSACTIONS, SHOW CHANGES and SHOW WRITES."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import SqlError, gtids_of, read_binlog, wait_until
from support.archived import FolderArchive, free_local_files
from support.changes import changes, commit, switch, transactions
from support.generated_tables import Features


@pytest.fixture
def primary(flavour, lab):
    server = lab.server()
    server.sql("CREATE DATABASE shop; USE shop; "
               "CREATE TABLE orders (id INT PRIMARY KEY, total INT UNSIGNED, note TEXT); "
               "CREATE TABLE log (line LONGBLOB)")
    return server


def add_orders(count, first=1):
    return "INSERT INTO orders VALUES " + ", ".join(
        f"({number}, {number * 10}, 'new')" for number in range(first, first + count))


def gtids(rows):
    return [row["Gtid"] for row in rows]


def logged_gtids(server):
    return [gtid for name in server.binlog_names()
            for gtid in gtids_of(read_binlog(server.binlog_dir / name))]


@pytest.mark.also("11.8", "5.7")
def test_a_transaction_is_found_by_each_of_its_columns(primary, relay):
    if primary.flavour == "mysql":
        primary.sql("SET binlog_rows_query_log_events = 1")
    added = commit(relay, primary, f"{add_orders(300)}; INSERT INTO log VALUES ('added')")
    primary.rotate()
    file, position = primary.binlog_position()
    mistake = commit(relay, primary, "DELETE FROM orders WHERE id > 100")
    end = primary.binlog_position()[1]
    raised = commit(relay, primary, "UPDATE orders SET total = total + 1 LIMIT 7")

    found, = transactions(relay, primary, "SINCE '20m' WHERE Deleted > 100")
    assert found == {
        "Gtid": mistake, "Time": found["Time"], "Timeline": 1, "File": file, "Position": position,
        "Bytes": end - position, "Server_Id": primary.value("SELECT @@server_id"),
        "Thread_Id": found["Thread_Id"], "Tables": "shop.orders", "Inserted": 0, "Updated": 0,
        "Deleted": 200, "Ddl": 0, "Statement": "DELETE FROM orders WHERE id > 100"}
    is_logged = primary.flavour == "mysql" or primary.installation.version.startswith("11.")
    assert found["Thread_Id"] == (primary.value("SELECT CONNECTION_ID()") if is_logged else None)

    assert gtids(transactions(relay, primary)) == logged_gtids(primary)
    assert [row["Statement"][:12] for row in transactions(relay, primary, "WHERE Ddl")] == [
        "CREATE DATAB", "CREATE TABLE", "CREATE TABLE"]
    for clauses, expected in [
            ("TABLES 'shop.l*' WHERE NOT Ddl", [added]),
            (f"IN '{mistake},{raised}'", [mistake, raised]),
            (f"WHERE Gtid = '{raised}'", [raised]),
            ("WHERE Updated = 7 OR Inserted = 301", [added, raised]),
            ("WHERE Statement LIKE 'DELETE%'", [mistake]),
            ("WHERE Ddl = 0 LIMIT 1", [added]),
            ("UNTIL '2001-01-01 00:00:00'", []),
            ("TABLES 'shop.none' WHERE Ddl = 0", [])]:
        assert gtids(transactions(relay, primary, clauses)) == expected, clauses


def test_a_key_gives_the_life_of_one_row(primary, relay):
    primary.sql(f"{add_orders(9)}; UPDATE orders SET total = 4000000000, note = NULL; "
                "UPDATE orders SET id = 70 WHERE id = 7; DELETE FROM orders")
    new, paid = {"id": 7, "total": 70, "note": "new"}, {"id": 7, "total": 4000000000, "note": None}
    life = changes(relay, primary, "TABLES 'shop.orders' KEY (7) WHERE Type <> 'ddl'")
    assert life == [("insert", None, new), ("update", new, paid),
                    ("update", paid, {**paid, "id": 70})]


def test_names_are_not_guessed_for_rows_before_ddl(primary, relay):
    primary.sql("INSERT INTO orders VALUES (1, 4000000000, 'a'); DELETE FROM orders; "
                "ALTER TABLE orders CHANGE total amount INT; "
                "INSERT INTO orders VALUES (2, -5, 'b')")
    either = {"signed": 4000000000 - 2 ** 32, "unsigned": 4000000000}
    total = 4000000000 if primary.flavour == "mysql" else either  # only MySQL logs the sign
    assert [after for _, _, after in changes(relay, primary, "WHERE Type = 'insert'")] == [
        {"@1": 1, "@2": total, "@3": "a"},
        {"id": 2, "amount": -5, "note": "b"}]


def test_short_images_and_statements_show_what_was_logged(primary, relay):
    primary.sql(add_orders(2))
    since = f"SINCE '{primary.gtid_position()}'"
    primary.sql("SET binlog_row_image = MINIMAL; UPDATE orders SET total = 1 WHERE id = 1; "
                "SET binlog_row_image = NOBLOB; DELETE FROM orders WHERE id = 2")
    assert changes(relay, primary, since) == [("update", {"id": 1}, {"total": 1}),
                                              ("delete", {"id": 2, "total": 20}, None)]
    primary.sql("SET binlog_format = STATEMENT; DELETE FROM orders")
    last = transactions(relay, primary, "TABLES 'shop.orders'")[-1]
    assert (last["Deleted"], last["Statement"]) == (None, "DELETE FROM orders")


@pytest.mark.only("mysql")
def test_a_partial_update_of_json_shows_its_changes(primary, relay):
    primary.sql("CREATE TABLE docs (id INT PRIMARY KEY, doc JSON); "
                "INSERT INTO docs VALUES (1, JSON_OBJECT('a', REPEAT('x', 99), 'b', 1, 'c', 2)); "
                "SET binlog_row_value_options = PARTIAL_JSON; "
                "UPDATE docs SET doc = JSON_REMOVE(JSON_SET(doc, '$.b', 5), '$.c')")
    (_, _, after), = changes(relay, primary, "WHERE Type = 'update'")
    assert after["doc"] == {"changes": [{"replace": "$.b", "value": "5"}, {"remove": "$.c"}]}


@pytest.mark.also("11.8")
def test_every_character_is_shown_as_the_server_shows_it_or_as_hex(primary, relay):
    """A table has one column for each character set, and a row for each character."""
    charsets = sorted(set(Features.of(primary).collations.values()))
    primary.sql("SET sql_mode = ''; CREATE TABLE letters (id INT PRIMARY KEY, {})".format(
        ", ".join(f"{name} VARCHAR(1) CHARSET {name}" for name in charsets)))
    points = [*range(1, 0x3500), *range(0x3500, 0xd800, 37), *range(0xe000, 0x10000, 3), 0x1f600]
    primary.sql("CREATE TABLE points (id INT); INSERT INTO points VALUES {}".format(
        ", ".join(f"({point})" for point in points)))
    primary.sql("INSERT INTO letters SELECT id{} FROM points".format(
        ", CHAR(id USING utf32)" * len(charsets)))
    theirs = primary.sql("SELECT {} FROM letters ORDER BY id".format(
        ", ".join(f"CONVERT({name} USING utf8mb4)" for name in charsets)))
    ours = changes(relay, primary, "TABLES 'shop.letters' WHERE Type = 'insert'")
    assert len(ours) == len(theirs) == len(points)
    wrong = {}
    for (_, _, row), expected in zip(ours, theirs):
        for name, letter in zip(charsets, expected):
            if isinstance(row[name], str) and row[name] != letter:
                wrong.setdefault(name, []).append(f"{ord(letter):x}>{ord(row[name][0]):x}")
    assert not wrong
    assert ours[points.index(ord("é"))][2]["latin1"] == "é"


def test_a_large_value_is_cut_and_says_its_length(primary, relay):
    primary.sql("INSERT INTO log VALUES (REPEAT('a', 40000000))")
    assert changes(relay, primary, "WHERE Type = 'insert'") == [
        ("insert", None, {"line": {"bytes": 40000000, "first_hex": "61" * 64}})]


def test_writes_are_counted_by_table_and_a_monitor_sees_no_values(primary, relay):
    primary.sql(f"{add_orders(30)}; UPDATE orders SET note = 'secret' LIMIT 5; "
                "DELETE FROM orders LIMIT 2; INSERT INTO log VALUES (REPEAT('x', 50000))")
    relay.wait_caught_up(primary)
    log, orders = relay.sql("SHOW WRITES", user="monitor")
    assert (log[:5], orders[:5]) == (("shop.log", 1, 1, 0, 0), ("shop.orders", 3, 30, 5, 2))
    assert 50000 < log[5] < 50200
    for statement in ("SHOW CHANGES", "SHOW TRANSACTIONS"):
        with pytest.raises(SqlError, match="denied"):
            relay.sql(statement, user="monitor")


def test_overlapping_timelines_give_each_transaction_once(lab, primary, relay):
    successor = lab.replica(primary)
    primary.sql(f"{add_orders(1)}; {add_orders(1, 2)}")
    successor.wait_caught_up(primary)
    relay.wait_caught_up(primary)
    successor.sql(f"STOP REPLICA; USE shop; {add_orders(1, 3)}")
    switch(relay, successor)
    assert gtids(transactions(relay, successor)) == logged_gtids(successor)
    assert relay.sql("SHOW WRITES")[0][:3] == ("shop.orders", 3, 3)


def test_since_reaches_into_the_archive(lab, primary):
    archive = lab.own(FolderArchive())
    relay = lab.relay(primary, archive.settings).wait_caught_up(primary)
    first = commit(relay, primary, add_orders(1))
    primary.rotate()
    second = commit(relay, primary, add_orders(1, 2))
    free_local_files(relay)
    assert gtids(transactions(relay, primary, "WHERE Inserted")) == [second]
    assert gtids(transactions(relay, primary, "SINCE '1h' WHERE Inserted")) == [first, second]


def test_a_summary_hides_nothing(primary, relay):
    rare = []
    for number in range(1, 4):
        primary.sql("; ".join(["INSERT INTO log VALUES (REPEAT('x', 100000))"] * 40))
        if number == 2:  # which the worker must read
            primary.sql({"mariadb": "SET GLOBAL log_bin_compress = 1, "
                                    "log_bin_compress_min_len = 10; DROP TABLE IF EXISTS absent",
                         "mysql": "SET binlog_transaction_compression = 1"}[primary.flavour])
        rare.append(commit(relay, primary, add_orders(99, 100 * number)))
        primary.sql({"mariadb": "SET GLOBAL log_bin_compress = 0",
                     "mysql": "SET binlog_transaction_compression = 0"}[primary.flavour])
        primary.sql("; ".join(["INSERT INTO log VALUES (REPEAT('x', 100000))"] * 40))
        primary.rotate()
    relay.wait_caught_up(primary)
    summaries = relay.data_dir / "index/tables"
    wait_until(lambda: relay.row("SHOW INDEX STATUS")["Unsummarised_Bytes"] < 1000, "summaries")
    search = "TABLES 'shop.orders' WHERE Inserted"
    assert gtids(transactions(relay, primary, search)) == rare

    relay.stop()
    first, second, third = sorted(summaries.iterdir())
    first.unlink()
    second.write_bytes(second.read_bytes()[:-9])
    third.write_bytes(third.read_bytes()[:40] + bytes(third.stat().st_size - 40))
    assert gtids(transactions(relay.start(), primary, search)) == rare


@pytest.fixture
def waiting_search(lab, primary):
    """A relay whose searches wait for the primary's catalogue, and a way to start one."""
    link = lab.proxy(primary)
    relay = lab.relay(link)
    commit(relay, primary, add_orders(3))
    link.stall()

    def start():
        session = lab.own(relay.connect())
        number = session.value("SELECT CONNECTION_ID()")
        result = threads.submit(session.sql, "SHOW CHANGES WHERE Type = 'insert'")
        wait_until(lambda: any(row["Id"] == number and row["Info"]
                               for row in relay.rows("SHOW PROCESSLIST")))
        return number, result

    with ThreadPoolExecutor(8) as threads:
        yield relay, start
        link.resume()


def test_kill_query_ends_a_search(waiting_search):
    relay, start = waiting_search
    number, result = start()
    relay.sql(f"KILL QUERY {number}")
    with pytest.raises(SqlError, match="interrupted"):
        result.result()


@pytest.mark.only("mariadb")
def test_a_ninth_search_is_refused(waiting_search):
    relay, start = waiting_search
    (number, _), *_ = (start() for _ in range(8))
    with pytest.raises(SqlError, match="8 searches are under way"):
        relay.sql("SHOW WRITES")
    relay.sql(f"KILL QUERY {number}")
    assert relay.sql("SHOW WRITES")[0][:3] == ("shop.orders", 1, 3)


@pytest.mark.parametrize("clauses, cause", [
    ("SINCE 'yesterday'", "yesterday"), ("TABLES 'orders'", "orders"), ("IN 'x'", "GTID"),
    ("WHERE Gone > 1", "Gone"), ("TABLES " + "'a.b', " * 100 + "'a.b'", "100 items at most")],
    ids=["point", "table", "gtid", "column", "list"])
def test_a_wrong_search_is_refused_with_its_cause(lab, clauses, cause):
    primary = lab.server()
    with pytest.raises(SqlError, match=cause):
        transactions(lab.relay(primary), primary, clauses)
