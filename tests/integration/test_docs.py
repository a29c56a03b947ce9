"""The docs' links lead somewhere, and the tests that they name exist."""

import re

import pytest

from harness import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def anchors(page):
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
            for heading in re.findall(r"(?m)^#+ (.*)", prose(page))}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([^):]+)\)", prose(page))]
    assert links
    assert [f"{page.name}: {link}" for page, link in links if not leads_somewhere(page, link)] == []


def is_a_test(file, name):
    if file.endswith(".py"):
        path, pattern = ROOT / "tests/integration" / file, rf"(?m)^def {name}\("
    else:
        path, pattern = ROOT / "tests/unit" / file, rf"(?s)int main\(.*\b{name}\b"
    return path.exists() and re.search(pattern, path.read_text())


@pytest.mark.parametrize("page", ["guarantees.md", "limits.md"])
def test_the_named_tests_exist(page):
    named = re.findall(r"`(\S+)::(\S+)`", (ROOT / "docs" / page).read_text())
    assert named
    assert [test for test in named if not is_a_test(*test)] == []
