"""Runs a binrelay command on a terminal."""

import contextlib
import pty
import subprocess

from harness import TIMEOUT, binrelay_path


def shown_on_a_terminal(*arguments, streams, status=0):
    """What it writes to those `streams`, of "stdout" and "stderr". Demands that exit status."""
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as screen:
        with open(theirs, "wb") as terminal:
            process = subprocess.Popen([binrelay_path(), *arguments],
                                       **dict.fromkeys(streams, terminal))
        shown = b""
        with contextlib.suppress(OSError):  # EIO, once the command has closed the terminal
            while more := screen.read(4096):
                shown += more
    assert process.wait(TIMEOUT) == status, shown
    return shown.decode()
