"""Runs the commands of docs/guides/recover-data.md as a reader would, in a shell."""

import re
import shlex

import pytest

from harness import binrelay_path, run
from support.changes import commit, gtids_since
from support.manual import guide, point_at

PAGE = guide("recover-data")


def blocks(heading, language):
    section = re.search(rf"^#+ {heading}\n(.*?)^#", PAGE, re.M | re.S)[1]
    return re.findall(rf"^```{language}\n(.*?)^```", section, re.M | re.S)


def run_block(block, relay, server, examples):
    """`examples` maps the page's GTIDs to ours."""
    tool = shlex.join([str(server.installation.program("binlog")), "--no-defaults"])
    words = {"binrelay ": f"{binrelay_path()} ", "mariadb-binlog": tool, **examples}
    block = re.sub("|".join(words), lambda word: words[word[0]], block)
    block = re.sub(r"mariadb -h db\d -u admin -p", shlex.join(map(str, server.client_command())),
                   block)
    return run(["bash", "-e", "-o", "pipefail", "-c", block], cwd=relay.folder).stdout


@pytest.fixture
def primary(flavour, lab):
    server = lab.server()
    server.sql("CREATE DATABASE shop; USE shop; "
               "CREATE TABLE orders (id INT PRIMARY KEY, item TEXT); "
               "INSERT INTO orders VALUES " + ", ".join(f"({n}, 'no. {n}')" for n in range(200)))
    return server


@pytest.mark.also("11.8")
def test_the_rows_come_back_after_a_wrong_statement(primary, relay, replica):
    earlier = primary.checksums()
    mistake = commit(relay, primary, "DELETE FROM orders WHERE id >= 50")
    found, rows, *_ = [run_block(block, relay, primary, {"0-1-5012": mistake})
                       for block in blocks("After a wrong statement", "sh")]
    assert mistake in found and "no. 52" in rows and "no. 53" not in rows
    assert primary.checksums() == earlier
    replica.assert_same_data(primary)


@pytest.mark.also("11.8")
@pytest.mark.parametrize("is_last", [False, True], ids=["work_after", "mistake_last"])
def test_a_server_that_has_skipped_the_mistake_replicates_again(lab, primary, relay, is_last):
    (relay.folder / "backup.sql").write_text(run(
        [*primary.client_command("dump"), "--single-transaction", "--databases", "shop"]).stdout)
    backup = primary.gtid_position()
    primary.sql("INSERT INTO orders VALUES (200, 'before')")
    primary.rotate()
    before = primary.gtid_position()
    if primary.flavour == "mysql" and is_last:
        primary.sql("SET gtid_next = 'AUTOMATIC:by_hand'")
    primary.sql("TRUNCATE orders")
    mistake = gtids_since(relay, primary, before)
    if not is_last:
        commit(relay, primary, "INSERT INTO orders VALUES (201, 'after')")

    restored = lab.server()
    replay, = blocks("By GTID or time", "sh")
    said = run_block(replay, relay, restored, {"0-1-4711": backup, "0-1-5012": mistake})
    assert "Left out 1 transaction." in said
    if primary.flavour == "mariadb":
        restored.sql(blocks("By GTID or time", "sql")[0].replace("0-1-6000", said.split()[-1]))
    point_at(restored, relay)
    primary.sql("INSERT INTO orders VALUES (202, 'replicated')")
    restored.wait_caught_up(primary)
    assert restored.value("SELECT COUNT(*) FROM shop.orders") == 203 - is_last


def test_a_skip_outside_the_range_leaves_no_export(primary, relay):
    mistake = commit(relay, primary, "DELETE FROM orders")
    folder = relay.folder / "replay"
    result = relay.command("export", "--from", "", "--skip", mistake + "9", folder)
    assert result.returncode == 1 and "is not in the range" in result.stderr
    assert not list(folder.glob("*"))
