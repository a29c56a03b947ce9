"""One S3 server for all tests of a file. Each test gets a bucket of its own."""

import contextlib

import pytest

from harness.object_stores import Minio
from harness.s3_proxy import S3Proxy


@pytest.fixture(scope="module")
def minio():
    with contextlib.closing(Minio()) as store:
        yield store


@pytest.fixture
def proxy(lab, minio):
    return lab.own(S3Proxy(minio))
