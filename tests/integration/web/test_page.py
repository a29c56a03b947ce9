"""The status page in a real browser. SCREENSHOTS=folder keeps a picture of each scene."""

import re
import resource
import shlex
import signal

import pytest

from harness import HOST, binrelay, wait_until
from support.archived import FolderArchive, flush
from support.browser import PHONE, Browser
from support.changes import apply_script
from support.diffing import Site
from support.promotions import make_peers
from support.watching import WatchedSite
from support.web import web_of, with_web

MARKUP = "<img src=x onerror=alert(1)>"
FITS_THE_SCREEN = "document.documentElement.scrollWidth <= innerWidth"


@pytest.fixture(scope="module")
def chromium():
    browser = Browser()
    yield browser
    browser.close()


@pytest.fixture
def page(chromium, lab):
    yield chromium
    chromium.leave()


def test_a_healthy_site_shows_its_topology_history_and_writes(lab, flavour, page):
    primary, archive = lab.server(), lab.own(FolderArchive())
    relay = lab.relay(primary, with_web(lab, {"cluster": "shop", **archive.settings}), start=False)
    peer = lab.relay(primary, start=False)
    make_peers([relay, peer])
    peer.start()
    relay.start().wait_caught_up(primary)
    replicas, chained = [lab.replica(relay), lab.replica(relay)], lab.relay(relay)
    primary.write(20)
    newest = primary.rotate()
    primary.write(10)
    for each in (*replicas, chained):
        each.wait_caught_up(primary)
    flush(relay, primary)
    relay.sql("CREATE PIN 'backup' AT %s FOR '1h'", primary.gtid_position())
    relay.configure({"retention.max_size": 1})
    relay.sql("RELOAD")
    wait_until(lambda: list(relay.stored_files()) == [newest], "the older file to leave the disk")

    page.open(web_of(relay).url)
    page.wait_for("#verdict", f"All is well\\s+Mirroring {primary.address}, 0 s behind. 2 replicas")
    assert page.call("title") == "All is well · shop"
    page.wait_for("#topology", f"{peer.address}\\s+✓ mirroring\\s+peer")
    page.wait_for("#topology", f"{chained.address}\\s+\\d+ s\\s+• relay")
    for replica in replicas:
        page.wait_for("#topology", f"{replica.address}\\s+0 s\\s+✓ ok")
    page.wait_for("#history", "(?s)recover back to 20.*only in the archive.*on this disk.*“backup”")
    assert page.call("texts", ".stretch") == ["archived, timeline 1", "local, timeline 1"]
    page.wait_for("#writes", r"app\.t\s+\S+ KiB\s+30\s+30\s+0\s+0")
    page.wait_for("#gaps", "No gaps")
    page.wait_for("#diffs", "No diff has run")
    page.wait_for("#activity", r"Transactions a second\s+peak [1-9]")
    page.screenshot("healthy")

    ground = "getComputedStyle(document.body).backgroundColor"
    light = page.call("evaluate", ground)
    page.call("emulateMedia", {"colorScheme": "dark"})
    page.call("setViewportSize", PHONE)
    assert page.call("evaluate", ground) != light
    assert page.call("evaluate", FITS_THE_SCREEN)
    page.screenshot("phone")


def test_it_says_by_itself_when_the_primary_and_then_the_relay_is_gone(lab, flavour, page):
    primary = lab.server()
    link = lab.proxy(primary)
    relay = lab.relay(link, with_web(lab, {"web.tls": True})).wait_caught_up(primary)
    page.open(web_of(relay).url)
    page.wait_for("#verdict", "All is well")
    page.wait_for("#replicas", "No replica is connected")

    primary.kill()
    page.wait_for("#verdict", "(?s)critical\\s+The relay gets nothing from the primary.*"
                              "What to do: Read Last_IO_Error", hurry=False)
    page.wait_for("#topology", "no link")
    page.screenshot("primary-down")

    relay.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: page.call("jump", 5000) or "does not answer" in page.text("#verdict"),
               "the page to give up")
    assert page.call("title").startswith("The relay does not answer")
    page.screenshot("relay-silent")
    relay.process.send_signal(signal.SIGCONT)
    page.wait_for("#verdict", "1 problem needs attention")


def test_a_relay_that_never_reached_its_primary_has_empty_states(lab, page):
    page.open(web_of(lab.relay(lab.port(), with_web(lab))).url, "monitor")
    page.wait_for("#verdict", "The relay gets nothing from the primary")
    page.wait_for("#history", "Nothing is stored yet")
    page.wait_for("#writes", "Nothing was written")
    page.wait_for("#search", "needs the replica or admin role")
    assert not page.call("isVisible", "#search form")
    page.screenshot("empty")


def test_a_stopped_replica_shows_with_its_error_as_text(lab, flavour, page):
    site = Site(lab, with_web(lab)).use_new_database()
    site.write("CREATE TABLE t (name VARCHAR(50) PRIMARY KEY)")
    site.drift(f"INSERT INTO t VALUES ('{MARKUP}')")
    site.write(f"INSERT INTO t VALUES ('{MARKUP}')")
    page.open(web_of(site.relay).url)
    text = page.wait_for("#verdict", f"Replication has stopped on {site.replica.address}")
    assert MARKUP in text and "What to do: Read Error in SHOW REPLICA HEALTH" in text
    assert "✕ stopped" in page.text("#topology") and MARKUP in page.text("#replicas")
    assert page.call("texts", "main img") == []
    page.screenshot("replica-stopped")


def test_drift_shows_with_its_rows_for_an_admin_alone(lab, flavour, page):
    site = WatchedSite(lab, with_web(lab))
    site.fill(rows=10)
    site.wait_verified()
    site.drift("DELETE FROM t WHERE id = 7")
    site.skip("UPDATE t SET v = 'a secret' WHERE id = 3")
    site.wait_health(State="drifted")
    assert site.relay.command("diff", site.replica.address, f"{site.database}.t").returncode == 1
    for user in ("admin", "monitor"):
        page.open(web_of(site.relay).url, user)
        page.wait_for("#verdict", f"The watch has found rows on {site.replica.address} that differ")
        page.wait_for("#diffs", r"✕ rows differ\s+completed\s+100%")
        page.screenshot(f"drift-{user}")
        page.call("click", "#diffs button")
        text = page.wait_for("dialog", f"{site.database}.t\\s+completed")
        assert ("a secret" in text) == ("row 7" in text) == (user == "admin")
        page.screenshot(f"diff-{user}", fullPage=False)


def test_the_history_has_each_timeline_and_its_hole_and_gaps_are_listed(lab, page):
    primary = lab.server()
    relay = lab.relay(primary, with_web(lab))
    primary.write(3)
    relay.wait_caught_up(primary).sql("STOP REPLICA")
    primary.write(3)
    primary.purge_to(primary.rotate())
    primary.write(3)
    relay.sql("START REPLICA FORCE")
    relay.wait_caught_up(primary)
    rows = relay.rows("SHOW HISTORY")
    assert [row["Timeline"] for row in rows if row["Kind"] == "hole"] == [
        row["Timeline"] for row in relay.rows("SHOW HOLES")] != []
    assert [(row["Timeline"], row["Bytes"]) for row in rows if row["Kind"] == "local"] == [
        (row["Timeline"], sum(map(len, relay.stored_files(row["Timeline"]).values())))
        for row in relay.rows("SHOW TIMELINES")]

    primary.sql("SET gtid_seq_no = 100; INSERT INTO app.t (n) VALUES (1)")
    page.open(web_of(relay).url, "monitor")
    page.wait_for("#history", "(?s)but not across a hole.*A hole before 20")
    page.wait_for("#gaps", r"\d+ to 99")
    page.wait_for("#writes", r"app\.t")
    page.screenshot("hole")


def tab_to(page, selector):
    for _ in range(40):
        page.call("key", "Tab")
        if page.call("evaluate", f"document.activeElement.matches({selector!r})"):
            return
    raise AssertionError(f"the keyboard does not reach {selector}")


def test_a_search_by_keyboard_ends_with_an_undo_command_that_works(lab, primary, page):
    relay = lab.relay(primary, with_web(lab))
    table = f"shop.`{MARKUP}`"
    primary.sql(f"CREATE DATABASE shop; CREATE TABLE {table} "
                "(id BIGINT PRIMARY KEY, item VARCHAR(50), quantity INT); "
                f"INSERT INTO {table} VALUES (9007199254740993, '{MARKUP}', 30)")
    primary.write(60)
    earlier = primary.checksums()
    primary.sql(f"UPDATE {table} SET quantity = NULL")
    relay.wait_caught_up(primary)
    page.open(web_of(relay).url, "repl")
    page.wait_for("#writes", re.escape(MARKUP))

    tab_to(page, "[name=tables]")
    page.call("key", "Enter")
    page.wait_for("#search", "The oldest 50")
    page.call("type", "shop.*")
    page.call("key", "Enter")
    wait_until(lambda: 2 <= len(page.call("texts", "#search tbody tr")) < 5, "that database's rows")
    page.screenshot("search")
    tab_to(page, "#search tr:last-child button")
    gtid = page.text(":focus")
    page.call("key", "Enter")
    page.wait_for("dialog", r"id\s+9007199254740993\s+9007199254740993\s+"
                            + f"item\\s+{re.escape(MARKUP)}")
    assert page.call("texts", "dialog mark") == ["30", "NULL"]
    assert page.call("texts", "main img, dialog img") == []
    tab_to(page, "[data-key=copy]")
    page.call("key", "Enter")
    page.wait_for("dialog", "Copied")
    page.screenshot("transaction", fullPage=False)
    command = shlex.split(page.call("evaluate", "navigator.clipboard.readText()"))
    page.call("key", "Escape")
    wait_until(lambda: page.text(":focus") == gtid, "the focus to return")

    assert command[0] == "binrelay"
    apply_script(primary, binrelay(*command[1:], check=True).stdout)
    assert primary.checksums() == earlier
    page.call("fill", "[name=since]", "yesterday or so")
    page.call("key", "Enter")
    page.wait_for("#search .failure", "yesterday or so")


def test_a_thousand_replicas_fit_a_phone_with_the_worst_first(lab, page):
    primary, absent, closed = lab.server(), lab.port(), lab.port()
    relay = lab.relay(primary, with_web(lab, {"replicas.expected": [absent.address]}))
    position = relay.wait_caught_up(primary).gtid_position()
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    for _ in range(999):
        lab.dump(relay).register(HOST, closed.port).request_gtid(position, follow=True)
    page.open(web_of(relay).url, "monitor", viewport=PHONE)
    page.wait_for("#verdict", f"The replica {absent.address} is away")
    page.wait_for("#topology", r"994 more\s+✓ 994 ok")
    page.wait_for("#replicas", "20 of 1,000")
    assert "missing" in page.text("#replicas tbody tr:first-child")
    assert page.call("evaluate", FITS_THE_SCREEN)
    page.screenshot("thousand")
    page.call("click", "#replicas button")
    page.wait_for("#replicas", "100 of 1,000")
    page.call("fill", "#replica-filter", "missing")
    assert len(page.call("texts", "#replicas tbody tr")) == 1
