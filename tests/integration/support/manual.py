"""The statements of docs/guides/, so that tests run what a reader would type."""

import re

from harness import PASSWORD, ROOT


def guide(name):
    return (ROOT / f"docs/guides/{name}.md").read_text()


def documented_sql(heading, flavour):
    """The statements that follow "-- MariaDB" or "-- MySQL" in that section of the set-up."""
    section = guide("set-up").split(f"\n## {heading}\n")[1]
    return re.search(rf"^-- {flavour}\n(.*?)\n(\n|```)", section, re.I | re.M | re.S).group(1)


def point_at(replica, relay):
    statements = documented_sql("Put a relay in front of existing replicas", replica.flavour)
    replica.sql(statements.replace("relay1", relay.host).replace("3307", str(relay.port))
                .replace("another secret", PASSWORD))
