"""The server ids under which witnesses ask a MariaDB for their dumps."""

import re

import pytest

from harness import wait_until
from support.promotions import Cluster

RECONNECTS = 8


def requested_ids(primary):
    return [int(number) for number in re.findall(
        r"Start semi-sync binlog_dump to slave \(server_id: (\d+)\)", primary.log_path.read_text())]


@pytest.mark.only("mariadb")
@pytest.mark.also("11.8")
def test_witnesses_do_not_take_their_ids_from_a_clock_that_they_share(flavour, lab):
    """Two requests with one id stop all commits until a link times out."""
    cluster = Cluster(lab, replicas=0)
    for relay in cluster.relays * RECONNECTS:
        count = len(requested_ids(cluster.primary))
        relay.sql("STOP REPLICA")
        relay.sql("START REPLICA")
        wait_until(lambda: len(requested_ids(cluster.primary)) > count, "the next dump")

    ids = requested_ids(cluster.primary)[-2 * RECONNECTS:]
    assert len(set(ids)) == len(ids)
    assert sum(later < earlier for earlier, later in zip(ids, ids[1:])) > 1  # a clock wraps once
