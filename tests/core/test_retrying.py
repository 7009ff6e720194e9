import random
from types import SimpleNamespace

import pytest

from maskmill.errors import UnreachableError
from maskmill.storage import object_store, open_file
from maskmill.system import environment
from maskmill.system.retrying import retrying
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
        except BaseException as raised:
            return len(calls), type(raised)
        return len(calls), None

    return run


@pytest.mark.parametrize("kind", [TypeError, AttributeError, KeyError, NameError, ImportError, ZeroDivisionError])
def test_a_programming_error_is_raised_at_once(attempts, kind):
    assert attempts(kind("a bug")) == (1, kind)


@pytest.mark.parametrize("kind", [ConnectionResetError, TimeoutError, type("LibraryError", (Exception,), {})])
def test_a_failure_of_the_network_is_waited_out(attempts, kind):
    assert attempts(kind("it passes")) == (3, None)


def test_ctrl_c_is_never_waited_out(attempts):
    assert attempts(KeyboardInterrupt()) == (1, KeyboardInterrupt)


def test_patience_counts_from_the_first_failure_and_pauses_double_up_to_their_limit(monkeypatch):
    pauses, download_seconds = [], []
    monkeypatch.setattr("tenacity.time", SimpleNamespace(monotonic=lambda: sum(pauses + download_seconds)))

    def break_after_an_hour():
        download_seconds[:] = [3600]
        raise ConnectionResetError

    with pytest.raises(ConnectionResetError):
        retrying(lambda _: True, seconds=60).copy(sleep=pauses.append)(break_after_an_hour)
    assert 60 <= sum(pauses) < 62
    assert all(0.5 <= pause / min(0.1 * 2**number, 2) <= 1 for number, pause in enumerate(pauses))


def test_an_object_is_fetched_in_few_bounded_ranges_and_one_that_comes_short_is_fetched_again(monkeypatch):
    content, sizes = random.Random(0).randbytes(1 << 20) * 40, []

    def cat_file(path, start, end):
        sizes.append(end - start)
        return content[start : end - 1 if len(sizes) == 3 else end]

    store = SimpleNamespace(info=lambda path: {"type": "file", "size": len(content)}, cat_file=cat_file)
    monkeypatch.setattr(object_store, "_filesystem", lambda *_: store)
    monkeypatch.setattr(object_store, "_answered", set())
    with open_file("s3://bucket/a") as file:
        assert b"".join(iter(lambda: file.read(50_000), b"")) == content
        assert (len(sizes) < 12, max(sizes) < 9 << 20, sum(sizes) - sizes[2]) == (True, True, len(content))
        assert (file.seek(5), file.read(3), file.name) == (5, content[5:8], "s3://bucket/a")
    assert max(sizes[0], sizes[-1]) < 300_000  # A look at the head, or at one place, costs little.


def test_zero_seconds_means_one_attempt(attempts, monkeypatch):
    monkeypatch.setenv("MASKMILL_RETRY_SECONDS", "0")
    assert environment.retry_seconds(has_answered=True) == 0
    assert attempts(ConnectionResetError()) == (1, UnreachableError)


@pytest.mark.parametrize("text", ["-1", "nan", "5m"])
def test_what_is_no_number_of_seconds_is_refused(monkeypatch, text):
    monkeypatch.setenv("MASKMILL_RETRY_SECONDS", text)
    with refused(f"MASKMILL_RETRY_SECONDS is {text}"):
        environment.retry_seconds(has_answered=True)
