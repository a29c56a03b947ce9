"""Replicas at the end of the log, behind the relay or attached to the primary itself."""

import statistics
import time

from harness import wait_until

from .frame import LONG_WAIT, cpu_seconds_during
from .writers import commit_steadily, commits_per_second

RATE = 1000  # commits a second


class Site:
    def __init__(self, bench):
        self.bench = bench
        self.primary = bench.lab.server("--max-connections=2000")
        self.primary.create_table()
        self.relay = bench.mirror(self.primary)
        self.sources = self.relay, self.primary

    def detach_all(self):
        self.relay.sql("STOP REPLICA")
        self.primary.drop_connections(dumps_only=True)

    def attach(self, source, replicas, commits):
        """The primary's only followers, waiting for that many commits."""
        self.detach_all()
        self.primary.rotate()  # so that the primary finds their start at once
        if source is self.relay:
            self.relay.sql("START REPLICA")
            self.relay.wait_caught_up(self.primary)
        clients = self.bench.dump_load(source, [self.primary.gtid_position()] * replicas,
                                       commits=commits, follow=True).start()
        wait_until(lambda: self._streams(source) == replicas, "all to stream", LONG_WAIT)
        wait_until(lambda: _is_idle(source), f"{source} to be idle", LONG_WAIT)
        return clients

    def _streams(self, source):
        return len(source.rows("SHOW STREAMS") if source is self.relay
                   else source.client_connections(dumps_only=True))

    def follow_steady_commits(self, source, replicas, commits):
        """The source's CPU time, the rate reached, and the median and p99 of the delays."""
        clients = self.attach(source, replicas, commits)
        seconds, (sent, _) = cpu_seconds_during(
            source, lambda: (commit_steadily(self.primary, commits, RATE), clients.wait()))
        assert clients.commits == replicas * commits
        cuts = statistics.quantiles(
            (arrived - began for began, arrived in zip(sent, clients.commit_times)), n=100)
        return seconds, commits / (clients.commit_times[-1] - sent[0]), cuts[49], cuts[98]


def _is_idle(daemon):
    return cpu_seconds_during(daemon, lambda: time.sleep(0.05))[0] < 0.005


def idle_memory(bench, site, replicas):
    """Measured first, while neither has freed memory to use again."""
    def per_replica(source):
        before = source.memory()
        clients = site.attach(source, replicas, 0)
        grown = source.memory() - before
        clients.stop()
        return grown / replicas

    bench.report(f"heap for each of {replicas:,} idle replicas", "B",
                 *map(per_replica, site.sources), limit=64 * 1024)


def crowd(bench, site, replicas):
    times, delay_max = (10, 0.030) if bench.server == "11.8" else (5, None)
    commits = bench.scaled(2 * RATE, least=200)
    site.detach_all()
    committing, _ = cpu_seconds_during(site.primary,
                                       lambda: commit_steadily(site.primary, commits, RATE))
    ours, theirs = bench.medians(
        lambda source: site.follow_steady_commits(source, replicas, commits), *site.sources)

    def report(name, *figure, **goal):
        bench.report(f"{replicas:,} replicas, {name}", *figure, **goal)

    report(f"CPU per {RATE:,} commits", "s", ours[0] * RATE / commits,
           (theirs[0] - committing) * RATE / commits, times=times)
    report(f"commits reached of {RATE:,}/s", "/s", ours[1], theirs[1], higher_is_better=True)
    report("commit to arrival, median", "s", ours[2], theirs[2], limit=delay_max)


def primary_throughput(bench, site, replicas=100, writers=4):
    commits = bench.scaled(1500, least=100) * writers

    def measure(source):
        clients = site.attach(source, replicas, commits) if source else site.detach_all()
        rate = commits_per_second(site.primary, commits, writers)
        assert not source or clients.wait().commits == replicas * commits
        return rate

    behind_relay, direct, alone = bench.medians(measure, *site.sources, None)
    name = f"primary's commits, {replicas} behind the relay"
    bench.report(name, "/s", behind_relay, direct, "attached directly", higher_is_better=True)
    bench.report(f"{name}, beside none", "/s", behind_relay, alone, "no replica",
                 higher_is_better=True)


def delay(bench, site):
    commits = bench.scaled(2 * RATE, least=200)
    ours, theirs = bench.medians(lambda source: site.follow_steady_commits(source, 1, commits),
                                 *site.sources)
    for name, value, baseline in zip(("median", "p99"), ours[2:], theirs[2:]):
        bench.report(f"1 replica, commit to arrival, {name}", "s", value, baseline, times=0.5)


def run(bench):
    site = Site(bench)
    replicas = bench.scaled(1000, least=50)
    idle_memory(bench, site, replicas)
    crowd(bench, site, replicas)
    primary_throughput(bench, site)
    delay(bench, site)
