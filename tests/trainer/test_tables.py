"""What holds for every model family, objective and optimizer."""

import dataclasses
import json

import numpy as np
import pytest
import torch
import transformers

from maskmill import TrainSpec
from maskmill.model_files.architecture import ARCHITECTURES
from maskmill.runs.checkpoint_store import read_state
from maskmill.storage import folder_at
from maskmill.storage.local_folder import LocalFolder
from maskmill_trainer.checkpoint.saving import save_model
from maskmill_trainer.models import FAMILIES
from maskmill_trainer.models.encoder import Rows, Tokens
from maskmill_trainer.objectives import OBJECTIVES
from maskmill_trainer.objectives.cross_entropy import cross_entropy
from maskmill_trainer.objectives.objective import Objective, Scored
from maskmill_trainer.optim import OPTIMIZERS
from maskmill_trainer.optim.schedule import DECAYS
from tests.peers import transformers_inputs
from tests.runs import EXAMPLES, assert_same_weights, config_of, metrics_of, random_model, stop_at, trained, weights_of
from tests.trainer.test_model import SINGLE


@pytest.mark.parametrize(("setting", "table"), [("optimizer", OPTIMIZERS), ("schedule", DECAYS)])
def test_a_settings_choices_are_those_of_its_table(setting, table):
    assert TrainSpec.model_json_schema()["properties"][setting]["enum"] == list(table)


def test_each_architecture_has_a_family():
    assert ARCHITECTURES.keys() == FAMILIES.keys()


@pytest.mark.parametrize("method", ["grouped", "padded"])
@pytest.mark.parametrize("family", FAMILIES)
def test_hidden_states_equal_transformers_for_all_rows_and_for_those_asked_for(tmp_path, tokenizer, family, method):
    ours = random_model(False, family, **config_of(family), num_hidden_layers=3, local_attention=4)
    examples = EXAMPLES if ours.config.segment_types > 1 else SINGLE
    save_model(ours, tokenizer, LocalFolder(tmp_path))
    inputs = {name: rows for name, rows in transformers_inputs(examples).items() if "label" not in name}
    theirs = transformers.AutoModel.from_pretrained(tmp_path)(**inputs)
    expected = theirs.last_hidden_state[inputs["attention_mask"].bool()]

    tokens = Tokens.of(examples.input_ids, examples.token_offsets, examples.segment_ids, method)
    torch.testing.assert_close(ours.encoder(tokens), expected)
    asked = np.array([25, 3, 0, 3, 12])  # In any order, one twice, and none of the last document.
    torch.testing.assert_close(ours.encoder(tokens, Rows.of(asked, examples.token_offsets, method)), expected[asked])


class SpotTheChange(Objective):
    """Changes some tokens to id 9, and tells for every token whether it was changed."""

    title = "change head"

    def __init__(self, config):
        super().__init__(config)
        self.guess = torch.nn.Linear(config.hidden_size, 2)

    @staticmethod
    def rows(documents):
        return np.arange(len(documents.input_ids))

    def corrupt(self, batch):
        ids = batch.tokens.ids.masked_fill(batch.tokens.ids % 5 == 3, 9)
        return dataclasses.replace(batch, tokens=dataclasses.replace(batch.tokens, ids=ids))

    def forward(self, states, word_table, seen):
        return self.guess(states), seen.tokens.ids

    def score(self, output, batch):
        logits, seen = output
        return Scored(*cross_entropy(logits, (seen != batch.tokens.ids).long()))

    def total_weight(self, batch):
        return len(batch.tokens.ids)


def test_a_further_objective_is_trained_logged_resumed_and_saved(dynamic, tmp_path, monkeypatch):
    monkeypatch.setitem(OBJECTIVES, "change", SpotTheChange)
    trained(dynamic, tmp_path / "a", steps=10)
    stop_at(4, dynamic, tmp_path / "b", steps=10)
    trained(dynamic, tmp_path / "b", steps=10)
    assert_same_weights(tmp_path / "a", tmp_path / "b")
    first, last = metrics_of(tmp_path / "a")
    assert 0 < last["change_loss"] < first["change_loss"]
    assert "heads.change.guess.weight" in weights_of(tmp_path / "a")


def test_stored_settings_are_read_typed_and_written_back_unchanged(dynamic, tmp_path):
    result = trained(dynamic, tmp_path, steps=None, epochs=0.1, overwrite=True)
    settings = read_state(folder_at(result.checkpoint)).settings
    assert (settings.epochs, settings.steps, settings.overwrite) == (0.1, result.steps, False)
    assert settings.model_dump(mode="json") == json.loads((tmp_path / "run.json").read_text())["spec"]
