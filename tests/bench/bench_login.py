"""The relay's CPU time for a login to its primary, with all that a reconnect does around it."""

import ssl
from pathlib import Path

from harness import wait_until
from harness.certificates import Authority
from harness.system import scratch_folder

from .frame import PLAIN_LINK, cpu_seconds_during

RECONNECTS = 30


def run(bench):
    folder = scratch_folder("login")
    authority = Authority(folder / "authority")
    cert, key = authority.issue("server")
    primary = bench.lab.server(f"--ssl-cert={cert}", f"--ssl-key={key}")
    primary.write(1)
    bundle = folder / "bundle.pem"
    bundle.write_text(Path(ssl.get_default_verify_paths().cafile).read_text()
                      + authority.ca.read_text())

    def logins():
        return int(primary.status("Connections"))

    def reconnect_often(relay):
        before = logins()
        for _ in range(RECONNECTS):
            relay.sql("STOP REPLICA")
            old = set(primary.client_connections(dumps_only=True))
            relay.sql("START REPLICA")
            wait_until(lambda: set(primary.client_connections(dumps_only=True)) - old, "a new dump")
        return logins() - before

    def cpu_per_login(settings):
        relay = bench.mirror(primary, settings)
        seconds, count = cpu_seconds_during(relay, lambda: reconnect_often(relay))
        relay.stop()
        return seconds / count

    plain, preferred, verified = bench.medians(
        cpu_per_login, PLAIN_LINK, {"primary.tls.mode": "preferred"},
        {"primary.tls.mode": "verify_identity", "primary.tls.ca": bundle})
    bench.report("CPU for a TLS login", "s", preferred, plain, "no TLS", limit=0.010)
    bench.report("The same, verified by the system's bundle", "s", verified, plain, "no TLS",
                 limit=0.010)
