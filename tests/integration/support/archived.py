"""Relays with an archive in a folder or a bucket, and what stock `age` and `zstd` make of it."""

import os
import re
import shutil
import subprocess

from harness import gtids_of, read_binlog, run, wait_until
from harness.events import without_in_use_flag
from harness.object_stores import KEY_ID, REGION, SECRET
from harness.system import scratch_folder


class Archive:
    """`settings` are a relay's for it."""

    def __init__(self, encrypted, interval):
        self.scratch = scratch_folder("archive")
        self.settings = {"archive.interval": interval}
        self.identity = self.scratch / "archive.key" if encrypted else None
        self.suffix = ".zst.age" if encrypted else ".zst"
        if encrypted:
            run(["age-keygen", "-o", self.identity])
            recipient = run(["age-keygen", "-y", self.identity]).stdout.strip()
            self.settings |= {"archive.recipients": [recipient],
                              "archive.identity_file": self.identity}

    def close(self):
        shutil.rmtree(self.scratch)

    def decode(self, stored):
        if self.identity:
            stored = pipe(["age", "-d", "-i", self.identity], stored)
        return pipe(["zstd", "-d"], stored)


class BucketArchive(Archive):
    """An s3:// archive in a new bucket of `store`, reached `through` a proxy if given."""

    PREFIX = "db 1/süd+west=a&b/"  # each of these is signed in a way of its own

    def __init__(self, store, through=None, encrypted=False, interval="50ms"):
        super().__init__(encrypted, interval)
        self.store, self.bucket = store, store.new_bucket()
        self.settings |= {"archive.url": f"s3://{self.bucket}/{self.PREFIX}",
                          "archive.endpoint": (through or store).endpoint, "archive.ca": store.ca,
                          "archive.region": REGION, "archive.access_key_id": KEY_ID,
                          "archive.secret_access_key": SECRET}

    def keys(self, folder=""):
        query = {"list-type": 2, "prefix": self.PREFIX + folder}
        return [key.removeprefix(self.PREFIX) for key in self.store.keys(self.bucket, **query)]

    def unfinished_uploads(self):
        return self.store.keys(self.bucket, uploads="")

    def unpack_whole(self, name):
        key = f"{self.PREFIX}binlog/1/{name}{self.suffix}"
        return self.decode(self.store.request("GET", f"/{self.bucket}/{key}"))


class FolderArchive(Archive):
    """A file:// archive."""

    def __init__(self, encrypted=False, interval="50ms"):
        super().__init__(encrypted, interval)
        self.folder = self.scratch / "objects"
        self.folder.mkdir()
        self.settings["archive.url"] = f"file://{self.folder}"

    def objects(self):
        """{key: bytes}"""
        return {str(path.relative_to(self.folder)): path.read_bytes()
                for path in self.folder.rglob("[!.]*") if path.is_file()}

    def whole(self, name, timeline=1):
        return self.folder / f"binlog/{timeline}/{name}{self.suffix}"

    def pieces(self, name, timeline=1):
        return sorted((self.folder / f"pieces/{timeline}/{name}").glob("[0-9]*"))

    def unpack(self, path):
        return self.decode(path.read_bytes())

    def join_pieces(self, name, timeline=1):
        joined = bytearray()
        for path in self.pieces(name, timeline):
            start, end = map(int, re.match(r"(\d+)-(\d+)", path.name).groups())
            assert start <= len(joined), f"nothing leads up to {path}"
            joined[start:end] = self.unpack(path)
        return bytes(joined)


def pipe(command, content):
    return subprocess.run(command, input=content, capture_output=True, check=True).stdout


def write_files(primary, count, transactions=3, size=20):
    """Add that many finished files; returns the GTID position at the end of each."""
    ends = []
    for _ in range(count):
        ends.append(primary.write(transactions, size))
        primary.rotate()
    return ends


def write_noise(primary, rows):
    """Rows of 30 KB that compress to no less than half, so that a file takes several requests."""
    primary.create_table()
    for _ in range(rows):
        primary.sql("INSERT INTO app.t (n, body) VALUES (0, %s)", os.urandom(15_000).hex())


def reader_of(lab, archive, start=True):
    settings = archive.settings | {"archive.read_only": True, "primary": None}
    return lab.relay(lab.port(), settings, start=start)


def exported_gtids(lab, archive):
    """What `binrelay export` finds with an empty data folder."""
    tool = reader_of(lab, archive, start=False)
    tool.command("export", "--from", "", tool.folder / "out", check=True)
    assert not tool.data_dir.exists()
    return [gtid for path in sorted((tool.folder / "out").iterdir())
            for gtid in gtids_of(read_binlog(path))]


def all_gtids(lab, source):
    return gtids_of(lab.dump(source).request_gtid(""))


def primary_bytes(primary, name):
    return without_in_use_flag((primary.binlog_dir / name).read_bytes())


def archive_status(relay):
    return relay.row("SHOW ARCHIVE STATUS")


def wait_for_state(relay, state):
    """Returns Last_Error."""
    def reached():
        status = archive_status(relay)
        assert status["State"] == state, status
        return status
    return wait_until(reached, f"the archive of {relay} to be {state}")["Last_Error"]


def flush(relay, primary):
    relay.wait_caught_up(primary)
    relay.sql("FLUSH ARCHIVE")


def free_local_files(relay):
    """Leave only the newest file on the relay's disk."""
    relay.sql("FLUSH ARCHIVE")
    relay.sql("PURGE BINARY LOGS BEFORE '2999-01-01'")
    assert len(list(relay.data_dir.glob("binlog/*/*"))) == 1


def lose_disk(relay):
    relay.kill()
    shutil.rmtree(relay.data_dir)
