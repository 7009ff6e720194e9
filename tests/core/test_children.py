import functools
import os
import signal
import time
from pathlib import Path

import psutil
import pytest

from maskmill import InputError, StoppedError
from maskmill.events import Notice
from maskmill.phrases import Phrase
from maskmill.system.children import Child, ChildFailedError
from tests import child_functions


def started(function, *values, **options):
    path = os.pathsep.join([str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH", "")])
    return Child("The child", functools.partial(function, *values), {**os.environ, "PYTHONPATH": path}, **options)


def test_orders_go_in_and_events_of_many_threads_come_out_whole():
    events = []
    with started(child_functions.echo, 4) as child:
        child.order("x" * 200_000)
        assert child.result(events.append) == 4
    assert events == [Notice("x" * 200_000)] * 4


@pytest.mark.parametrize(
    ("error", "kind", "message"),
    [
        (InputError("Bad.", Phrase("Lower {max_time}.")), InputError, "Bad. Lower `max_time`."),
        (FileNotFoundError(2, "No such file", "a.txt"), InputError, "a.txt: No such file. Check the path"),
        (KeyError("ours"), ChildFailedError, "The child failed with KeyError: 'ours'."),
    ],
)
def test_the_parent_raises_what_the_child_did(error, kind, message):
    with started(child_functions.fail, error) as child, pytest.raises(kind) as raised:
        child.result(print)
    assert str(raised.value).startswith(message)


@pytest.mark.parametrize(
    ("number", "kind", "message"),
    [
        (signal.SIGKILL, ChildFailedError, "out of memory"),
        (signal.SIGSEGV, ChildFailedError, "signal 11"),
        (signal.SIGTERM, StoppedError, "stopped"),
    ],
)
def test_every_death_has_a_cause(number, kind, message):
    with started(child_functions.start_a_sleeper, own_session=True) as child:
        with pytest.raises(kind, match=message):
            child.result(lambda _: child.process.send_signal(number))
        os.killpg(child.process.pid, signal.SIGKILL)


def test_an_orphan_ends_with_all_that_it_started():
    sleepers = []

    def leave(notice):
        sleepers.append(psutil.Process(int(notice.message)))
        child.process.stdin.close()

    with started(child_functions.start_a_sleeper, own_session=True) as child, pytest.raises(ChildFailedError):
        child.result(leave)
    while sleepers[0].is_running() and sleepers[0].status() != psutil.STATUS_ZOMBIE:
        time.sleep(0.01)
