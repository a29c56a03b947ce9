"""The disk space that the index takes, at the default span."""

from .big_log import MANY_SOURCES


def space_of(path):
    return path.stat().st_blocks * 512


def space_used(folder):
    return sum(space_of(path) for path in folder.rglob("*") if path.is_file())


def index_percentage(relay):
    relay.stop()  # which writes out the records that were only in memory
    return 100 * space_used(relay.data_dir / "index") / space_used(relay.data_dir / "binlog")


def primary_percentage(log):
    """Its default binlog_gtid_index_span_min is the relay's default span."""
    indexes = list(log.path.parent.glob("*.idx"))
    assert indexes, "the server has written no GTID index"
    return 100 * sum(map(space_of, indexes)) / space_of(log.path)


def run(bench):
    def report(name, log, **goal):
        ours = index_percentage(bench.mirror(log.primary(bench.lab)))
        bench.report(name, "%", ours, primary_percentage(log) if bench.has_gtid_index else None,
                     **goal)

    report("index, share of the log", bench.big_log(), times=1 if bench.has_gtid_index else None,
           limit=0.04)
    report(f"index with {MANY_SOURCES} sources, share of the log",
           bench.big_log(sources=MANY_SOURCES), limit=0.5)
