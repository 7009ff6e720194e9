"""The warning that held-out text has near-copies in training."""

import json
import random

import pytest

from maskmill import PrepareSpec
from maskmill_pipeline import forecast
from maskmill_pipeline.preflight import sampling
from tests.corpus_files import SENTENCES, write

WORDS = " ".join(SENTENCES).split()
STORIES = [" ".join(random.Random(number).choices(WORDS, k=200)) for number in range(60)]
EDITS = [f"Edited. {story[:-20]} The end." for story in STORIES]


@pytest.fixture
def warned(tmp_path, vocab):
    def run(files, **settings):
        write(tmp_path / "in", {name: "\n\n".join(texts) for name, texts in files.items()})
        spec = PrepareSpec(
            inputs=tmp_path / "in", tokenizer=vocab, out=tmp_path / "out", recipe="roberta", max_unknown=1, **settings
        )
        return "".join(warning for warning in forecast(spec).warnings if "near-copy" in warning)

    return run


def test_edited_copies_are_warned_of_but_not_exact_ones_or_those_in_one_group(warned):
    assert not warned({"a.txt": STORIES + STORIES})
    assert warned({"a.txt": STORIES + EDITS[:20]}).startswith("About 50% of the held-out documents have a near-copy")
    assert not warned({}, eval_fraction=0)
    assert not warned({"b.txt": SENTENCES}, split_by="file")
    assert warned({"a.txt": STORIES, "b.txt": EDITS}, split_by="file").startswith("About 100%")


def test_a_field_that_keeps_near_copies_together_ends_the_warning(warned):
    records = [json.dumps({"story": at % 60, "text": text}) for at, text in enumerate(STORIES + EDITS)]
    assert "--split-by" in warned({"a.jsonl": records})
    assert not warned({}, split_by="story")


def test_the_users_held_out_files_are_compared_with_training(warned, tmp_path):
    held_out = tmp_path / "in/held.txt"
    assert not warned({"a.txt": STORIES[:40] + EDITS[:40], "held.txt": STORIES[40:]}, eval_input=held_out)
    warning = warned({"a.txt": STORIES[:42] + EDITS[42:45]}, eval_input=held_out)
    assert (warning[:9], "--decontaminate" in warning) == ("About 25%", True)
    assert warned({}, eval_input=held_out, dedup=True).startswith("About 15%")


def test_overlapping_windows_of_a_sample_are_no_near_copies(warned, monkeypatch):
    monkeypatch.setattr(sampling, "WINDOWS", 20)
    monkeypatch.setattr(sampling, "WINDOW_BYTES", 2900)
    assert not warned({"a.txt": STORIES})
