"""Processes, ports and folders that parallel test runs cannot mix up or leave behind."""

import atexit
import contextlib
import fcntl
import functools
import os
import shutil
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HOST = "127.0.0.1"
# The same address. MariaDB's clients skip the check of a certificate for the usual spellings of
# loopback, and treat this one as they would any real host.
REMOTE_HOST = "127.1"
ROOT = Path(__file__).resolve().parents[3]

# The kernel sends the parent-death signal when the starting *thread* ends, so one thread that
# lives as long as this process starts every child.
_starter = ThreadPoolExecutor(max_workers=1)


def spawn(command, log_path, **options):
    """Start a process that appends its output to a file and dies when this process does."""
    command = ["setpriv", "--pdeathsig", "KILL", *map(str, command)]
    with open(log_path, "ab") as log:
        return _starter.submit(subprocess.Popen, command, stdin=subprocess.DEVNULL, stdout=log,
                               stderr=log, start_new_session=True, **options).result()


def run(command, check=True, timeout=120, **options):
    """Run a command to its end, with its output as text. `check` demands exit status 0."""
    options.setdefault("errors", "replace")
    result = subprocess.run(list(map(str, command)), capture_output=True, timeout=timeout,
                            **options)
    assert not check or result.returncode == 0, (
        f"{result.args} exited with {result.returncode}:\n{result.stdout}{result.stderr}")
    return result


class Port:
    """A loopback port that stays ours while its server is down, and refuses connections then.

    A bound socket that does not listen keeps the kernel from giving the number to anyone else,
    yet lets a server that sets SO_REUSEADDR listen on it.
    """

    def __init__(self):
        self._socket = socket.socket()
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._socket.bind((HOST, 0))
        self.port = self._socket.getsockname()[1]
        self.address = f"{HOST}:{self.port}"

    def close(self):
        self._socket.close()


def scratch_folder(name, in_memory=False):
    """A new folder with a path short enough for sockets, removed when this process ends."""
    roomy = in_memory and os.path.isdir("/dev/shm") and shutil.disk_usage("/dev/shm").free > 2**32
    parent = _scratch_root("/dev/shm" if roomy else tempfile.gettempdir())
    return Path(tempfile.mkdtemp(prefix=f"{name}-", dir=parent))


@functools.cache
def _scratch_root(parent):
    """This process's folder, locked so that a later run can tell whether its owner was killed."""
    prefix = f"binrelay-scratch-{os.getuid()}-"
    for other in Path(parent).glob(prefix + "*"):
        _remove_if_abandoned(other)
    root = tempfile.mkdtemp(prefix=prefix, dir=parent)
    fcntl.flock(os.open(root, os.O_RDONLY), fcntl.LOCK_EX)
    atexit.register(shutil.rmtree, root, ignore_errors=True)
    return root


def _remove_if_abandoned(folder):
    with contextlib.suppress(OSError), contextlib.ExitStack() as cleanup:
        descriptor = os.open(folder, os.O_RDONLY)
        cleanup.callback(os.close, descriptor)
        if time.time() - folder.stat().st_mtime > 60:  # else its owner may be about to lock it
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(folder)


class Daemon:
    """What servers and relays share: a folder, a port, a log and at most one process."""

    def __init__(self, name, in_memory=False):
        self.name = name
        self.folder = scratch_folder(name, in_memory)
        self.log_path = self.folder / "log"
        self.log_path.touch()
        self.process = None
        self._reservation = Port()
        self.host, self.port = HOST, self._reservation.port
        self.address = self._reservation.address

    def __repr__(self):
        return f"<{self.name} at {self.address}>"

    @property
    def pid(self):
        return self.process.pid

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def log(self, since=0):
        """What was logged, over all runs, after a `log_mark()`."""
        return self.log_path.read_bytes()[since:].decode(errors="replace")

    def log_mark(self):
        return self.log_path.stat().st_size

    def cpu_seconds(self):
        """User and system time of all threads, ended ones too, to the nanosecond."""
        process_cpu_clock = (~self.pid << 3) | 2  # what clock_getcpuclockid(3) returns
        return time.clock_gettime(process_cpu_clock)

    def bytes_read(self):
        """By read calls so far, whether or not from the page cache."""
        return int(Path(f"/proc/{self.pid}/io").read_text().split("rchar:")[1].split()[0])

    def memory(self):
        """The resident bytes of heap and stacks."""
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) * 1024 for line in lines if line.startswith("RssAnon:"))

    def _discard(self):
        self._reservation.close()
        shutil.rmtree(self.folder, ignore_errors=True)
