"""The disk space that the index takes, at the default span."""

from .big_log import MANY_SOURCES
from .frame import PEER


def space_of(path):
    return path.stat().st_blocks * 512


def space_used(folder):
    return sum(space_of(path) for path in folder.rglob("*") if path.is_file())


def index_percentage(relay):
    relay.stop()  # which writes out the records that were only in memory
    return 100 * space_used(relay.data_dir / "index") / space_used(relay.data_dir / "binlog")


def peer_percentage(log):
    """Its default binlog_gtid_index_span_min is the relay's default span."""
    indexes = list(log.path.parent.glob("*.idx"))
    assert indexes, f"MariaDB {PEER} has written no GTID index"
    return 100 * sum(map(space_of, indexes)) / space_of(log.path)


def run(bench):
    def measure(log):
        return index_percentage(bench.mirror(log.primary(bench.lab)))

    bench.report("index as a share of the log", "%", measure(bench.big_log()), limit=0.04)
    if bench.flavour == "mariadb":
        log = bench.big_log(version=PEER)
        bench.report(f"the same beside {PEER}", "%", measure(log), peer_percentage(log),
                     against=PEER, times=1)
    bench.report(f"the same with {MANY_SOURCES} sources", "%",
                 measure(bench.big_log(sources=MANY_SOURCES)), limit=0.5)
