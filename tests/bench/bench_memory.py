"""The relay's heap, as resident anonymous memory, while much passes through it."""

from .frame import LONG_WAIT, MiB, peak_heap_during

ROW_BYTES = 100_000
DIGITS = "(" + " UNION ".join(f"SELECT {digit}" for digit in range(10)) + ")"


def commit_one_transaction(primary, size):
    """Inserts into MyISAM, where that costs least, and then commits to InnoDB as an end mark."""
    many_rows = ", ".join(f"{DIGITS} AS d{place}" for place in range(6))
    primary.sql(f"INSERT INTO app.large SELECT REPEAT('x', {ROW_BYTES}) FROM {many_rows} "
                f"LIMIT {size // ROW_BYTES}")
    primary.write()


def run(bench):
    primary = bench.lab.server(in_memory=False)
    primary.create_table()
    primary.sql("CREATE TABLE app.large (body LONGBLOB) ENGINE = MyISAM")
    before = primary.gtid_position()
    relay = bench.mirror(primary)
    idle = relay.memory()

    def pass_large_transaction():
        follower = bench.dump_load(relay, [before], commits=1, follow=True).start()
        commit_one_transaction(primary, bench.size)
        assert follower.wait().bytes > bench.size - ROW_BYTES

    bench.report(f"heap, one transaction of {bench.size / 1e9:g} GB", "B",
                 peak_heap_during(relay, pass_large_transaction), idle, against="idle",
                 limit=32 * MiB)

    def heap_while_serving(source):
        reader = bench.dump_load(source, [before], commits=1)
        heap = peak_heap_during(source, lambda: reader.start().wait())
        assert reader.bytes > bench.size - ROW_BYTES
        return heap

    bench.report("heap, a replica reads it later", "B", *map(heap_while_serving, (relay, primary)))

    def pass_stalled_replica():
        bench.lab.dump(relay).request_gtid(before, follow=True)  # and never reads
        commit_one_transaction(primary, bench.size // 4)
        relay.wait_caught_up(primary, LONG_WAIT)

    bench.report("heap, a replica stalls before it", "B",
                 peak_heap_during(relay, pass_stalled_replica), idle, against="idle",
                 limit=32 * MiB)
