"""In this folder the relay has the forwarded user `cdc`."""

import pytest

from support.forwarding import forwarding_relay


@pytest.fixture
def relay(lab, primary):
    return forwarding_relay(lab, primary)


@pytest.fixture
def cdc(lab, relay):
    """A forwarded session."""
    return lab.own(relay.connect("cdc"))
