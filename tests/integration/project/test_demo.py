"""The demo runs to its end, and leaves nothing behind."""

import os
import re
import signal
import sys
from pathlib import Path

import pytest

from harness import ROOT, TIMEOUT, run, spawn, wait_until
from support.web import Web


@pytest.mark.also("11.8")
def test_the_demo_stays_up_until_interrupted_and_then_cleans_up(lineup, lab, tmp_path):
    version = lab.installation().version
    chosen = ["--server-version", lineup.versions[0]] if lineup.versions[0] else []
    log = tmp_path / "output"
    demo = spawn([sys.executable, ROOT / "tests/demo.py", "--keep", "--flavour", lab.flavour,
                  *chosen], log,
                 env={**os.environ, "PYTHONPATH": str(ROOT / "tests/integration")})
    try:
        wait_until(lambda: "tail -f" in log.read_text() or demo.poll() is not None,
                   "the demo's last step", timeout=4 * TIMEOUT)
        output = log.read_text()
        assert demo.poll() is None, output
        assert version in output
        assert "this is a failover" in output and "2 of 2 ok" in output
        connect = re.search(r"db3: +(.*)", output)[1].split()
        assert "compass" in run([*connect, "-e", "SELECT * FROM shop.orders"]).stdout
        page = Web(*re.search(r"page: +(\S+) \(user (\S+), password (\S+)\)", output).groups())
        assert page.rows("summary")[0]["Cluster"] == "shop"
    finally:
        demo.send_signal(signal.SIGTERM)
    assert demo.wait(TIMEOUT) == 0, log.read_text()

    assert not Path(re.search(r"tail -f (.*)", output)[1]).parent.exists()
