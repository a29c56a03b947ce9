"""Random tables and transactions, with the server as the oracle of decoding and of undo.

To run a single seed again:

    FIRST_SEED=123 SEEDS=1 LINEUP=8.0 pytest test_generated_changes.py
"""

import json
import os
import reprlib
import struct
from random import Random

import pytest

from harness import SqlError
from support.changes import apply_script, changes, gtids_since
from support.generated_tables import SESSION, TARGET, Features, generate, read_rows

BATCH = 20  # seeds whose transactions are undone at once
USUAL_SEEDS = 60
FIRST_SEED = int(os.environ.get("FIRST_SEED", 0))

# Each changes how rows are written to the log.
SETTINGS = {
    "default": {"mariadb": "DO 0", "mysql": "DO 0"},
    "full_metadata": {"mariadb": "SET GLOBAL binlog_row_metadata = FULL",
                      "mysql": "SET /*!80001 GLOBAL binlog_row_metadata = FULL, */ @any = 0"},
    "compressed": {"mariadb": "SET GLOBAL log_bin_compress = 1, log_bin_compress_min_len = 10",
                   "mysql": "SET /*!80020 binlog_transaction_compression = 1, */ @any = 0"},
    "old_forms": {"mariadb": "SET GLOBAL mysql56_temporal_format = 0",
                  "mysql": "SET /*!80003 binlog_row_value_options = PARTIAL_JSON, */ @any = 0"},
}


def is_real(column):
    return column.type.sql.startswith(("FLOAT", "DOUBLE"))


def as_text(column):
    if is_real(column):
        return f"CONVERT(JSON_ARRAY({column.name} * 1e0) USING utf8mb4)"
    if column.type.is_integer or column.type.sql.startswith(("BIT", "YEAR")):
        return f"CONCAT(CAST({column.name} AS DECIMAL(30)))"
    is_bytes = column.type.exact == "HEX({0})" and "JSON" not in column.type.sql \
        and "CHAR" not in column.type.sql
    if is_bytes or "BINARY" in column.type.sql or "BLOB" in column.type.sql:
        return "'only bytes'"
    return f"CONVERT(CONCAT({column.name}) USING utf8mb4)"


def server_rows(server, table):
    """For each value, (text, hex)."""
    fields = ", ".join(f"{as_text(column)}, HEX({column.name})" for column in table.written_columns)
    return [list(zip(row[::2], row[1::2]))
            for row in server.sql(f"SELECT {fields} FROM {table.name}")]


def agrees(column, decoded, text, hexadecimal):
    if decoded is None or hexadecimal is None:
        return decoded is hexadecimal
    if isinstance(decoded, dict):
        return decoded.get("hex", "?").upper() == hexadecimal
    if is_real(column):
        width = "f" if column.type.sql.startswith("FLOAT") else "d"
        ours, theirs = (struct.unpack(width, struct.pack(width, number))
                        for number in (decoded, json.loads(text)[0]))
        return ours == theirs
    if column.type.sql == "JSON":
        return json.loads(decoded) == json.loads(text)
    return str(decoded) == text


def replayed_rows(relay, primary, table):
    rows = []
    for kind, before, after in changes(relay, primary, f"TABLES 'app.{table.name}'"):
        assert kind != "unknown", after
        if kind in ("update", "delete"):
            rows.remove([before[column.name] for column in table.written_columns])
        if kind in ("insert", "update"):
            rows.append([after[column.name] for column in table.written_columns])
    return rows


def decoding_fault(relay, primary, table):
    """Replays the table's whole history, which must end with the rows that the server has."""
    theirs = server_rows(primary, table)
    for row in replayed_rows(relay, primary, table):
        same = [other for other in theirs if all(
            agrees(column, value, *forms)
            for column, value, forms in zip(table.written_columns, row, other))]
        if not same:
            return f"{reprlib.repr(row)} is not among {reprlib.repr(theirs)}"
        theirs.remove(same[0])
    return theirs and f"{reprlib.repr(theirs)} was not decoded"


def random_statement(random, table):
    column = random.choice(table.written_columns)
    limit = f"LIMIT {random.choice([1, 2, 5, 100])}"
    rows = table.rows[TARGET]
    return random.choice([
        table.insert(random.sample(rows, min(len(rows), 3))),
        f"UPDATE IGNORE {table.name} SET {column.name} = {column.type.draw(random)} {limit}",
        f"DELETE FROM {table.name} {limit}"])


def create_tables(primary, seeds):
    features, tables = Features.of(primary), []
    for seed in seeds:
        table = generate(features, seed, with_obstacles=False)[0]
        if "VERSIONING" in table.options:
            continue
        try:
            primary.sql(table.setup())
            read_rows(primary, table)
        except SqlError:
            continue  # the server refuses this definition
        tables.append(table)
    return tables


def change_randomly(primary, random, tables):
    for table in random.choices(tables, k=3 * len(tables)):
        statements = [random_statement(random, table) for _ in range(random.randint(1, 3))]
        primary.sql("; ".join(["BEGIN", *statements, "COMMIT"]))


def undo_faults(relay, primary, random, tables, form):
    earlier = [read_rows(primary, table) for table in tables]
    position = primary.gtid_position()
    change_randomly(primary, random, tables)
    if not (gtids := gtids_since(relay, primary, position)):
        return []
    faults = [(table, decoding_fault(relay, primary, table)) for table in tables]
    result = relay.command("undo", "--format", form, gtids)
    assert result.returncode == 0, result.stderr
    apply_script(primary, result.stdout)
    for table, rows in zip(tables, earlier):
        now = read_rows(primary, table)
        faults.append((table, now != rows and f"the undo as {form} left {list(now - rows)[:2]} "
                                              f"in place of {list(rows - now)[:2]}"))
    return [f"{table.create()[:600]}: {fault}" for table, fault in faults if fault]


def takes_row_events(table, flavour, setting):
    """Without a key, a server cannot find some rows: see docs/changes.md."""
    has_partial_json = (flavour, setting) == ("mysql", "old_forms") and "JSON" in table.create()
    return table.key or not (has_partial_json or "SPATIAL" in table.create())


@pytest.fixture
def check_seeds(flavour, lab):
    def check(setting, first, count):
        primary = lab.server()
        primary.sql(f"{SETTINGS[setting][flavour]}; {SESSION}, binlog_format = ROW; "
                    "CREATE DATABASE app; USE app")
        relay = lab.relay(primary).wait_caught_up(primary)
        faults, table_count = [], 0
        for start in range(first, first + count, BATCH):
            tables = create_tables(primary, range(start, min(start + BATCH, first + count)))
            table_count += len(tables)
            faults += undo_faults(relay, primary, Random(start), tables, "sql")
            tables = [table for table in tables if takes_row_events(table, flavour, setting)]
            faults += undo_faults(relay, primary, Random(-start - 1), tables, "binlog")
        assert not faults, f"{len(faults)} faults:\n" + "\n".join(faults[:12])
        assert table_count >= count // 3
    return check


@pytest.mark.also("11.8")
@pytest.mark.parametrize("setting", SETTINGS)
def test_random_changes_are_decoded_and_undone(check_seeds, setting):
    first = FIRST_SEED or list(SETTINGS).index(setting) * USUAL_SEEDS
    check_seeds(setting, first, int(os.environ.get("SEEDS", USUAL_SEEDS)))


@pytest.mark.torture
@pytest.mark.also("11.8", "5.7", "8.0", "9.6")
@pytest.mark.parametrize("setting", SETTINGS)
def test_hundreds_of_random_tables(check_seeds, setting):
    check_seeds(setting, (list(SETTINGS).index(setting) + 1) * 10_000, 300)
