"""The disk space that the index takes, at the default span."""

from .big_log import MANY_SOURCES


def space_used(folder):
    return sum(path.stat().st_blocks * 512 for path in folder.rglob("*") if path.is_file())


def index_percentage(relay):
    relay.stop()  # which writes out the records that were only in memory
    return 100 * space_used(relay.data_dir / "index") / space_used(relay.data_dir / "binlog")


def run(bench):
    def measure(**shape):
        return index_percentage(bench.mirror(bench.big_log(**shape).primary(bench.lab)))

    bench.report("index as a share of the log", "%", measure(), limit=0.2)
    bench.report(f"the same with {MANY_SOURCES} sources", "%", measure(sources=MANY_SOURCES))
