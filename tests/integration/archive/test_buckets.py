"""Archives on real S3 servers: the whole life of one, and each setting that can be wrong."""

import datetime
import json
import subprocess
from pathlib import Path

import pytest

from harness import Missing, wait_until
from harness.object_stores import KEY_ID, SECRET, Minio, Seaweed
from support.archived import (BucketArchive, FolderArchive, all_gtids, archive_status, flush,
                              free_local_files, lose_disk, primary_bytes, wait_for_state,
                              write_files, write_noise)

pytestmark = pytest.mark.only("mariadb")
NO_KEY = {"archive.access_key_id": None, "archive.secret_access_key": None}
NO_VARIABLES = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": "", "AWS_SESSION_TOKEN": ""}


def assert_keeps_secrets(relay, *secrets):
    shown = relay.log() + str([relay.sql(f"SHOW {what}") for what in (
        "CONFIG", "VARIABLES", "STATUS", "ARCHIVE STATUS")])
    assert not [secret for secret in (SECRET, "AGE-SECRET-KEY", *secrets) if secret in shown]


@pytest.mark.parametrize("server", [Minio, lambda: Minio(tls=True), Seaweed],
                         ids=["minio", "minio_tls", "seaweedfs"])
def test_history_survives_in_a_bucket(lab, primary, server):
    archive = lab.own(BucketArchive(lab.own(server()), encrypted=True))
    relay = lab.relay(primary, archive.settings, start=False)
    assert "can read and write the archive, which has 0 files" in relay.check_connect().stdout
    assert archive.keys() == []

    relay.start()
    write_noise(primary, 600)  # two parts
    write_files(primary, 2)
    primary.write(2)
    flush(relay, primary)
    for name in primary.binlog_names()[:-1]:
        assert archive.unpack_whole(name) == primary_bytes(primary, name)
    free_local_files(relay)
    assert all_gtids(lab, relay) == all_gtids(lab, primary)
    assert_keeps_secrets(relay)

    lose_disk(relay)
    lab.replica(relay.start()).assert_same_data(primary)
    assert "no damage" in relay.command("verify", "--archive", check=True).stdout
    assert not archive.unfinished_uploads()


@pytest.mark.parametrize("settings, cause", [
    ({"archive.access_key_id": "nobody"}, "does not know the access key id"),
    ({"archive.secret_access_key": "mistyped-s3cret"}, "secret access key from the configuration"),
    ({"archive.url": "s3://elsewhere/db"}, "has no bucket 'elsewhere'"),
    ({"archive.region": "us-west-2"}, "the bucket's region is eu-test-1, not us-west-2"),
    (NO_KEY, "there are no credentials"),
    (NO_KEY | {"archive.credentials_command": "echo mistyped-s3cret; exit 3"}, "exit code is 3"),
    (NO_KEY | {"archive.credentials_command": "echo mistyped-s3cret"}, "no JSON object"),
])
def test_a_wrong_setting_is_named_and_stops_no_mirroring(lab, primary, minio, settings, cause):
    archive = lab.own(BucketArchive(minio))
    relay = lab.relay(primary, environment=NO_VARIABLES).wait_caught_up(primary)
    relay.configure(archive.settings | settings)
    verdict = relay.check_connect()
    assert verdict.returncode == 1 and cause in verdict.stderr
    assert cause in wait_for_state(relay.restart(), "failing")
    primary.write(1)
    relay.assert_mirrors(primary)
    assert_keeps_secrets(relay, "mistyped-s3cret")


def test_a_wrong_clock_is_named(lab, primary, minio):
    library = next(Path("/usr/lib").glob("*/faketime/libfaketime.so.1"), None)
    if not library:
        raise Missing("install libfaketime to run this test")
    relay = lab.relay(primary, lab.own(BucketArchive(minio)).settings, start=False, environment={
        "LD_PRELOAD": str(library), "FAKETIME": "+2h", "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "ASAN_OPTIONS": "verify_asan_link_order=0"})
    assert "clock is 120 minutes ahead of the store's" in relay.check_connect().stderr


def test_an_untrusted_certificate_and_a_closed_port_are_named(lab, primary):
    archive = lab.own(BucketArchive(lab.own(Minio(tls=True))))
    relay = lab.relay(primary, archive.settings | {"archive.ca": None}, start=False)
    assert "is not trusted, see archive.ca" in relay.check_connect().stderr
    closed = f"http://{lab.port().address}"
    relay.configure({"archive.endpoint": closed})
    assert f"no answer from {closed}" in relay.check_connect().stderr


def test_a_store_that_ignores_conditional_writes_fails_the_check(lab, primary, minio, proxy):
    def overwrite(exchange):
        exchange.headers.pop("if-none-match", None)
        return exchange.forward(is_changed=True)

    proxy.inject(overwrite)
    archive = lab.own(BucketArchive(minio, proxy))
    verdict = lab.relay(primary, archive.settings, start=False).check_connect()
    assert verdict.returncode == 1 and "ignores conditional writes" in verdict.stderr
    assert archive.keys() == []


def test_keys_can_be_rotated_and_a_missing_one_is_named(lab, primary):
    old, new = lab.own(FolderArchive(encrypted=True)), lab.own(FolderArchive(encrypted=True))
    relay = lab.relay(primary, old.settings)
    write_files(primary, 1)
    free_local_files(relay.wait_caught_up(primary))
    relay.configure(new.settings | {"archive.url": old.settings["archive.url"]})
    assert "encrypted to no key that archive.identity_file holds" in relay.check_connect().stderr

    new.identity.write_text(new.identity.read_text() + old.identity.read_text())
    relay.restart()
    write_files(primary, 1)
    free_local_files(relay.wait_caught_up(primary))
    assert all_gtids(lab, relay) == all_gtids(lab, primary)
    with pytest.raises(subprocess.CalledProcessError, match="'age'"):
        old.unpack(old.whole("bin.000002"))


def test_credentials_come_from_the_environment_and_from_a_reload(lab, primary, minio):
    archive = lab.own(BucketArchive(minio))
    relay = lab.relay(primary, archive.settings | NO_KEY, environment=NO_VARIABLES | {
        "AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET})
    flush(relay, primary)
    relay.configure(archive.settings | {"archive.secret_access_key": "revoked"})
    relay.sql("RELOAD")
    primary.write(1)
    wait_for_state(relay, "failing")
    relay.configure(archive.settings)
    relay.sql("RELOAD")
    wait_for_state(relay, "archiving")


def test_a_command_renews_credentials_that_expire_or_are_refused(lab, primary, minio):
    archive = lab.own(BucketArchive(minio))
    output, runs = archive.scratch / "key.json", archive.scratch / "runs"

    def issue(secret, seconds):
        end = datetime.datetime.now().astimezone() + datetime.timedelta(seconds=seconds)
        draft = output.with_suffix(".new")
        draft.write_text(json.dumps({"Version": 1, "AccessKeyId": KEY_ID,
                                     "SecretAccessKey": secret, "Expiration": end.isoformat()}))
        draft.rename(output)

    relay = lab.relay(primary).wait_caught_up(primary)
    relay.configure(archive.settings | NO_KEY
                    | {"archive.credentials_command": f"echo >> {runs}; cat {output}"})
    issue("revoked", 3600)
    assert "from archive.credentials_command is wrong" in wait_for_state(relay.restart(), "failing")
    issue(SECRET, 4)
    flush(relay, primary)
    issue(SECRET, 3600)
    before = len(runs.read_text())

    def is_renewed():
        primary.write(1)
        flush(relay, primary)
        return len(runs.read_text()) > before
    wait_until(is_renewed, "the command to run again")
    assert archive_status(relay)["State"] == "archiving"
    assert_keeps_secrets(relay)
