"""A config file is read as its writer meant it, and no JSON or YAML file gives a traceback or an endless error."""

import argparse
import json
import shutil
from pathlib import Path

import pytest

from maskmill.data.dataset import Dataset
from maskmill.model_files.architecture import read_architecture
from maskmill.runs.checkpoint_store import read_state
from maskmill.specs.whole_run import RunSpec
from maskmill.storage.local_folder import LocalFolder
from maskmill.tokenizer.loading import load_tokenizer
from maskmill_cli.flags import add_flags, parse_spec
from tests.refusals import refused

ALIASES = "eval_input:\n- &a0 [x,x,x,x,x,x,x,x,x,x]\n" + "".join(
    f"- &a{level + 1} [{','.join([f'*a{level}'] * 10)}]\n" for level in range(9)
)


def nested(depth):
    return "[" * depth + "]" * depth


@pytest.fixture
def read(tmp_path):
    def spec_of(content):
        (tmp_path / "c.yaml").write_text(content)
        add_flags(parser := argparse.ArgumentParser(), RunSpec)
        return parse_spec(RunSpec, parser.parse_args(["a.txt", "--out", "run", "--config", str(tmp_path / "c.yaml")]))

    return spec_of


@pytest.mark.parametrize(
    ("content", "key", "value"),
    [
        ("seed: 010", "seed", 10),
        ("seed: 0x10", "seed", 16),
        ("steps: 1_000", "steps", 1000),
        ("steps: 1.0e+3", "steps", 1000),
        ("learning_rate: 1e-4", "learning_rate", 1e-4),
        ("max_time: 12:00:00", "max_time", 43_200),
        ("text_field: no", "text_field", "no"),
        ("text_field: 1.10", "text_field", "1.10"),
        ("eval_input: [2024-01-31, 007]", "eval_input", ["2024-01-31", "007"]),
        ("whole_word: yes", "whole_word", True),
        ("steps: null", "steps", None),
        ("steps: 5\nSteps: 5", "steps", 5),
        ("steps: &n 50\neval_every: *n", "eval_every", 50),
        ("{steps: 5}", "steps", 5),
        ("---\n# Nothing yet.\n", "steps", None),
        ('{"text_field": "\\ud83d\\ude00"}', "text_field", "😀"),
    ],
)
def test_a_value_means_what_it_would_after_its_flag(read, content, key, value):
    assert getattr(read(content), key) == value


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("steps: 5\nseed: 1\nsteps: 50", "c.yaml, line 3: steps is given twice, as 5 and as 50"),
        ("batch_size: 8\nbatch-size: 16", "batch_size is given twice"),
        ('{"steps": 5, "steps": 50}', "steps is given twice"),
        ("max_time: 1:30", "not a length of time"),
        ('{"learning_rate": NaN}', "a finite number"),
        ("steps: yes", "--steps yes"),
        ('{"steps": true}', "--steps true"),
        ("text_field: !env FIELD", "has the tag !env"),
        ('text_field: "\\UFFFFFFFF"', "key: value"),
        ("steps: 1\n---\nsteps: 2", "line 2: expected a single document"),
        (ALIASES, "line 1: eval_input is nested too deeply"),
        ("eval_input: &a [*a]", "nested too deeply"),
        ("steps:\n" + "- " * 2000 + "1", "nested too deeply"),
        (f'{{"steps": {nested(2000)}}}', "nested more than 64 deep"),
        (f'{{"steps": {"9" * 5000}}}', "thousands of digits"),
        (f"steps: {'9' * 5000}", "--steps 999"),
        (f"encoding: {'x' * 9000}", "not a text encoding"),
        (json.dumps({"x" * 9000: 1}), "is not a setting"),
        (json.dumps({"eval_input": [0] * 9000}), "--eval-input 0"),
    ],
    ids=lambda value: value[:20],
)
def test_what_could_be_misread_is_refused_in_a_few_lines(read, content, message):
    with refused(message) as caught:
        read(content)
    assert len(str(caught.value)) < 1000


@pytest.mark.parametrize("depth", [100, 2000])
def test_no_stored_file_may_be_nested_without_end(tmp_path, depth):
    stored = shutil.copytree(Path(__file__).parents[1] / "stored/1", tmp_path / "stored")
    checkpoint = stored / "run/checkpoints/step-00000005"
    readers = {
        stored / "parquet/manifest.json": lambda path: Dataset(str(path)),
        checkpoint / "tokenizer_config.json": lambda path: load_tokenizer(str(path.parent)),
        checkpoint / "config.json": read_architecture,
    }
    for path in [*readers, checkpoint / "state.json"]:
        path.write_text(f'{{"extra": {nested(depth)}, {path.read_text()[1:]}')
    for path, reader in readers.items():
        with refused(f"{path.name}: it is nested more than 64 deep"):
            reader(path)
    with pytest.raises(ValueError, match=r"state\.json cannot be read"):
        read_state(LocalFolder(checkpoint))


def test_an_error_keeps_its_start_and_its_fix_whatever_it_quotes(tmp_path):
    (path := tmp_path / "tokenizer.json").write_text(json.dumps({"version": "x" * 10**6}))
    with refused(r"tokenizer\.json is not a tokenizer.*….*Give a") as caught:
        load_tokenizer(str(path))
    assert len(str(caught.value)) <= 5000
