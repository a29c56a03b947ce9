"""For the tests of the watch: a Site whose replica is watched, and ways to wait for its verdict."""

import re

from harness import wait_until
from support.diffing import REPAIR_AS_ADMIN, Diff, Site

# A loaded machine must not turn a verdict into "unverified".
WATCH = {"diff.watch.targets": "all", "diff.watch.every": "200ms", "diff.watch.sweep": "0s",
         "diff.watch.with": {"max_hold": "30s"}, **REPAIR_AS_ADMIN}


class WatchedSite(Site):
    def __init__(self, lab, settings=None, new_server=None):
        super().__init__(lab, {**WATCH, **(settings or {})}, new_server)
        self.use_new_database().wait_verified()

    def health(self):
        rows = self.relay.rows(f"SHOW REPLICA HEALTH WHERE Address = '{self.replica.address}'")
        assert rows
        return rows[0]

    def wait_health(self, timeout=60, **columns):
        def reached():
            row = self.health()
            assert row == {**row, **columns}, row
            return row
        return wait_until(reached, f"the replica to have {columns}", timeout=timeout)

    def wait_error(self, pattern):
        def shown():
            row = self.health()
            assert re.search(pattern, row["Error"] or ""), row
            return row
        return wait_until(shown, f"{pattern!r} in Error")

    def wait_verified(self, timeout=60):
        """Wait until all that the primary has by now is checked. Returns the replica's row."""
        position = self.primary.gtid_position()

        def reached():
            row = self.health()
            assert row["Verified_Gtid"] is not None, row
            assert self.covers(row["Verified_Gtid"], position), (row, position)
            return row
        return wait_until(reached, f"the watch to verify {position}", timeout=timeout)

    def covers(self, position, other):
        if self.flavour == "mysql":
            return self.primary.value("SELECT GTID_SUBSET(%s, %s)", other, position)
        return int(position.split("-")[-1] or 0) >= int(other.split("-")[-1] or 0)

    def shown(self):
        """The Diff in which the watch shows the drift."""
        named = re.search(r"diff (\d+) shows", self.health()["Error"])
        assert named
        return Diff(self.relay, int(named[1]))

    def findings(self):
        """All that the watch has found in what the primary has by now, as Diff.findings."""
        return self.shown().findings() if self.wait_verified()["State"] == "drifted" else {}

    def wait_cleared(self):
        return self.wait_health(State="ok", Drifted_Rows=0)
