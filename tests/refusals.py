"""Checking an error by what the command line would print."""

import contextlib
import re

import pytest

from maskmill import InputError


@contextlib.contextmanager
def refused(pattern, kind=InputError):
    with pytest.raises(kind) as raised:
        yield raised
    assert re.search(pattern, raised.value.message), raised.value.message
