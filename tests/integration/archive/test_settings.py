"""The archive's settings and key files, as people mistype and save them."""

import pytest

from harness import binrelay
from support.archived import FolderArchive


@pytest.fixture
def archive(lab):
    return lab.own(FolderArchive(encrypted=True))


def check(lab, settings):
    relay = lab.relay(lab.port(), settings, start=False)
    result = binrelay("--config", relay.config_path, "--check")
    assert "AGE-SECRET-KEY-1Q" not in result.stderr and "s3cret" not in result.stderr
    return result


def test_each_wrong_setting_is_named(lab, archive):
    recipient, = archive.settings["archive.recipients"]
    mistyped = recipient[:-1] + ("q" if recipient[-1] != "q" else "p")
    stranger = lab.own(FolderArchive(encrypted=True))
    bucket = {"archive.url": "s3://bucket/db"}
    for settings, cause in [
        ({"archive.url": "https://host/bucket"}, "a server's address is archive.endpoint"),
        ({"archive.url": "s3://key:s3cret@bucket"}, "the credentials have their own keys"),
        ({"archive.url": "s3://bucket/a/../b"}, "has only dots"),
        ({"archive.url": "file://archive"}, "absolute path"),
        ({"archive.url": "file:///srv/relay/a", "data_dir": "/srv/relay"}, "inside data_dir"),
        ({"archive.url": None}, "needs archive.url too"),
        ({"archive.region": "eu-west-1"}, "only for an archive.url that begins with s3://"),
        (bucket | {"archive.endpoint": "minio:9000"}, "write https://host"),
        (bucket | {"archive.access_key_id": "id"}, "needs archive.secret_access_key too"),
        ({"archive.recipients": [mistyped]}, "mistyped"),
        ({"archive.recipients": ["AGE-SECRET-KEY-1QQQ"]}, "that is a secret key"),
        ({"archive.recipients": None}, "nothing would be encrypted"),
        ({"archive.identity_file": None}, "the relay reads what it writes"),
        ({"archive.identity_file": stranger.identity}, "could not read what it writes"),
        ({"archive.identity_file": "AGE-SECRET-KEY-1QQQ"}, "archive.identity_file"),
        ({"archive.read_only": True, "archive.max_age": "1d"}, "read_only forbids"),
        ({"archive.read_only": True, "failover": {"user": "dba", "password": "s3cret"}},
         "failover.user is for a relay that follows a primary"),
    ]:
        result = check(lab, archive.settings | settings)
        assert result.returncode == 2 and cause in result.stderr, settings


def test_a_key_file_is_read_however_it_was_saved_or_is_named(lab, archive):
    text = archive.identity.read_text()
    for saved, cause in [
        (text.replace("\n", "\r\n").encode("utf-8-sig"), None),
        (("\n  " + text.rstrip() + " ").encode(), None),
        (text.encode("utf-16"), "UTF-16"),
        (archive.settings["archive.recipients"][0].encode(), "that is a public key"),
        (text[:-5].encode(), "line 3: it is mistyped"),
        (b"", "there is no key in it"),
    ]:
        archive.identity.write_bytes(saved)
        result = check(lab, archive.settings)
        assert cause in result.stderr if cause else result.returncode == 0, saved
