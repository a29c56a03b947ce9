"""tests/bench/publish.py changes the cells that have a full-size result, and no others."""

import json
import shutil
import sys

import pytest

from harness import ROOT, run

FILES = ("performance.md", "internals/benchmarks.md", "performance.svg")


@pytest.fixture
def folder(tmp_path):
    """Both the build folder and a copy of the docs."""
    for name in "internals", "bench/results":
        (tmp_path / name).mkdir(parents=True)
    for name in FILES:
        shutil.copy(ROOT / "docs" / name, tmp_path / name)
    return tmp_path


def figure(name, text, goal=None, met=None):
    return {"name": name, "text": text, "against": "primary", "goal": goal, "met": met}


def add_result(folder, benchmark, server, *figures, size=10**9):
    (folder / f"bench/results/{benchmark}-{server}.json").write_text(json.dumps(
        {"benchmark": benchmark, "server": server, "size": size, "figures": figures}))


def publish(folder, **options):
    return run([sys.executable, ROOT / "tests/bench/publish.py", folder, folder], **options)


def texts(docs):
    return [(docs / name).read_text() for name in FILES]


def rows_with(label, page):
    return [[cell.strip() for cell in line.split("|")[1:-1]]
            for line in page.splitlines() if f"| {label} |" in line]


def test_a_trial_changes_nothing(folder):
    """This also holds the committed chart to the committed table."""
    add_result(folder, "repair", "mysql", figure("a trial", ["1 s", "", ""]), size=10**6)
    publish(folder)
    assert texts(folder) == texts(ROOT / "docs")


def test_one_result_replaces_its_own_cells(folder):
    user_before, internals_before, _ = texts(folder)
    add_result(folder, "reconnect", "11.8",
               figure("200 replicas reconnect", ["2 ms", "2.47 s", "1,234x"], "5000x", False),
               figure("a new figure", ["7 s", "", ""]))
    publish(folder)
    user, internals, chart = texts(folder)

    [old], [new] = (rows_with("200 replicas reconnect", page) for page in (user_before, user))
    assert new[2:] == ["at most 1 s; 5000x; at most 1 s", old[3],
                       "2 ms vs 2.47 s (1,234x) **missed**", old[5]]
    assert len(set(user.splitlines()) - set(user_before.splitlines())) == 1
    assert ">1,234x<" in chart

    assert rows_with("200 replicas reconnect", internals) == []
    assert rows_with("A new figure", internals)[0][-3:] == ["", "7 s", ""]
    [old], [new] = (rows_with("8 replicas reconnect", page)
                    for page in (internals_before, internals))
    assert new[-3:] == [old[-3], "", old[-1]]  # that run no longer had this figure

    shutil.rmtree(folder / "bench")
    publish(folder)
    assert texts(folder) == [user, internals, chart]


def test_a_benchmark_without_a_table_is_refused(folder):
    add_result(folder, "unplaced", "mysql", figure("a figure", ["1 s", "", ""]))
    result = publish(folder, check=False)
    assert result.returncode == 1 and "no table that names unplaced" in result.stderr
    assert texts(folder) == texts(ROOT / "docs")
