"""What is slow to fetch or make, kept in ~/.cache/binrelay and made once however many ask."""

import fcntl
import os
import re
import shutil
import unittest
from pathlib import Path

from .system import run

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "binrelay"


class Missing(unittest.SkipTest):
    """A program is not on this machine. The message says how to get it; pytest skips the test."""


def cached_folder(name, fill):
    """The cache's folder of that name, after `fill(folder)` has once run to its end."""
    folder = CACHE / re.sub(r"[^\w.+-]", "_", name)
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill(folder)
            (folder / ".complete").touch()
    return folder


def _fetch(command, folder):
    if not shutil.which(command[0]):
        raise Missing(f"install {command[0]} to run this test")
    result = run(command, check=False, cwd=folder, timeout=280)
    if result.returncode != 0:
        raise Missing(f"`{' '.join(command)}` failed: {result.stderr.strip()}")


def debian_packages(*names):
    """Unpack Debian packages without installing them, so that no service starts.

    Returns their root: programs are in `root / "usr/bin"`. Dependencies are not followed.
    """
    def fill(folder):
        _fetch(["apt-get", "download", *names], folder)
        for archive in list(folder.glob("*.deb")):
            run(["dpkg-deb", "--extract", archive, folder])
            archive.unlink()

    return cached_folder("deb-" + "+".join(names), fill)


def npm_packages(*specs):
    """Install npm packages, each as "name@version". Returns the folder to put in NODE_PATH."""
    def fill(folder):
        _fetch(["npm", "install", "--prefix", str(folder), "--ignore-scripts", "--no-audit",
                "--no-fund", *specs], folder)

    return cached_folder("npm-" + "+".join(specs), fill) / "node_modules"


def conda_program(spec, name):
    """Install a package of conda-forge, as "name=version". Returns the path of that program."""
    def fill(folder):
        _fetch(["micromamba", "create", "--quiet", "--yes", "--prefix", str(folder / "prefix"),
                "--override-channels", "--channel", "conda-forge", spec], folder)

    return cached_folder("conda-" + spec, fill) / "prefix/bin" / name
