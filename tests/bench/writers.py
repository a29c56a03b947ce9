"""Small commits on a primary that has app.t."""

import time

from harness import run

from .frame import LONG_WAIT

INSERT = "INSERT INTO app.t (n, body) VALUES (1, REPEAT('x', 50))"


def commits_per_second(primary, commits, writers):
    """As fast as they go."""
    began = time.monotonic()
    run([*primary.client_command("slap"), "--create-schema=app", f"--query={INSERT}",
         f"--concurrency={writers}", f"--number-of-queries={commits}"], timeout=LONG_WAIT)
    return commits / (time.monotonic() - began)


def commit_steadily(primary, commits, rate):
    """One writer that makes up for delays. Returns the time.monotonic() of sending each COMMIT."""
    began, sent = time.monotonic(), []
    for number in range(commits):
        primary.sql(f"BEGIN; {INSERT}")
        time.sleep(max(0, began + number / rate - time.monotonic()))
        sent.append(time.monotonic())
        primary.sql("COMMIT")
    return sent
