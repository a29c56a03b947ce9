"""Has release 0.1.0 take stored transactions for base, and saves its folders for test_base.py:

    BINRELAY=its/build/binrelay PYTHONPATH=tests/integration \
        python3 tests/integration/upstream/false_bases/record.py
"""

import tarfile
import time
from pathlib import Path

from harness import Lab, wait_until
from support.dump_proxy import DumpProxy
from support.failover_steps import promote, switch, timelines, wait_following
from support.released import without_owner_or_key

RESTORED = "99999999-9999-9999-9999-999999999999:1-500"


def base_of(relay):
    return timelines(relay)[0]["Base_Gtid"]


def purge_behind_a_late_heartbeat(lab):
    primary, successor = lab.server(), lab.server()
    for server in (primary, successor):
        server.set_history(RESTORED)
    primary.write(2)
    successor.replicate_from(primary)
    proxy = lab.own(DumpProxy(primary))
    relay = lab.relay(proxy, {"primary.tls.mode": "disabled", "primary.heartbeat": "3s"})
    relay.wait_caught_up(primary)
    proxy.delay_dumps()
    time.sleep(3.5)
    successor.wait_caught_up(primary.write(3))
    primary.purge_to(primary.rotate())
    time.sleep(1.5)
    proxy.deliver()
    wait_until(lambda: base_of(relay) != RESTORED, "a false base")
    switch(relay.wait_caught_up(primary), promote(successor))
    successor.write(3)
    wait_following(relay, successor, timeline=2)
    return relay


def delete_a_domain(lab, is_restored):
    source, primary = lab.server("--server-id=1"), lab.server()
    source.sql("SET gtid_domain_id = 7")
    if is_restored:
        source.sql("CREATE DATABASE gone; DROP DATABASE gone")
        primary.set_history(source.gtid_position())
    source.write(3)
    promote(primary.replicate_from(source), source)
    relay = lab.relay(primary).wait_caught_up(primary)
    primary.write(2)
    primary.purge_to(primary.rotate())
    primary.sql("FLUSH BINARY LOGS DELETE_DOMAIN_ID = (7)")
    primary.write(2)
    wait_until(lambda: base_of(relay) == source.gtid_position(), "a false base")
    return relay.wait_caught_up(primary)


def save(relay, name):
    relay.stop()
    with tarfile.open(Path(__file__).parent / f"{name}.tar.xz", "w:xz") as archive:
        for entry in ("format", "binlog", "state"):
            archive.add(relay.data_dir / entry, entry, filter=without_owner_or_key)


if __name__ == "__main__":
    with Lab("mysql") as mysql, Lab("mariadb") as mariadb:
        save(purge_behind_a_late_heartbeat(mysql), "purged")
        save(delete_a_domain(mariadb, is_restored=False), "deleted")
        save(delete_a_domain(mariadb, is_restored=True), "restored-and-deleted")
