"""A disk that fails, fills up or loses power on demand. disk_shim.c is its other half."""

import ctypes
import hashlib
import mmap
import os
import shutil
from collections import defaultdict
from pathlib import Path

from .cache import cached_folder
from .system import run

SECTOR = 512


class _Control(ctypes.Structure):
    _fields_ = [(name, ctypes.c_long) for name in ("calls", "fail_at", "kill_at", "is_full")]


def _shim():
    source = Path(__file__).with_name("disk_shim.c")
    name = f"disk-shim-{hashlib.sha256(source.read_bytes()).hexdigest()[:8]}"
    return cached_folder(name, lambda folder: run(
        ["cc", "-D_GNU_SOURCE", "-O1", "-shared", "-fPIC", "-o", folder / "shim.so", source])
    ) / "shim.so"


class FaultyDisk:
    """Takes effect at the relay's next start.

    `control.calls` counts its opens, writes, syncs, renames and the like, over all its runs. The
    call numbered `control.fail_at` fails, the one numbered `control.kill_at` kills it instead, and
    nothing can be written while `control.is_full`.
    """

    def __init__(self, relay, can_lose_power=False):
        self.root = relay.data_dir
        self.root.mkdir(mode=0o700, exist_ok=True)
        self.shadow = relay.folder / "shadow"
        path = relay.folder / "control"
        path.write_bytes(bytes(ctypes.sizeof(_Control)))
        with path.open("r+b") as file:
            self.control = _Control.from_buffer(mmap.mmap(file.fileno(), 0))
        relay.environment.update(LD_PRELOAD=str(_shim()), ASAN_OPTIONS="verify_asan_link_order=0",
                                 SHIM_ROOT=str(self.root.resolve()), SHIM_CONTROL=str(path))
        if can_lose_power:
            relay.environment["SHIM_SHADOW"] = str(self.shadow)
            self._declare_all_durable()

    def lose_power(self, rng, keeps_nothing=False):
        """Replace a killed relay's folder by one that the disk might hold after a power loss."""
        survivor = self.root.with_name("survivor")
        self._salvage_folder(self.root.stat().st_ino, self.root, survivor, rng, keeps_nothing)
        shutil.rmtree(self.root)
        survivor.rename(self.root)
        self._declare_all_durable()

    def _declare_all_durable(self):
        shutil.rmtree(self.shadow, ignore_errors=True)
        self.shadow.mkdir()
        for path in [self.root, *self.root.rglob("*")]:
            record = self.shadow / str(path.stat().st_ino)
            if path.is_dir():
                record.with_suffix(".entries").write_text("".join(
                    f"{kind} {inode} {name}\n" for name, (kind, inode) in _entries(path).items()))
            elif path.is_file():
                shutil.copyfile(path, record.with_suffix(".bytes"))
                os.link(path, record.with_suffix(".latest"))

    def _recorded(self, inode, suffix):
        path = self.shadow / f"{inode}{suffix}"
        return path.read_bytes() if path.exists() else None

    def _salvage_folder(self, inode, live, target, rng, keeps_nothing):
        """Each unsynced change of an entry has or has not reached the disk, apart from the rest.

        A rename is one change of two entries, as on any file system with a journal.
        """
        target.mkdir(mode=0o700)
        lines = (self._recorded(inode, ".entries") or b"").decode().splitlines()
        synced = {name: (kind, int(number))
                  for kind, number, name in (line.split(" ", 2) for line in lines)}
        latest = _entries(live) if live else {}
        in_both = {*synced.values()} & {*latest.values()}
        survivors = defaultdict(lambda: synced if keeps_nothing or rng.random() < 0.5 else latest)
        for name in sorted({*synced, *latest}):
            change = next((entry for entry in (latest.get(name), synced.get(name))
                           if entry in in_both), name)
            entry = survivors[change].get(name)
            if not entry:
                continue
            now_at = next((live / other for other in latest if latest[other] == entry), None)
            if entry[0] == "d":
                self._salvage_folder(entry[1], now_at, target / name, rng, keeps_nothing)
                continue
            durable = self._recorded(entry[1], ".bytes") or b""
            written = now_at.read_bytes() if now_at else self._recorded(entry[1], ".latest") or b""
            (target / name).write_bytes(durable if keeps_nothing else _mix(durable, written, rng))


def _entries(folder):
    return {entry.name: ("d" if entry.is_dir() else "f", entry.inode())
            for entry in os.scandir(folder) if entry.is_dir() or entry.is_file()}


def _mix(durable, written, rng):
    """Unsynced writes are dropped, torn off, zeroed, or kept sector by sector."""
    size = rng.choice([len(durable), len(written),
                       rng.randint(*sorted([len(durable), len(written)]))])
    result = bytearray(durable[:size].ljust(size, b"\0"))
    chance = rng.choice([0, 0.5, 0.9, 1])
    for start in range(0, min(size, len(written)), SECTOR):
        sector = written[start:min(start + SECTOR, size)]
        if sector != result[start:start + len(sector)] and rng.random() < chance:
            result[start:start + len(sector)] = sector
    return bytes(result)
