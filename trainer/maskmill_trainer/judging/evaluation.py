"""`evaluate`: the scores of a checkpoint on a dataset."""

from maskmill.data.dataset import Dataset
from maskmill.data.fit import DataShape, split_to_score
from maskmill.errors import InputError
from maskmill.events import Listener, Notice, ignore
from maskmill.model_files.checkpoint import Checkpoint
from maskmill.phrases import Phrase
from maskmill.runs.scores import Scores
from maskmill.specs.training import EvalSpec
from maskmill_trainer.checkpoint.weights import load_weights
from maskmill_trainer.distributed.hardware import Hardware, explain_failures
from maskmill_trainer.distributed.world import joined
from maskmill_trainer.judging.scorer import Scorer
from maskmill_trainer.objectives import make_model
from maskmill_trainer.objectives.model import Model


def evaluate(spec: EvalSpec, listener: Listener = ignore) -> Scores:
    """Score a checkpoint of any format on a split of a dataset, each example exactly once.

    Under torchrun the processes share the examples, and each gets the whole result.
    """
    memory_fix = Phrase("Lower {batch_size} (it is {}).", spec.batch_size)
    hardware = Hardware.choose(spec.device, spec.precision)
    with joined(hardware.device) as world, explain_failures(memory_fix):
        listener = listener if world.is_first else ignore
        with world.together():
            dataset = Dataset(spec.dataset)
            split = split_to_score(spec, dataset.manifest)
            model = _load(spec, dataset, split, listener).to(hardware.device)
        scorer = Scorer(model, hardware, world, spec.batch_size)
        scores = scorer.score(dataset, split, spec.max_examples, listener)
    if not scores.is_finite:
        fix = (
            Phrase("Use {precision}.", precision="fp32")
            if hardware.precision == "fp16"
            else "Use an earlier checkpoint."
        )
        raise InputError(f"The loss of {spec.checkpoint} is not finite in {hardware.precision}.", fix)
    return scores


def _load(spec: EvalSpec, dataset: Dataset, split: str, listener: Listener) -> Model:
    """Load the checkpoint with the heads that it has weights for."""
    has_pairs = dataset.split(split).has_pairs  # First, as it refuses a split that is not there.
    checkpoint = Checkpoint(spec.checkpoint, spec.model)
    checkpoint.verify(listener)
    config = checkpoint.fitted(DataShape.of(dataset.manifest, dataset.known_tokenizer, split), listener)
    model = make_model(config, has_pairs)
    mismatch = load_weights(model, checkpoint.weights)
    main_head = next(iter(model.objectives))
    if main_head in mismatch.heads:
        fix = "Train from it instead."
        if checkpoint.weights.suffix == ".index":
            fix = "MLPerf's TF2 checkpoint is the encoder alone: score its TF1 one, model.ckpt-28252."
        raise InputError(f"{spec.checkpoint} has no {model.objectives[main_head].title}, so it cannot be scored.", fix)
    for line in mismatch.lines(model, checkpoint, "that is not scored"):
        listener(Notice(line))
    for head in mismatch.heads:
        del model.heads[head]
    return model
