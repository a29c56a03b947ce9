"""Steps that the tests of searches, `binrelay undo` and `binrelay export` share."""

import json

from harness import HOST, PASSWORD, run, wait_until

READ_CATALOGUE = {"diff.user": "admin", "diff.password": PASSWORD}


def transactions(relay, primary, clauses=""):
    relay.wait_caught_up(primary)
    return relay.rows(f"SHOW TRANSACTIONS {clauses}")


def gtids_since(relay, primary, position, clauses=""):
    """The transactions that followed a GTID position, as `undo` takes them."""
    return ",".join(row["Gtid"]
                    for row in transactions(relay, primary, f"SINCE '{position}' {clauses}"))


def commit(relay, primary, statements):
    """Run them as one transaction, and return its GTID."""
    before = primary.gtid_position()
    primary.sql(f"BEGIN; {statements}; COMMIT")
    return gtids_since(relay, primary, before)


def changes(relay, primary, clauses=""):
    """SHOW CHANGES as (Type, Before, After), with the JSON parsed."""
    relay.wait_caught_up(primary)
    return [(row["Type"], *(row[side] and json.loads(row[side]) for side in ("Before", "After")))
            for row in relay.rows(f"SHOW CHANGES {clauses}")]


def apply_script(server, script):
    """Feed it to the stock client, and return what that prints."""
    return run([*server.client_command(), "--max-allowed-packet=1G"], input=script).stdout


def undo(relay, primary, gtids, *options, status=0):
    """Apply the undo of those transactions, and return the warnings that came with it."""
    relay.wait_caught_up(primary)
    result = relay.command("undo", *options, gtids)
    assert result.returncode == status, result.stderr
    apply_script(primary, result.stdout)
    return result.stderr


def switch(relay, server, start="START REPLICA"):
    relay.sql("STOP REPLICA")
    relay.sql(f"CHANGE MASTER TO MASTER_HOST = '{HOST}', MASTER_PORT = {server.port}")
    relay.sql(start)
    wait_until(lambda: relay.binlog_folder().name == "2", "the second timeline")
    relay.wait_caught_up(server)
