import pytest

from maskmill.errors import UnreachableError
from maskmill.storage import object_store
from maskmill.system import environment
from tests.refusals import refused


@pytest.fixture
def attempts(monkeypatch):
    """Call the store with an action that fails twice. Gives how often it ran, and the error that came out."""
    monkeypatch.setattr(object_store, "_filesystem", lambda *_: None)
    monkeypatch.setattr(object_store, "_answered", set())

    def run(error):
        calls = []

        def action(*_):
            calls.append(None)
            if len(calls) < 3:
                raise error

        try:
            object_store.call("s3://bucket/a", action)
        except Exception as raised:
            return len(calls), type(raised)
        return len(calls), None

    return run


@pytest.mark.parametrize("kind", [TypeError, AttributeError, KeyError, NameError, ImportError, ZeroDivisionError])
def test_a_programming_error_is_raised_at_once(attempts, kind):
    assert attempts(kind("a bug")) == (1, kind)


@pytest.mark.parametrize("kind", [ConnectionResetError, TimeoutError, type("LibraryError", (Exception,), {})])
def test_a_failure_of_the_network_is_waited_out(attempts, kind):
    assert attempts(kind("it passes")) == (3, None)


def test_zero_seconds_means_one_attempt(attempts, monkeypatch):
    monkeypatch.setenv("MASKMILL_RETRY_SECONDS", "0")
    assert environment.retry_seconds(has_answered=True) == 0
    assert attempts(ConnectionResetError()) == (1, UnreachableError)


@pytest.mark.parametrize("text", ["-1", "nan", "5m"])
def test_what_is_no_number_of_seconds_is_refused(monkeypatch, text):
    monkeypatch.setenv("MASKMILL_RETRY_SECONDS", text)
    with refused(f"MASKMILL_RETRY_SECONDS is {text}"):
        environment.retry_seconds(has_answered=True)
