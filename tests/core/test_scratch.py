import concurrent.futures
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from maskmill.system.scratch import scratch_folder

HOLDER = """
from maskmill.system.scratch import scratch_folder
with scratch_folder() as folder:
    (folder / "shard").touch()
    print(folder, flush=True)
    input()
"""


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


def test_a_folder_stays_while_its_process_lives_and_goes_after_a_kill(temporary):
    (temporary / "the user's").mkdir()
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", HOLDER], stdin=pipe, stdout=pipe, text=True) as holder:
        theirs = Path(holder.stdout.readline().strip())
        with scratch_folder() as ours:
            assert (list(ours.iterdir()), (theirs / "shard").exists()) == ([], True)
        holder.kill()
    assert theirs.exists()
    with scratch_folder():
        pass
    assert list(temporary.iterdir()) == [temporary / "the user's"]


def test_folders_that_are_made_at_once_are_not_taken_for_abandoned(temporary):
    def use(number):
        with scratch_folder() as folder:
            (folder / "a").write_text(str(number))
            return int((folder / "a").read_text())

    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        assert list(pool.map(use, range(300))) == list(range(300))


def test_beam_leaves_nothing_behind(temporary, make, corpus):
    made = make(corpus, dupe_factor=1)
    assert list(temporary.iterdir()) == [made.folder.path]
