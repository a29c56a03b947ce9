"""A random mix of writes, drift, DDL, statements and faults, with the servers' rows as the oracle.

SEED=123 runs another mix.
"""

import contextlib
import os
import random
from collections import Counter

import pytest

from harness import SqlError, wait_until
from support.watching import WatchedSite

TABLES = {"a": 2000, "b": 2000, "bare": 100}  # the last has no key
WEIGHTS = {"write": 30, "skip": 14, "statement": 5, "ddl": 6, "xa": 6, "repair": 5, "delete": 2,
           "reload": 3, "restart": 5, "cut": 4, "await_round": 10, "check": 2}


class Mix:
    def __init__(self, site, seed):
        self.site, self.random = site, random.Random(seed)
        self.number, self.widened, self.is_prepared = 10_000, set(), False
        for table, rows in TABLES.items():
            key = "" if table == "bare" else "PRIMARY KEY"
            site.fill(table, rows, definition=f"id INT {key}, v VARCHAR(40)")
        site.fill("locked", rows=1)
        self.xa_session = site.lab.own(site.primary.connect())

    def step(self):
        self.number += 1
        self.table = self.random.choice(list(TABLES))
        getattr(self, self.random.choices(list(WEIGHTS), list(WEIGHTS.values()))[0])()

    def change(self):
        """One that a replica can apply, whatever it has skipped before."""
        if self.table == "bare" or self.random.random() < 0.3:
            return f"INSERT INTO {self.table} (id, v) VALUES ({self.number}, 'new')"
        first = self.random.randrange(1, 1900)
        return (f"UPDATE {self.table} SET v = '{self.number}' "
                f"WHERE id BETWEEN {first} AND {first + self.random.choice([0, 5, 90])}")

    def write(self):
        self.site.write(self.change())

    def skip(self):
        self.site.skip(self.change())

    def statement(self):
        self.site.write(f"SET binlog_format = STATEMENT; {self.change()}; SET binlog_format = ROW")

    def ddl(self):
        if self.random.random() < 0.3:
            self.site.write(f"RENAME TABLE {self.table} TO away; RENAME TABLE away TO {self.table}")
        else:
            self.site.write(f"ALTER TABLE {self.table} "
                            + ("DROP x" if self.table in self.widened else "ADD x INT"))
            self.widened ^= {self.table}

    def xa(self):
        preparing = ["XA START 'x'", f"UPDATE {self.site.database}.locked SET v = '{self.number}'",
                     "XA END 'x'", "XA PREPARE 'x'"]
        ending = [f"XA {self.random.choice(['COMMIT', 'ROLLBACK'])} 'x'"]
        for statement in ending if self.is_prepared else preparing:
            self.xa_session.sql(statement)
        self.is_prepared = not self.is_prepared

    def repair(self):
        with contextlib.suppress(SqlError):  # there may be no diff, or a repair may be under way
            self.site.relay.sql("REPAIR DIFF LAST")

    def delete(self):
        """A restart just after this would leave the drift to the sweep, so it is waited out."""
        self.check()
        self.site.relay.sql("DELETE DIFF ALL")
        self.check()

    def reload(self):
        self.site.relay.configure({"diff.watch.with": {
            "max_hold": "30s", "chunk_rows": self.random.choice([200, 500, 5000])}})
        self.site.relay.sql("RELOAD")

    def restart(self):
        self.random.choice([self.site.relay.stop, self.site.relay.kill])()
        self.site.relay.start()
        self.site.replica.sql("STOP REPLICA; START REPLICA")

    def cut(self):
        server = self.random.choice([self.site.primary, self.site.replica])
        for number, in server.sql("SELECT ID FROM information_schema.PROCESSLIST "
                                  "WHERE USER = 'repl' AND COMMAND NOT LIKE 'Binlog%'"):
            with contextlib.suppress(SqlError):
                server.sql(f"KILL {number}")

    def await_round(self):
        self.site.wait_verified()

    def differences(self, table):
        ours, theirs = (Counter(server.sql(f"SELECT id, v FROM {self.site.database}.{table}"))
                        for server in (self.site.primary, self.site.replica))
        ours, theirs = ours - theirs, theirs - ours
        both = 0 if table == "bare" else len({key for key, _ in ours} & {key for key, _ in theirs})
        return dict(+Counter(mismatched=both, extra_source=ours.total() - both,
                             extra_target=theirs.total() - both))

    def check(self):
        def agrees():
            self.site.wait_verified()
            expected = {table: found for table in TABLES if (found := self.differences(table))}
            assert self.site.findings() == expected
            return expected or self.site.health()["State"] == "ok"
        wait_until(agrees, "the findings to be those of the servers' rows")


@pytest.mark.torture
@pytest.mark.timeout(900)
def test_the_findings_are_those_of_the_servers_rows(lab, flavour):
    mix = Mix(WatchedSite(lab), int(os.environ.get("SEED", 1)))
    for _ in range(600):
        mix.step()
    mix.check()
