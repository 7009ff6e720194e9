import random
import time

import psutil
import pytest

from tests.runs import assert_same_weights, command_of, metrics_of, saved_steps, started, wait_for_step

pytestmark = pytest.mark.acceptance


@pytest.mark.parametrize("processes", [1, 2])
def test_a_run_killed_at_random_moments_ends_with_the_weights_of_an_unbroken_one(dynamic, tmp_path, processes):
    """With dropout and dynamic masks, over many epochs. It saves so often that some kills land inside a save."""
    settings = {"steps": 120, "batch_size": 16, "save_every": 2, "eval_every": 15, "log_every": 1}
    assert dynamic.split("train").rows < 10 * settings["batch_size"]
    unbroken, killed = (command_of(dynamic, tmp_path / name, processes=processes, **settings) for name in "ab")
    with started(*unbroken) as process:
        assert process.wait() == 0, process.stderr.read()

    draw = random.Random(processes)
    for step in sorted(draw.sample(range(1, 100), 12)):
        with started(*killed) as process:
            wait_for_step(process, tmp_path / "b", max(step, len(metrics_of(tmp_path / "b")) + 1))
            time.sleep(draw.uniform(0, 0.08))
            draw.choice([psutil.Process(process.pid), *psutil.Process(process.pid).children()]).kill()
            process.communicate(timeout=60)
        assert process.returncode != 0
    assert saved_steps(tmp_path / "b")[-1] > 60
    with started(*killed) as process:
        assert process.wait() == 0, process.stderr.read()

    assert_same_weights(tmp_path / "a", tmp_path / "b")
    for split in ("train", "eval"):
        whole, resumed = ([line["masked_lm_loss"] for line in metrics_of(tmp_path / name, split)] for name in "ab")
        assert whole == resumed
    assert saved_steps(tmp_path / "a") == saved_steps(tmp_path / "b")
    assert not list(tmp_path.rglob("*.partial"))
