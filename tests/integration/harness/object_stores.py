"""Real S3 servers on loopback, and a small client for them that shares nothing with the relay's."""

import contextlib
import hashlib
import hmac
import http.client
import itertools
import os
import shutil
import ssl
import time
import urllib.parse
from xml.etree import ElementTree

from .cache import conda_program
from .certificates import Authority
from .system import HOST, Daemon, Port, spawn
from .wait import TIMEOUT, wait_until

KEY_ID, SECRET = "binrelay-tests", "the-stores-s3cret"
REGION = "eu-test-1"


def signed_headers(method, target, headers):
    """`headers`, which have lower-case names, with a new AWS Signature Version 4."""
    now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    signed = {name: value for name, value in headers.items()
              if name in ("host", "range", "content-md5") or name.startswith(("x-amz-", "if-"))}
    signed = dict(sorted({**signed, "x-amz-date": now}.items()))
    path, _, query = target.partition("?")
    request = "\n".join([method, path, "&".join(sorted(query.split("&"))),
                         *(f"{name}:{value}" for name, value in signed.items()), "",
                         ";".join(signed), signed["x-amz-content-sha256"]])
    scope = [now[:8], REGION, "s3", "aws4_request"]
    text = "\n".join(["AWS4-HMAC-SHA256", now, "/".join(scope),
                      hashlib.sha256(request.encode()).hexdigest()])
    key = f"AWS4{SECRET}".encode()
    for part in [*scope, text]:
        key = hmac.digest(key, part.encode(), "sha256")
    return {**headers, **signed, "authorization": (
        f"AWS4-HMAC-SHA256 Credential={KEY_ID}/{'/'.join(scope)}, "
        f"SignedHeaders={';'.join(signed)}, Signature={key.hex()}")}


class ObjectStore(Daemon):
    """A server with buckets. `ca` is the authority of its certificate, or None without TLS."""

    ca = None

    def __init__(self, name, in_memory):
        super().__init__(name, in_memory)
        self._buckets = itertools.count(1)

    @property
    def endpoint(self):
        return f"{'https' if self.ca else 'http'}://{self.address}"

    def connect(self):
        if self.ca:
            return http.client.HTTPSConnection(self.address, timeout=TIMEOUT,
                                               context=ssl.create_default_context(cafile=self.ca))
        return http.client.HTTPConnection(self.address, timeout=TIMEOUT)

    def request(self, method, path, body=b"", **query):
        """Returns the body of a reply that is no error."""
        target = urllib.parse.quote(path) + "?" * bool(query) + urllib.parse.urlencode(
            query, quote_via=urllib.parse.quote)
        headers = {"host": self.address, "x-amz-content-sha256": hashlib.sha256(body).hexdigest()}
        with contextlib.closing(self.connect()) as connection:
            connection.request(method, target, body, signed_headers(method, target, headers))
            reply = connection.getresponse()
            content = reply.read()
        assert reply.status < 300, (reply.status, content)
        return content

    def keys(self, bucket, **query):
        """Of the first page of a listing, of objects or of unfinished uploads."""
        page = ElementTree.fromstring(self.request("GET", f"/{bucket}", **query))
        assert page.findtext("{*}IsTruncated") == "false"
        return sorted(key.text for key in page.findall("*/{*}Key"))

    def new_bucket(self):
        """Also waits until the server takes objects."""
        bucket = f"bucket-{next(self._buckets)}"

        def works(method, path):
            assert self.running, self.log()[-3000:]
            with contextlib.suppress(OSError, http.client.HTTPException):
                return self.request(method, path, b"x" * (path.count("/") > 1)) is not None

        for step in ("PUT", f"/{bucket}"), ("PUT", f"/{bucket}/x"), ("DELETE", f"/{bucket}/x"):
            wait_until(lambda: works(*step), f"{self} to take {step}")
        return bucket

    def close(self):
        self.process.kill()
        self.process.wait()
        self._discard()


class Minio(ObjectStore):
    def __init__(self, tls=False, in_memory=True):
        program = conda_program("minio-server=2025.01.20", "minio")
        super().__init__("minio", in_memory)
        certificates = self.folder / "certs"
        if tls:
            authority = Authority(certificates)
            self.ca = authority.ca
            for path, name in zip(authority.issue("minio"), ("public.crt", "private.key")):
                shutil.copy(path, certificates / name)
        self.process = spawn(
            [program, "server", "--quiet", "--address", self.address, "--certs-dir", certificates,
             self.folder / "data"], self.log_path,
            env={"PATH": os.environ["PATH"], "HOME": str(self.folder), "MINIO_ROOT_USER": KEY_ID,
                 "MINIO_ROOT_PASSWORD": SECRET, "MINIO_SITE_REGION": REGION, "MINIO_UPDATE": "off",
                 "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off"})


class Seaweed(ObjectStore):
    def __init__(self):
        program = conda_program("seaweedfs=4.18", "weed")
        super().__init__("seaweed", in_memory=True)
        self._ports = {name: Port() for name in (
            "master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port",
            "filer.port.grpc", "s3.port.grpc")}
        self.process = spawn(
            [program, "server", f"-dir={self.folder}", f"-ip={HOST}", f"-ip.bind={HOST}",
             "-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-volume.max=100",
             f"-filer.localSocket={self.folder}/filer.sock", "-s3", f"-s3.port={self.port}",
             f"-s3.localSocket={self.folder}/s3.sock", "-s3.port.iceberg=0",
             *(f"-{name}={port.port}" for name, port in self._ports.items())],
            self.log_path, cwd=self.folder,
            env={"PATH": os.environ["PATH"], "HOME": str(self.folder),
                 "AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET})

    def close(self):
        super().close()
        for port in self._ports.values():
            port.close()
