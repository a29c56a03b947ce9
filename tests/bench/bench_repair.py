"""The repair of 100,000 drifted rows on a replica under load, beside pt-table-sync."""

from harness import HOST, PASSWORD, run as run_program
from support.diffing import REPAIR_AS_ADMIN, Site

from .frame import LONG_WAIT, quantile_bound, seconds_of
from .programs import require
from .tables import WRITES_PER_SECOND, prepare, table_server

DRIFTED_SHARE = 10


def repair(site):
    result = site.relay.command("diff", "--repair", site.replica.address, f"{site.database}.*",
                                timeout=LONG_WAIT)
    assert result.stdout.endswith("Repaired.\n"), result.stdout + result.stderr


def sync(site):
    result = run_program([
        "pt-table-sync", "--no-version-check", "--execute", "--sync-to-master",
        f"--databases={site.database}", f"h={HOST},u=admin,p={PASSWORD},P={site.replica.port}"],
        timeout=LONG_WAIT, check=False)
    assert result.returncode == 2, result.stdout + result.stderr  # it has found differences
    site.replica.wait_caught_up(site.primary, LONG_WAIT)


def measure(site, rows, upstream, tool):
    """The primary logs minimal images, so that the load heals no drift."""
    def update(session, rng):
        session.sql(f"UPDATE {site.database}.sbtest1 SET k = k + 1 WHERE id = %s",
                    rng.randint(1, rows))

    site.replica.sql("STOP REPLICA")
    site.replica.replicate_from(upstream)
    site.drift(f"UPDATE sbtest1 SET pad = 'drift' WHERE id % {DRIFTED_SHARE} = 0")
    with site.lab.load(site.primary, writers=2, transaction=update, pause=2 / WRITES_PER_SECOND):
        seconds = seconds_of(lambda: tool(site))
    site.replica.wait_caught_up(site.primary, LONG_WAIT)
    ours, theirs = (server.sql(f"CHECKSUM TABLE {site.database}.sbtest1")
                    for server in (site.primary, site.replica))
    assert ours == theirs
    return seconds


def run(bench):
    require("pt-table-sync", "percona-toolkit")
    drifted = bench.scaled(100_000, least=100)
    rows = DRIFTED_SHARE * drifted
    site = Site(bench.lab, {"diff.tls.mode": "disabled", **REPAIR_AS_ADMIN},
                lambda: table_server(bench, 2 * rows, "--binlog-row-image=MINIMAL"))
    prepare(site.use_new_database(), rows)
    site.replica.wait_caught_up(site.primary, LONG_WAIT)

    ours, theirs = bench.medians(lambda way: measure(site, rows, *way),
                                 (site.relay, repair), (site.primary, sync))
    bench.report(f"{drifted:,} drifted rows under load", "s", ours, theirs, against="pt", times=3)
    bench.report("hold time, p99 is at most", "s",
                 quantile_bound(site.metrics("diff_hold_seconds_bucket"), 0.99))
