"""The errors with which a relay or a server refuses something."""

import pytest

from harness import SqlError


def refusal(function, *arguments, **options):
    """The code and the message of the SqlError that the call must raise."""
    with pytest.raises(SqlError) as caught:
        function(*arguments, **options)
    return caught.value.args
