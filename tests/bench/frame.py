"""What a benchmark is handed: servers, the load client, rounds, and a way to report figures."""

import shutil
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from harness import Lab
from harness.lineups import LINEUPS

from .big_log import BigLog
from .dump_load import DumpLoad

GB = 10**9
MiB = 2**20
LONG_WAIT = 1800  # seconds; for a step whose time grows with the size
# MySQL and MariaDB 11.8 offer TLS unasked, and the baselines go without it.
PLAIN_LINK = {"primary.tls.mode": "disabled"}
SERVERS = ("mariadb", "11.8", "mysql")  # names of the harness's lineups


class Bench:
    """`lab` is the harness's Lab, whose servers and client tools are those of `server`.

    `size` is the binlog size asked for, and `scale` the same as a share of the full gigabyte.
    """

    def __init__(self, server, build, size, rounds):
        self.server = server
        self.lineup = LINEUPS[server]
        self.flavour = self.lineup.flavour
        self.lab = Lab(self.flavour, versions=self.lineup.versions)
        # The others read a file from its start to find a GTID.
        self.has_gtid_index = server == "11.8"
        self.build = build
        self.size = size
        self.scale = size / GB
        self.rounds = rounds
        self.figures = []

    def scaled(self, count, least=1):
        """A full-size count of rows or clients, made smaller for a quick trial."""
        return max(least, round(count * self.scale))

    def big_log(self, **shape):
        """The BigLog of the size asked for."""
        return BigLog(self.lineup, self.size, **shape)

    def mirror(self, primary, settings=None):
        """A relay that has all of `primary`."""
        relay = self.lab.relay(primary, {**PLAIN_LINK, **(settings or {})})
        return relay.wait_caught_up(primary, LONG_WAIT)

    def dump_load(self, source, positions, **options):
        """A DumpLoad that is ready to start."""
        return self.lab.own(DumpLoad(self.build / "bench/dump_load", source, positions, **options))

    def medians(self, measure, *subjects):
        """The median of `measure(subject)` for each subject. They take turns, to share noise.

        A measure that gives a tuple of figures gets a median of each.
        """
        rounds = [[measure(subject) for subject in subjects] for _ in range(self.rounds)]
        return [_median(values) for values in zip(*rounds)]

    def report(self, name, unit, value, baseline=None, against="primary", higher_is_better=False,
               times=None, limit=None):
        """Print and record a figure. The goal is to be `times` better, or else within `limit`.

        Figures in "s" and "B" are printed with a fitting prefix.
        """
        assert name not in (figure["name"] for figure in self.figures), "a name is a table's row"
        ratio = None
        if baseline and value:
            ratio = value / baseline if higher_is_better else baseline / value
        goal, met = None, None
        if times is not None:
            goal, met = f"{times:g}x", ratio is not None and ratio >= times
        elif limit is not None:
            goal = f"{'at least' if higher_is_better else 'at most'} {_quantity(limit, unit)}"
            met = value >= limit if higher_is_better else value <= limit
        text = [_quantity(value, unit),
                "" if baseline is None else _quantity(baseline, unit),
                "" if ratio is None else f"{_number(ratio)}x"]
        self.figures.append({"name": name, "unit": unit, "value": value, "baseline": baseline,
                             "against": against if baseline is not None else None,
                             "times_better": ratio, "goal": goal, "met": met, "text": text})

        verdict = "" if goal is None else f"goal {goal}: {'met' if met else 'MISSED'}"
        theirs = text[1] and f"{against} {text[1]}"
        print(f"  {self.server:8}{name:56}{text[0]:>12}   {theirs:28}{text[2]:>8}   {verdict}"
              .rstrip(), flush=True)


def discard(relay):
    """Stop it and free its disk space before the benchmark ends."""
    relay.stop()
    shutil.rmtree(relay.data_dir)


def seconds_of(action, *arguments, **options):
    began = time.monotonic()
    action(*arguments, **options)
    return time.monotonic() - began


def peak_heap_during(daemon, action):
    with ThreadPoolExecutor() as threads:
        running = threads.submit(action)
        peak = daemon.memory()
        while not running.done():
            peak = max(peak, daemon.memory())
            time.sleep(0.002)
        running.result()
    return peak


def cpu_seconds_during(daemon, action):
    """The CPU time that a server or relay uses while `action()` runs, and the action's result."""
    before = daemon.cpu_seconds()
    result = action()
    return daemon.cpu_seconds() - before, result


def quantile_bound(buckets, share):
    """The lowest bound of a histogram's `{label: count}` that has that share of it at or below."""
    return min(float(label.split('"')[1]) for label, count in buckets.items()
               if count >= share * max(buckets.values()))


def _median(values):
    if isinstance(values[0], tuple):
        return tuple(map(statistics.median, zip(*values)))
    return statistics.median(values)


def _number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _quantity(value, unit):
    prefixed = {"s": [(1, "s"), (1e-3, "ms"), (1e-6, "us")],
                "B": [(2**30, "GiB"), (MiB, "MiB"), (2**10, "KiB"), (1, "B")]}
    steps = prefixed.get(unit, [(1, unit)])
    step, name = next((step for step in steps if abs(value) >= step[0]), steps[-1])
    return f"{_number(value / step)} {name}".rstrip()
