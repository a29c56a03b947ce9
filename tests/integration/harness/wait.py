"""Waiting on a condition instead of sleeping."""

import time

# Generous, because a loaded machine must pass too; a passing test never waits this long.
TIMEOUT = 60


def wait_until(condition, what=None, timeout=TIMEOUT):
    """Call `condition` until it returns something true, and return that.

    An AssertionError counts as "not yet", and the last one is the cause of the timeout.
    """
    deadline = time.monotonic() + timeout
    pause = 0.005
    while True:
        cause = None
        try:
            result = condition()
            if result:
                return result
        except AssertionError as error:
            cause = error
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what or condition}") from cause
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
