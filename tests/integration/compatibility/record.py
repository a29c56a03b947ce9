"""Saves what a release writes and answers, for the tests in this folder. Run once, at a release:

    BINRELAY=its/build/binrelay PYTHONPATH=tests/integration \\
        python3 tests/integration/compatibility/record.py its/
"""

import json
import re
import sys
import tarfile
from pathlib import Path

from harness import FLAVOURS, Lab, binrelay
from support.diffing import Site
from support.failover_steps import promote, switch, wait_following
from support.released import (RELEASES, SETTINGS, observe_contents, observe_interface,
                              start_on_saved_folder, without_owner_or_key)

FOREIGN_UUID = "aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa"


def commit_numbers(server, *numbers):
    with server.connect() as session:
        for number in numbers:
            session.sql(f"SET gtid_domain_id = 7, gtid_seq_no = {number}"
                        if server.flavour == "mariadb" else
                        f"SET gtid_next = '{FOREIGN_UUID}:{number}'")
            session.sql("INSERT INTO app.t (n) VALUES (%s)", number)


def write_history(lab):
    """Two timelines with a forced switch between them, a pin, two gaps and a diff with findings."""
    # A replica skips events with its own server id, so these differ from any that a test gets.
    servers = (lab.server(f"--server-id={number}") for number in (1, 2, 3))
    site = Site(lab, SETTINGS, servers.__next__).use_new_database()
    old, relay, new = site.primary, site.relay, next(servers).replicate_from(site.relay)
    site.fill(rows=50)
    old.write(20)
    old.rotate()
    relay.wait_caught_up(old).sql("CREATE PIN 'backup' AT %s FOR '3650d'", old.write(10))
    commit_numbers(old, 1, 2, 5, 9)
    relay.wait_caught_up(old).sql("EXPIRE GAP 1")
    site.drift("UPDATE t SET v = 'drift' WHERE id = 3; DELETE FROM t WHERE id = 4; "
               "INSERT INTO t VALUES (99, 'extra')")
    site.diff()

    site.replica.sql("STOP REPLICA")
    promote(new, old)
    old.write(2)  # which the forced switch loses
    relay.wait_caught_up(old)
    switch(relay, new, force=True)
    wait_following(relay, new, 2)
    new.write(15)
    relay.wait_caught_up(new).stop()
    return relay, new


def save_folder(folder, path):
    with tarfile.open(path, "w:xz") as archive:
        for entry in sorted(folder.iterdir()):
            archive.add(entry, entry.name, filter=without_owner_or_key)


def record(flavour, release, source):
    with Lab(flavour) as lab:
        relay, primary = write_history(lab)
        save_folder(relay.data_dir, RELEASES / release / f"{flavour}.tar.xz")
        relay = start_on_saved_folder(lab, release)
        answers = {"rows": primary.sql("SELECT id, n FROM app.t ORDER BY id"),
                   "position": primary.gtid_position(),
                   "contents": observe_contents(lab, relay),
                   "interface": observe_interface(lab, relay)}
    reference = (source / "docs/configuration.md").read_text()
    answers["keys"] = re.findall(r"(?m)^\| `([\w.\[\]]+)` \|", reference)
    answers["flags"] = sorted(set(re.findall(r"--[a-z]+", binrelay("--help").stdout)))
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in answers.items())
    (RELEASES / release / f"{flavour}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    version = binrelay("--version", check=True).stdout.split()[1]
    (RELEASES / version).mkdir(exist_ok=True)
    for name in FLAVOURS:
        record(name, version, Path(sys.argv[1]))
