"""For the tests of diffs: a primary, a relay and a replica, and ways to run and read a diff."""

import itertools
import json

from harness import PASSWORD, wait_until

from .metrics import metrics

FINDINGS = {"Mismatched_Rows": "mismatched", "Extra_Rows_Source": "extra_source",
            "Extra_Rows_Target": "extra_target", "Unverified_Rows": "unverified"}

REPAIR_AS_ADMIN = {"diff.repair.user": "admin", "diff.repair.password": PASSWORD}

_database_numbers = itertools.count(1)


class Site:
    """`replica` follows `relay`, which follows `primary`."""

    def __init__(self, lab, settings=None, new_server=None):
        new_server = new_server or lab.server
        self.lab = lab
        self.flavour = lab.flavour
        self.primary = new_server()
        self.metrics_port = lab.port()
        self.relay = lab.relay(self.primary, {"metrics.listen": self.metrics_port.address,
                                              **(settings or {})}).wait_caught_up(self.primary)
        self.replica = new_server().replicate_from(self.relay)
        self.database = None

    def use_new_database(self):
        self.database = f"d{next(_database_numbers)}"
        self.primary.sql(f"CREATE DATABASE {self.database} CHARACTER SET utf8mb4")
        return self

    def add_replica(self, source=None):
        """One more, which starts from the current database while that is empty."""
        server = self.lab.server()
        server.sql(f"SET sql_log_bin = 0; CREATE DATABASE {self.database} CHARACTER SET utf8mb4; "
                   "SET sql_log_bin = 1")
        self.relay.wait_caught_up(self.primary)
        server.set_history(self.primary.gtid_position())
        return server.replicate_from(source or self.relay)

    def write(self, statements):
        """Run them on the primary."""
        return self.primary.sql(f"USE {self.database}; {statements}")

    def drift(self, statements, server=None):
        """Run them on one server alone, by default the replica, once that has caught up."""
        server = server or self.replica
        (self.replica if server is self.primary else server).wait_caught_up(self.primary)
        server.sql(f"USE {self.database}; SET sql_log_bin = 0; {statements}; SET sql_log_bin = 1")

    def skip(self, statements):
        """Run them on the primary, and have the replica pass over them as a DBA would."""
        replica = self.replica
        replica.wait_caught_up(self.primary)
        replica.sql("STOP REPLICA")
        before = self.primary.gtid_position()
        self.write(statements)
        position = self.primary.gtid_position()
        if self.flavour == "mysql":
            position = "+" + replica.value("SELECT GTID_SUBTRACT(%s, %s)", position, before)
        replica.set_history(position)
        replica.sql("START REPLICA")

    def fill(self, table="t", rows=1000, definition="id INT PRIMARY KEY, v VARCHAR(40)",
             values="n, CONCAT('row ', n)", options=""):
        """Create a table with a row for each n from 1."""
        digit = "(SELECT 0 AS d UNION ALL SELECT " + " UNION ALL SELECT ".join("123456789") + ")"
        places = range(len(str(max(rows - 1, 1))))
        number = " + ".join(f"{10 ** place} * d{place}.d" for place in places)
        digits = ", ".join(f"{digit} d{place}" for place in places)
        self.write(f"CREATE TABLE {table} ({definition}) {options}; INSERT INTO {table} "
                   f"SELECT {values} FROM (SELECT 1 + {number} AS n FROM {digits}) numbers "
                   f"WHERE n <= {rows}")

    def start_diff(self, *tables, target=None, **options):
        """A Diff of those patterns; by default of the current database."""
        escape = self.relay.session().escape
        patterns = ", ".join(map(escape, tables or [f"{self.database}.*"]))
        # A loaded machine must not turn a verdict into "unverified".
        settings = ", ".join(f"{name} = {escape(value)}"
                             for name, value in {"max_hold": "30s", **options}.items())
        address = (target or self.replica).address
        number = self.relay.value(f"CREATE DIFF ON '{address}' TABLES {patterns} WITH {settings}")
        return Diff(self.relay, number)

    def diff(self, *tables, **options):
        return self.start_diff(*tables, **options).wait()

    def metrics(self, prefix):
        return metrics(self.relay, prefix)

    def metric(self, name):
        return self.metrics(name)[name]


class Diff:
    def __init__(self, relay, number):
        self.relay = relay
        self.id = number

    def status(self):
        return self.relay.row(f"SHOW DIFFS WHERE Id = {self.id}")

    def show(self, view=""):
        return self.relay.rows(f"SHOW DIFF {self.id} {view}")

    def log(self):
        return "\n".join(row["Message"] for row in self.show("LOG"))

    def wait(self, state="completed"):
        """Wait until it has ended, which must be in that state."""
        wait_until(lambda: self.status()["State"] not in ("pending", "started"),
                   f"diff {self.id} to end", timeout=180)
        assert self.status()["State"] == state, self.log()
        return self

    def wait_for_rows(self, more):
        goal = self.status()["Rows_Compared"] + more
        wait_until(lambda: self.status()["Rows_Compared"] >= goal, f"{goal} compared rows")

    def wait_for_text(self, column, text):
        def shown():
            assert text in self.status()[column], self.log()
            return True
        wait_until(shown, f"{text!r} in {column}")

    def tables(self):
        """The rows of SHOW DIFF by the table's name, without its database."""
        return {row["Table"].split(".", 1)[1]: row for row in self.show()}

    def findings(self):
        """{table: {kind: count}} of all that is not a matching row, or {table: error}."""
        found = {name: row["Error"] or {kind: row[column] for column, kind in FINDINGS.items()
                                        if row[column]}
                 for name, row in self.tables().items()}
        return {name: finding for name, finding in found.items() if finding}

    def samples(self):
        parsed = ("Key", "Columns", "Source", "Target")
        return [{**row, **{name: row[name] and json.loads(row[name]) for name in parsed}}
                for row in self.show("ROWS")]

    def repair(self):
        return [row["Statement"] for row in self.show("REPAIR")]

    def apply_repair(self, server):
        script = self.repair()
        assert "is complete" in script[0], script[0]
        assert self.run_script(server) == []

    def run_script(self, server, first=None):
        """Run the script, complete or not, and give the warnings that it shows."""
        with server.connect() as session:
            statements = ([first] if first else []) + self.repair()
            return [row[0] for statement in statements for row in session.sql(statement) or ()]

    def start_mending(self):
        self.relay.sql(f"REPAIR DIFF {self.id}")
        return self

    def mend(self):
        """Run REPAIR DIFF, and give the numbers of rows that were repaired and left."""
        status = self.start_mending().wait().status()
        assert status["Repair_State"] == "completed"
        return status["Repaired_Rows"], status["Unrepaired_Rows"]

    def assert_clean(self):
        status = self.status()
        assert self.findings() == {}, (self.samples(), self.log())
        assert (status["Has_Mismatch"], status["Verified"]) == (0, 1)
        return self
