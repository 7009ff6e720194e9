"""The table of commands."""

from collections.abc import Callable
from typing import Any, NamedTuple

from maskmill import specs
from maskmill.events import Listener
from maskmill.specs.data import VocabSpec
from maskmill.specs.training import EvalSpec, RunSpec, TrainSpec
from maskmill_cli import data_commands, model_commands
from maskmill_cli.demo import DemoSpec, demo
from maskmill_cli.reports import Report
from maskmill_cli.run import run


class Command(NamedTuple):
    function: Callable[[Any, Listener], Report]
    spec: type[specs.Spec]
    summary: str


COMMANDS = {
    "demo": Command(demo, DemoSpec, "Run the whole path on a built-in corpus, offline."),
    "run": Command(run, RunSpec, "Go from your text to a trained model: vocab, prepare, train."),
    "vocab": Command(data_commands.vocab, VocabSpec, "Train a WordPiece or byte-level BPE vocabulary."),
    "prepare": Command(data_commands.prepare, data_commands.PrepareCommand, "Build masked-LM examples into shards."),
    "inspect": Command(
        data_commands.inspect, data_commands.InspectSpec, "Show a dataset's settings, counts and examples."
    ),
    "verify": Command(data_commands.verify, specs.DatasetSetting, "Check every shard and example of a dataset."),
    "train": Command(model_commands.train, TrainSpec, "Pretrain a model on a dataset."),
    "eval": Command(model_commands.evaluate, EvalSpec, "Score a model on a dataset."),
}
