"""A client of metrics.listen, for a relay that has that key."""

import re
import urllib.error
import urllib.request

from harness import TIMEOUT

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(address, path, method="GET"):
    """The status and the body, also of an error. No proxy of the environment is used."""
    request = urllib.request.Request(f"http://{address}{path}", method=method)
    try:
        response = _direct.open(request, timeout=TIMEOUT)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, response.read().decode()


def metrics_page(relay):
    status, page = fetch(relay.config["metrics"]["listen"], "/metrics")
    assert status == 200, page
    return page


def metrics(relay, prefix=""):
    """{name with labels, without "binrelay_": value} of the samples that begin so."""
    samples = [line.removeprefix("binrelay_").rsplit(" ", 1)
               for line in metrics_page(relay).splitlines() if not line.startswith("#")]
    assert len(samples) == len(dict(samples)), "a series is repeated"
    return {series: float(value) for series, value in samples if series.startswith(prefix)}


def metric(relay, series):
    """One sample, named as by `metrics`."""
    return float(re.search(f"(?m)^binrelay_{re.escape(series)} (.*)", metrics_page(relay))[1])
