"""The repair of 100,000 drifted rows on a replica under load, beside pt-table-sync."""

from harness import HOST, PASSWORD, run as run_program
from support.diffing import REPAIR_AS_ADMIN, Site

from .bench_diff import (ROW_BYTES_IN_MEMORY, VERSIONS, WRITES_PER_SECOND, require_tools,
                         seconds_of, sysbench)
from .frame import LONG_WAIT, MiB, quantile_bound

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
    require_tools("pt-table-sync")
    drifted = bench.scaled(100_000, least=100)
    rows = DRIFTED_SHARE * drifted
    pool_size = max(2 * rows * ROW_BYTES_IN_MEMORY, 64 * MiB)
    site = Site(bench.lab, {"diff.tls.mode": "disabled", **REPAIR_AS_ADMIN},
                lambda: bench.lab.server(f"--innodb-buffer-pool-size={pool_size}",
                                         "--binlog-row-image=MINIMAL", in_memory=False,
                                         version=VERSIONS.get(bench.flavour))).use_new_database()
    run_program(sysbench(site, rows, "prepare"), timeout=LONG_WAIT)
    site.replica.wait_caught_up(site.primary, LONG_WAIT)

    ours, theirs = bench.medians(lambda way: measure(site, rows, *way),
                                 (site.relay, repair), (site.primary, sync))
    bench.report(f"{drifted:,} drifted rows under load", "s", ours, theirs, against="pt", times=3)
    bench.report("hold time, p99 is at most", "s",
                 quantile_bound(site.metrics("diff_hold_seconds_bucket"), 0.99))
