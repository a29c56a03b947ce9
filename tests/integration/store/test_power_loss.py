"""A power loss takes whatever was not synced. No commit that was acknowledged may go with it."""

import os
import random
import signal

import pytest

from harness import run, wait_until
from harness.disk import FaultyDisk
from support.witnessed import (SETTINGS, Chores, assert_nothing_lost, holds, newest_acknowledged,
                               start_acknowledged_load)


def purge_old_files(session):
    names = [row[0] for row in session.sql("SHOW BINARY LOGS")] or [""]
    return f"PURGE BINARY LOGS TO '{names[max(0, len(names) - 4)]}'"


class Blackouts:
    def __init__(self, lab, primary):
        primary.sql("SET GLOBAL max_binlog_size = 4096")
        self.link = lab.proxy(primary)
        self.relay = lab.relay(self.link, SETTINGS, start=False)
        self.disk = FaultyDisk(self.relay, can_lose_power=True)
        self.relay.start().wait_caught_up(primary)
        self.load = start_acknowledged_load(lab, primary)

    def die_at_call(self, calls_from_now):
        control = self.disk.control
        control.kill_at = control.calls + calls_from_now
        wait_until(lambda: not self.relay.running or control.calls > control.kill_at)
        if self.relay.running:  # that call was made while its number was being set
            self.relay.process.kill()
        assert self.relay.wait_for_exit() == -signal.SIGKILL

    def survives(self, rng, **options):
        """Start on what is left, cut off from the primary so that nothing can be fetched again."""
        self.link.refuse()
        self.disk.lose_power(rng, **options)
        self.relay.start()
        has_all = holds(self.relay, newest_acknowledged(self.load))
        self.link.accept()
        return has_all


def lose_power_repeatedly(lab, primary, rounds, seed):
    rng = random.Random(seed)
    blackouts = Blackouts(lab, primary)
    relay = blackouts.relay
    chores = lab.own(Chores([(relay, purge_old_files), (relay, "REBUILD INDEX")]))
    for round_number in range(rounds):
        blackouts.load.wait_for_commits(3)
        blackouts.die_at_call(rng.randint(1, 40))
        if rng.random() < 0.3:  # a kill first: what it left in the page cache counts as held then
            relay.start()
            blackouts.die_at_call(rng.randint(1, 5))
        assert blackouts.survives(rng), f"seed {seed}, round {round_number}"
    chores.close()
    blackouts.load.stop()
    assert_nothing_lost(primary, relay)


def test_acknowledged_commits_survive_power_losses(lab, primary):
    lose_power_repeatedly(lab, primary, rounds=8, seed=1)


@pytest.mark.torture
@pytest.mark.parametrize("seed", [2, 3])
def test_they_survive_many_more(lab, primary, seed):
    lose_power_repeatedly(lab, primary, rounds=150, seed=seed)


@pytest.mark.only("mariadb")
@pytest.mark.parametrize("removed", ["files", "folders"])
def test_that_check_fails_when_a_sync_is_removed(lab, primary, removed):
    blackouts = Blackouts(lab, primary)
    blackouts.load.wait_for_commits(3)
    blackouts.relay.kill()
    blackouts.relay.environment["SHIM_NO_SYNC"] = removed
    if removed == "files":
        primary.sql("SET GLOBAL max_binlog_size = DEFAULT")
    blackouts.relay.start()
    blackouts.load.wait_for_commits(100)
    blackouts.relay.kill()
    try:
        has_all = blackouts.survives(random.Random(1), keeps_nothing=True)
    except RuntimeError as refusal:  # of a file that lost even its header
        assert "is damaged" in str(refusal)
        has_all = blackouts.relay.wait_for_exit() == 0
    assert not has_all


@pytest.mark.only("mariadb")
@pytest.mark.parametrize("step", [3, pytest.param(1, marks=pytest.mark.torture)])
def test_power_may_fail_at_any_step_of_the_first_start(lab, primary, step):
    primary.write(3)
    rng = random.Random(1)
    for call in range(1, 1000, step):
        relay = lab.relay(primary, start=False)
        disk = FaultyDisk(relay, can_lose_power=True)
        disk.control.kill_at = call
        relay.start(wait=False)
        wait_until(lambda: not relay.running or " mirroring " in relay.log())
        if relay.running:
            disk.control.kill_at = 0
            relay.kill()
            break
        relay.wait_for_exit()
        disk.lose_power(rng)
        relay.start().assert_mirrors(primary)
        relay.stop()
    assert call > 20


@pytest.mark.torture
@pytest.mark.skipif(os.geteuid() != 0, reason="mounting an ext4 image needs root")
def test_a_copy_of_a_mounted_ext4_image_holds_every_acknowledged_commit(lab, primary, tmp_path):
    """The image has only what ext4 has sent to its device, which is what a disk would hold."""
    image, mounted = tmp_path / "disk.img", tmp_path / "mounted"
    mounted.mkdir()
    run(["truncate", "--size=128M", image])
    run(["mkfs.ext4", "-q", image])
    primary.sql("SET GLOBAL max_binlog_size = 16384")
    link = lab.proxy(primary)
    relay = lab.relay(link, {**SETTINGS, "data_dir": mounted / "data"}, start=False)
    rng, load = random.Random(1), None
    for _ in range(25):
        # A long commit interval keeps ext4 from writing by itself while the image is copied.
        run(["mount", "-o", "loop,commit=300", image, mounted])
        try:
            relay.start()
            assert not load or holds(relay, newest_acknowledged(load))
            link.accept()
            load = load or start_acknowledged_load(lab, primary)
            load.wait_for_commits(rng.randint(5, 100))
            relay.kill()
            link.refuse()
            run(["cp", "--sparse=always", image, tmp_path / "copy.img"])
        finally:
            if relay.process:
                relay.kill()
            run(["umount", mounted])
        (tmp_path / "copy.img").replace(image)
