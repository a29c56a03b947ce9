"""What an open status page costs a relay with 1,000 replicas."""

import time

from support.browser import Browser
from support.web import web_of, with_web

from .frame import cpu_seconds_during

# The page asks for 1,000 replicas' health once in this time, and for all else more often.
SECONDS = 120


def run(bench):
    primary, replica = bench.lab.server(), bench.lab.server()
    primary.write(100)
    relay = bench.mirror(primary, with_web(bench.lab, {"web.tls": True}))
    count, seconds = bench.scaled(1000), max(SECONDS * bench.scale, 5)
    # Each names the same real server, so the relay logs in and asks once for each of them.
    bench.dump_load(relay, [primary.gtid_position()] * count, follow=True,
                    registered_as=replica).start()
    browser = bench.lab.own(Browser())

    def keep_open():
        began = time.monotonic()
        browser.open(web_of(relay).url)
        browser.wait_for("#verdict", f"{count:,} replicas ok", hurry=False)
        time.sleep(max(began + seconds - time.monotonic(), 0))
        browser.leave()
        return time.monotonic() - began

    used, elapsed = cpu_seconds_during(relay, keep_open)
    bench.report(f"an open page, {count:,} replicas, share of a core", "%", 100 * used / elapsed,
                 limit=1)
