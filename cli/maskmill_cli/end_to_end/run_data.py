"""The data of `maskmill run`: its vocabulary and its dataset, made once and kept when the run resumes."""

import json

from maskmill.data.manifest import MANIFEST, TOKENIZER_FOLDER, Manifest
from maskmill.errors import InputError
from maskmill.events import Listener, Notice
from maskmill.phrases import Phrase, Setting
from maskmill.runs.run_folder import DATASET_FOLDER, VOCAB_SETTINGS, RunFolder
from maskmill.specs.data import CorpusSettings, PrepareSpec, VocabSettings, VocabSpec
from maskmill.specs.whole_run import RunSpec
from maskmill.system.scratch import scratch_folder
from maskmill_cli.data.reports import dataset_report
from maskmill_cli.end_to_end.run_cleaning import with_clean_inputs

_RUN_NAMES = {"size": "vocab_size"}  # What `run` calls the settings of `vocab`.
_VOCAB_BYTES_A_BUDGETED_SECOND = 30_000  # A sample of this size takes about a thirtieth of the budget.


def has_begun(spec: RunSpec) -> bool:
    """Return whether the command goes on with a run that has trained on its dataset."""
    return not spec.overwrite and bool(RunFolder(spec.out).checkpoints.steps())


def stored_tokenizer(spec: RunSpec) -> str | None:
    """Return the tokenizer of the run's dataset, if the command keeps that dataset."""
    dataset = RunFolder(spec.out).folder / DATASET_FOLDER
    is_kept = has_begun(spec) or (not spec.overwrite and dataset.exists(MANIFEST))
    return str(dataset / TOKENIZER_FOLDER) if is_kept and dataset.exists(TOKENIZER_FOLDER) else None


def prepare_data(spec: RunSpec, listener: Listener) -> Manifest:
    """Make the run's dataset, with a new vocabulary if the spec names no tokenizer."""
    from maskmill_pipeline import prepare, train_vocab
    from maskmill_pipeline.for_runs import resume_dataset

    if spec.clean:
        spec = with_clean_inputs(spec, has_begun(spec), listener)
    folder = RunFolder(spec.out).folder
    out, tokenizer = str(folder / DATASET_FOLDER), spec.tokenizer
    with scratch_folder() as scratch:  # The dataset keeps its own copy of a new vocabulary.
        if not tokenizer:
            vocab = _vocab_spec(spec, str(scratch))
            settings = vocab.model_dump(
                mode="json", include={*VocabSettings.model_fields} - {*CorpusSettings.model_fields, "extend"}
            )
            if tokenizer := stored_tokenizer(spec):
                _require_same_vocabulary(spec, settings)
            else:
                train_vocab(vocab, listener)
                tokenizer = str(scratch)
                folder.put(VOCAB_SETTINGS, json.dumps(settings, indent=1).encode())
        preparation = PrepareSpec.parse({**spec.given(PrepareSpec), "tokenizer": tokenizer, "out": out})
        manifest = (resume_dataset if has_begun(spec) else prepare)(preparation, listener)
    listener(Notice(dataset_report(out, manifest).text))
    return manifest


def _vocab_spec(spec: RunSpec, out: str) -> VocabSpec:
    try:
        extension = {"extend": _tokenizer_to_extend(spec), "size": spec.extend_vocab} if spec.extend_vocab else {}
        settings = {**spec.given(VocabSpec), "size": spec.vocab_size, "out": out, **extension}
        if spec.budget:
            usual = VocabSpec.model_fields["sample_size"].default
            settings["sample_size"] = min(usual, max(1 << 20, round(spec.budget * _VOCAB_BYTES_A_BUDGETED_SECOND)))
        return VocabSpec.parse(settings)
    except InputError as error:
        raise InputError(error.cause.renamed(**_RUN_NAMES), error.fix.renamed(**_RUN_NAMES)) from None


def _tokenizer_to_extend(spec: RunSpec) -> str:
    from maskmill.model_files.checkpoint import Checkpoint

    return Checkpoint(str(spec.init_checkpoint), spec.model).name


def _require_same_vocabulary(spec: RunSpec, settings: dict[str, object]) -> None:
    folder = RunFolder(spec.out).folder
    stored = json.loads(folder.read(VOCAB_SETTINGS)) if folder.exists(VOCAB_SETTINGS) else {}
    for name, value in stored.items():
        if settings.get(name) != value and (value or settings.get(name)):
            names = {"size": "extend_vocab"} if spec.extend_vocab else _RUN_NAMES
            setting = Setting(names.get(name, name), bool(value) if value is None else value)
            raise InputError(
                Phrase("{} holds a run whose vocabulary was made with {}.", folder, setting),
                Phrase("Give the same, or choose another {out}."),
            )
