"""The state of a relay's index."""

from harness import wait_until


def index_status(relay):
    return relay.row("SHOW INDEX STATUS")


def wait_until_ready(relay):
    """Returns the status that says so."""
    def ready():
        status = index_status(relay)
        return status["State"] == "ready" and status

    return wait_until(ready, "the index to be ready")
