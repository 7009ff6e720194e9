"""What the tests of child processes run in them."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

from maskmill.events import Notice


def echo(times, parent):
    print("A library's chatter.", flush=True)
    with ThreadPoolExecutor(times) as pool:
        return len(list(pool.map(parent.channel.send, [Notice(parent.orders.get())] * times)))


def fail(error, parent):
    raise error


def start_a_sleeper(parent):
    sleeper = subprocess.Popen(["sleep", "600"])
    parent.channel.send(Notice(str(sleeper.pid)))
    sleeper.wait()
