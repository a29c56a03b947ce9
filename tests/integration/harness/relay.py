"""A binrelay process with its own config file, data folder and log."""

import copy
import itertools
import json
import os
import re
import signal
import subprocess
from pathlib import Path

import yaml

from .events import without_in_use_flag
from .sql import PASSWORD, USERS, SqlEndpoint, SqlError
from .system import ROOT, Daemon, run, spawn
from .wait import TIMEOUT, wait_until

SANITIZER_REPORT = re.compile(r"(Address|Leak|UndefinedBehavior)Sanitizer|: runtime error: ")
SANITIZER_ENVIRONMENT = {"UBSAN_OPTIONS": "print_stacktrace=1"}

_server_ids = itertools.count(7001)


def binrelay_path():
    """$BINRELAY, or else the newer of build/binrelay-san and build/binrelay."""
    if os.environ.get("BINRELAY"):
        return Path(os.environ["BINRELAY"]).resolve()
    return max(ROOT / "build/binrelay-san", ROOT / "build/binrelay",
               key=lambda path: path.stat().st_mtime if path.exists() else 0)


def binrelay(*arguments, check=False, **options):
    """Run one binrelay command to its end, and return the CompletedProcess."""
    result = run([binrelay_path(), *arguments], check=check, **options)
    assert result.returncode >= 0 and not SANITIZER_REPORT.search(result.stderr), result.stderr
    return result


class Relay(Daemon, SqlEndpoint):
    """Follows `source`: a server, another relay, a fault proxy or a bare Port.

    `settings` overrides the config by dotted keys, as in {"primary.semi_sync": True}; None removes
    a key. `environment` is added to the process's, and `wrapper` goes before its command line.
    The users are `admin`, `monitor` and `repl`, one of each role, all with PASSWORD.
    """

    def __init__(self, installation, source, settings=None, environment=None, wrapper=()):
        self.server_id = next(_server_ids)
        Daemon.__init__(self, f"relay{self.server_id}")
        SqlEndpoint.__init__(self)
        self.installation = installation
        self.flavour = installation.name
        self.environment = dict(environment or {})
        self.wrapper = list(wrapper)
        self.config_path = self.folder / "proxy.yaml"
        self.config = {
            "server_id": self.server_id,
            "listen": self.address,
            "report_address": self.address,
            "data_dir": str(self.folder / "data"),
            "primary": {"address": source.address, "user": "repl", "password": PASSWORD,
                        "retry_min": "100ms", "retry_max": "200ms"},
            "users": [{"name": name, "password": PASSWORD, "role": role}
                      for name, role in USERS.items()],
        }
        self.configure(settings or {})

    def configure(self, settings):
        """Change the config file. A running relay sees that at its next reload or start."""
        for dotted_key, value in settings.items():
            *path, key = dotted_key.split(".")
            section = self.config
            for name in path:
                section = section.setdefault(name, {})
            if value is None:
                section.pop(key, None)
            else:
                section[key] = copy.deepcopy(value)
        plain = json.loads(json.dumps(self.config, default=str))  # paths become text
        self.config_path.write_text(yaml.safe_dump(plain, sort_keys=False, width=10_000))
        self.config_path.chmod(0o600)
        self.data_dir = self.folder / plain.get("data_dir", "data")
        self.admin_socket = self.data_dir / "admin.sock"

    def reload(self, settings):
        """Change the config file, and have the running relay read it."""
        self.configure(settings)
        self.sql("RELOAD")

    def full_environment(self):
        sanitizer = SANITIZER_ENVIRONMENT if binrelay_path().name.endswith("-san") else {}
        return {**os.environ, **sanitizer, **self.environment}

    # Life cycle

    def start(self, wait=True):
        """Start, and wait until it listens. The primary need not be reached by then."""
        assert self.process is None, "the last run was not ended by stop, kill or wait_for_exit"
        self._run_began = self.log_mark()
        self.process = spawn([*self.wrapper, binrelay_path(), "--config", self.config_path],
                             self.log_path, env=self.full_environment())
        if wait:
            self.wait_for_log("listening on")
        return self

    def wait_for_exit(self):
        """Wait until the process ends, and return its exit status."""
        process, self.process = self.process, None
        try:
            return process.wait(TIMEOUT)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
            raise
        finally:
            self.disconnect()

    def stop(self):
        """Send SIGTERM and demand a clean exit."""
        self.process.send_signal(signal.SIGCONT)
        self.process.terminate()
        status = self.wait_for_exit()
        assert status == 0, f"{self} exited with {status}:\n{self.log(self._run_began)[-6000:]}"

    def kill(self):
        self.process.kill()
        status = self.wait_for_exit()
        assert status == -signal.SIGKILL, f"{self} had already exited with {status}"

    def restart(self):
        self.stop()
        return self.start()

    def restart_in_place(self, request=None):
        """Send RESTART or call `request`, and wait until the new program listens."""
        self._run_began = self.log_mark()
        if request:
            request()
        else:
            self.sql("RESTART")
        self.disconnect()
        self.wait_for_log("listening on")
        return self

    def close(self):
        """Stop, and fail if any run crashed, upset a sanitizer or logged a password."""
        try:
            if self.process:
                self.stop()
            log = self.log()
            assert not SANITIZER_REPORT.search(log), f"{self} has a sanitizer report:\n{log}"
            assert PASSWORD not in log, f"{self} logged a password:\n{log}"
        finally:
            self._discard()

    def command(self, subcommand, *arguments, **options):
        """Run `binrelay SUBCOMMAND --config FILE ARGUMENTS`; returns the CompletedProcess."""
        return binrelay(subcommand, "--config", self.config_path, *arguments, **options)

    def check_connect(self, **options):
        """Run `binrelay --check --connect` on its file; returns the CompletedProcess."""
        return binrelay("--config", self.config_path, "--check", "--connect",
                        env=self.full_environment(), **options)

    # Observing

    def wait_for_log(self, pattern, since=None, timeout=TIMEOUT):
        """Wait for a line that the regular expression finds, and return that line.

        The search begins at a `log_mark()`, or else at the latest start.
        """
        def logged():
            alive = self.running
            log = self.log(self._run_began if since is None else since)
            line = next((line for line in log.splitlines() if re.search(pattern, line)), None)
            if not line and not alive:
                raise RuntimeError(f"{self} ended without logging {pattern!r}:\n{log[-6000:]}")
            return line
        return wait_until(logged, f"{pattern!r} in the log of {self}", timeout)

    def wait_for_io_error(self, pattern="."):
        """Wait until the regular expression is found in Last_IO_Error, and return that text."""
        def reported():
            error = self.replica_status().get("Last_IO_Error") or ""
            assert re.search(pattern, error), f"Last_IO_Error is {error!r}"
            return error
        return wait_until(reported, f"{pattern!r} in Last_IO_Error of {self}")

    def wait_caught_up(self, primary, timeout=TIMEOUT):
        """Wait until the relay's binlog ends at the file and offset where the primary's does."""
        def level():
            try:
                ours = self.binlog_position()
            except SqlError as error:
                if not self.running:
                    raise RuntimeError(f"{self} ended:\n{self.log()[-6000:]}") from error
                raise AssertionError(error) from error
            theirs = primary.binlog_position()
            assert ours == theirs, f"it is at {ours}, the primary at {theirs}"
            return True
        wait_until(level, f"{self} to catch up with {primary}", timeout)
        return self

    def binlog_folder(self, timeline=None):
        """The folder of a timeline; by default of the newest."""
        parent = self.data_dir / "binlog"
        numbers = [int(path.name) for path in parent.glob("*") if path.name.isdigit()]
        return parent / str(timeline or max(numbers, default=1))

    @property
    def binlog_dir(self):
        return self.binlog_folder()

    def stored_files(self, timeline=None):
        """{name: bytes} of a timeline's binlog files, with the in-use flag cleared."""
        return {path.name: without_in_use_flag(path.read_bytes())
                for path in sorted(self.binlog_folder(timeline).glob("*.[0-9]*"))
                if path.suffix[1:].isdigit()}

    def assert_mirrors(self, primary, first=None, timeline=None):
        """Wait until caught up, and compare the primary's files, from `first` on, with ours."""
        def same_length():
            # A MariaDB adds a checkpoint event some time after a rotation.
            self.wait_caught_up(primary)
            end = primary.binlog_position()
            ours = self.stored_files(timeline)
            theirs = {name: without_in_use_flag((primary.binlog_dir / name).read_bytes())
                      for name in primary.binlog_names() if name >= (first or "")}
            return end == primary.binlog_position() == self.binlog_position() and (ours, theirs)

        ours, theirs = wait_until(same_length, f"{primary} to be idle")
        for name, expected in theirs.items():
            assert name in ours, f"{name} is not among {list(ours)}"
            if ours[name] != expected:
                offset = len(os.path.commonprefix([ours[name], expected]))
                raise AssertionError(f"{name} differs at offset {offset}: we have "
                                     f"{len(ours[name])} bytes, the primary {len(expected)}")
