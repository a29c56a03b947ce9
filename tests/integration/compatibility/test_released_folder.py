"""A data folder that a release wrote opens whole, and the relay can go on from it."""

import pytest

from harness import binrelay
from support.failover_steps import promote, switch, wait_following
from support.released import RELEASE_NAMES, observe_contents, saved_answers, start_on_saved_folder

pytestmark = pytest.mark.parametrize("release", RELEASE_NAMES)


def assert_holds_all(lab, relay, release):
    """Leaves out the columns that were added since the release, and the advice in a gap's note."""
    expected = saved_answers(release, lab.flavour)["contents"]
    found = observe_contents(lab, relay)
    for statement, rows in expected["listings"].items():
        found["listings"][statement] = [
            {column: row.get(column) for column in (rows[0] if rows else row)}
            for row in found["listings"][statement]]
    for contents in (found, expected):
        for gap in contents["listings"]["SHOW GAPS WHERE Id = 1"]:
            gap["Note"] = gap["Note"].partition("; check each replica")[0]
    assert found == expected


def test_it_shows_and_serves_what_the_release_did(flavour, lab, release):
    relay = start_on_saved_folder(lab, release)
    assert_holds_all(lab, relay, release)
    assert "rebuilding the index" not in relay.log()
    relay.kill()
    assert_holds_all(lab, relay.start(), release)
    assert relay.row("SHOW INDEX STATUS")["Fallback_Scans"] == 0
    relay.stop()
    binrelay("verify", relay.data_dir, check=True)


def test_it_verifies_before_any_start(flavour, lab, release):
    relay = start_on_saved_folder(lab, release, start=False)
    assert "no damage" in binrelay("verify", relay.data_dir, check=True).stdout


def test_a_replica_is_built_from_it_and_becomes_the_next_primary(flavour, lab, release):
    answers = saved_answers(release, flavour)
    relay = start_on_saved_folder(lab, release)
    server = lab.replica(relay)
    server.wait_caught_up(answers["position"])
    assert list(map(list, server.sql("SELECT id, n FROM app.t ORDER BY id"))) == answers["rows"]

    switch(relay, promote(server))
    wait_following(relay, server, 3)
    server.write(5)
    lab.replica(relay).assert_same_data(server)
