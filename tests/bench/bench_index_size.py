"""The disk space that the index takes, at the default span."""


def space_used(folder):
    return sum(path.stat().st_blocks * 512 for path in folder.rglob("*") if path.is_file())


def run(bench):
    relay = bench.mirror(bench.big_log().primary(bench.lab))
    relay.stop()  # which writes out the records that were only in memory
    index, log = space_used(relay.data_dir / "index"), space_used(relay.data_dir / "binlog")
    bench.report("index size", "B", index, log, against="log")
    bench.report("index size as a share of the log", "%", 100 * index / log, limit=0.2)
