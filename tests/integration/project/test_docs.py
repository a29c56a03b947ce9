"""What the docs link to and name exists, and the failover recipes work as they are written."""

import re

import yaml

from harness import PASSWORD, ROOT, binrelay
from support.failover_steps import WITNESS, timelines, wait_following, wait_for_witnesses
from support.manual import guide, point_at

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
GUIDES = sorted(ROOT.glob("docs/guides/*.md"))
INDEX = ROOT / "docs/README.md"
TESTS = ROOT / "docs/internals/tests.md"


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


def test_the_index_lists_every_page():
    listed = {INDEX.parent / path for path in re.findall(r"\]\(([^)#]+)", prose(INDEX))}
    assert set(INDEX.parent.rglob("*.md")) - listed == {INDEX}


def test_the_guides_stay_short():
    assert 0 < sum(len(page.read_text().split()) for page in GUIDES) < 10_000


def keys_of(section, prefix=""):
    """The dotted keys of a section, as docs/configuration.md writes them."""
    for name, value in section.items():
        if isinstance(value, dict) and name != "with":
            yield from keys_of(value, f"{prefix}{name}.")
        elif isinstance(value, list) and isinstance(value[0], dict):
            for entry in value:
                yield from keys_of(entry, f"{prefix}{name}[].")
        else:
            yield prefix + name


def test_the_guides_set_real_keys():
    """A unit test holds docs/configuration.md to the table of options."""
    real = re.findall(r"(?m)^\| `(\S+)` \|", (ROOT / "docs/configuration.md").read_text())
    blocks = re.findall(r"(?s)```yaml\n(.*?)```", "".join(page.read_text() for page in GUIDES))
    used = {key for block in blocks for key in keys_of(yaml.safe_load(block))}
    assert used
    assert used - set(real) == set()


def test_the_configuration_of_the_set_up_is_valid(tmp_path):
    file = tmp_path / "proxy.yaml"
    block = re.search(r"(?s)```yaml\n(.*?)```", guide("set-up"))[1]
    file.write_text(block.replace("/var/lib/binrelay", "data"))
    binrelay("--config", file, "--check", check=True)


def is_a_test(file, name):
    if file.endswith(".py"):
        pattern = rf"(?m)^def {name}\("
    else:
        pattern = rf"(?s)int main\(.*\b{name}\b"
    return any(re.search(pattern, path.read_text()) for path in (ROOT / "tests").rglob(file))


def first_table(text):
    """The rows below its header, as lists of cells without their links."""
    table = re.sub(r"\[(.*?)\]\(.*?\)", r"\1", re.search(r"(?m)(^\|.*\n)+", text)[0])
    return [[cell.strip() for cell in row.split("|")[1:-1]] for row in table.splitlines()[2:]]


def test_each_guarantee_and_limit_has_a_test():
    guarantees, limits = map(first_table, TESTS.read_text().split("\n## Limits\n"))
    assert [row[0] for row in guarantees] == re.findall(
        r"(?m)^(\d+)\. ", (ROOT / "docs/guarantees.md").read_text())
    assert [row[0] for row in limits] == [
        row[0] for row in first_table((ROOT / "docs/limits.md").read_text())]
    assert [name for name, tests in guarantees + limits if not tests and name[0] != "*"] == []


def test_the_named_tests_exist():
    named = re.findall(r"`(\S+)::(\S+)`", TESTS.read_text())
    assert named
    assert [test for test in named if not is_a_test(*test)] == []


def test_the_named_sources_exist():
    folders = "proxy|diff|index|store|binlog|config|common|tests|scripts|packaging"
    pattern = rf"(?<![\w/])(?:{folders})/[a-z_/]+\.(?:c|h|py|yml)\b"
    named = {path for page in PAGES for path in re.findall(pattern, page.read_text())}
    assert named
    assert [path for path in sorted(named) if not (ROOT / path).exists()] == []


def follow_recipe(heading, flavour, places, start_at=None, page="fail-over-by-hand"):
    """Runs the flavour's statements in that section, each where the last "-- on" has said."""
    section = guide(page).split(f"\n## {heading}\n")[1]
    block = re.search(r"(?s)```sql\n(.*?)\n```", section)[1]
    own_part = re.search(rf"(?is)-- {flavour}\n(.*?)(\n\n|$)", block)
    steps = re.findall(r"\s*([^;]+);(?: +-- on (.*))?", own_part[1] if own_part else block)
    assert steps
    place, position = start_at, ""
    for statement, name in steps:
        place = places[name] if name else place
        values = {"db2": places["db2"].host, "3306": str(places["db2"].port), "secret": PASSWORD,
                  "that position": position}
        rows = place.sql(re.sub("|".join(values), lambda word: values[word[0]], statement))
        if statement.startswith("SELECT @@"):
            position = rows[0][0]


def test_the_failover_recipes_work_as_written(lab, primary):
    relay = lab.relay(primary, WITNESS)
    db2, replica = lab.replica(relay), lab.replica(relay)
    db2.enable_semi_sync()  # for the plugin and the timeout
    db2.sql(f"SET GLOBAL {db2.installation.semi_sync_variable}enabled = OFF")
    primary.enable_semi_sync()
    wait_for_witnesses(primary)
    primary.write(10)

    places = {"the relay": relay, "the primary": primary, "db2": db2}
    follow_recipe("Switchover", lab.flavour, places)
    follow_recipe("Failover", lab.flavour, places)
    db2.write(10)
    follow_recipe("Rejoin", lab.flavour, places, start_at=primary)
    point_at(primary, relay)
    for server in (primary, replica):
        server.assert_same_data(db2)

    second = lab.relay(relay, {"primary.user": "admin"}).wait_caught_up(db2)
    follow_recipe("From another relay", lab.flavour, places, second, page="restore-a-relay")
    db2.write(10)
    wait_following(second, db2, len(timelines(relay)))
    status = second.replica_status()
    assert (status["Master_User"], status["Master_Port"]) == ("repl", db2.port)
