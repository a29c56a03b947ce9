"""A client of web.listen."""

import base64
import contextlib
import http.client
import json
import ssl
import urllib.parse

from harness import PASSWORD, TIMEOUT


def basic(user, password=PASSWORD):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


class Web:
    def __init__(self, url, user="admin", password=PASSWORD, tls=None):
        self.url, self.user, self.password = url, user, password
        self.tls = tls or ssl._create_unverified_context()

    def connect(self, source=None):
        address = urllib.parse.urlsplit(self.url)
        options = {"timeout": TIMEOUT, "source_address": source and (source, 0)}
        if address.scheme == "https":
            return http.client.HTTPSConnection(address.netloc, context=self.tls, **options)
        return http.client.HTTPConnection(address.netloc, **options)

    def get(self, path, user=None, method="GET", headers=None, source=None):
        """The response, with its `body`. Given `headers`, it sends only those."""
        if headers is None:
            headers = {"Authorization": basic(user or self.user, self.password)}
        connection = self.connect(source)
        try:
            connection.request(method, path, headers=headers)
            response = connection.getresponse()
            response.body = response.read().decode()
            return response
        finally:
            connection.close()

    def rows(self, name, user=None, **parameters):
        response = self.get(f"/api/v1/{name}?{urllib.parse.urlencode(parameters, True)}", user)
        assert response.status == 200, response.body
        return json.loads(response.body)


def web_of(relay):
    settings = relay.config["web"]
    return Web(f"{'https' if settings.get('tls') else 'http'}://{settings['listen']}/")


def with_web(lab, settings=None):
    """Those settings, and a port for the page."""
    return {"web.listen": lab.port().address, **(settings or {})}


def read_to_end(connection):
    received = b""
    with contextlib.suppress(ConnectionResetError):
        while block := connection.recv(65536):
            received += block
    return received
