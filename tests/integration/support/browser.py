"""Debian's headless Chromium, by way of playwright-core."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

from harness import PASSWORD, TIMEOUT, Missing, npm_packages, wait_until

DESKTOP = {"width": 1100, "height": 800}
PHONE = {"width": 360, "height": 740}


class Browser:
    """It has one page at a time. `call` runs a method of Playwright's Page, or of browser.mjs."""

    def __init__(self):
        if not shutil.which("chromium"):
            raise Missing("install chromium to run this test")
        modules = npm_packages("playwright-core@1.56.1")
        self._process = subprocess.Popen(
            ["node", Path(__file__).with_suffix(".mjs"), shutil.which("chromium")], text=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, env={**os.environ, "NODE_PATH": modules})

    def close(self):
        self._process.stdin.close()
        self._process.wait(TIMEOUT)

    def call(self, name, *arguments):
        print(json.dumps([name, *arguments]), file=self._process.stdin, flush=True)
        answer = json.loads(self._process.stdout.readline())
        if "error" in answer:
            raise RuntimeError(answer["error"])
        return answer.get("value")

    def open(self, url, user="admin", **options):
        self._url = url
        self.call("open", url, {
            "httpCredentials": {"username": user, "password": PASSWORD}, "viewport": DESKTOP,
            "ignoreHTTPSErrors": True, "permissions": ["clipboard-read", "clipboard-write"],
            **options})

    def leave(self):
        """Close the page, and fail if a script did or if it asked any other host."""
        seen = self.call("seen")
        self.call("close")
        assert seen["complaints"] == []
        assert [url for url in seen["requests"] if not url.startswith(self._url)] == []

    def text(self, selector):
        return "\n".join(self.call("texts", selector))

    def wait_for(self, selector, pattern, hurry=True):
        """Wait until the expression is found in that text. To `hurry` moves the page's clock on."""
        def shown():
            if hurry and not re.search(pattern, self.text(selector)):
                self.call("hurry")
            text = self.text(selector)
            assert re.search(pattern, text), text
            return text
        return wait_until(shown, f"{pattern!r} in {selector}")

    def screenshot(self, name, **options):
        """Saves one in the folder that $SCREENSHOTS names, if that is set."""
        if folder := os.environ.get("SCREENSHOTS"):
            self.call("screenshot", {"path": f"{folder}/{name}.png", "fullPage": True, **options})
