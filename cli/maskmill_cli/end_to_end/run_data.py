"""The data of `maskmill run`: its vocabulary and its dataset, made once and kept when the run resumes."""

import json

from maskmill.data.manifest import MANIFEST, TOKENIZER_FOLDER
from maskmill.errors import InputError
from maskmill.events import Listener, Notice
from maskmill.phrases import flag_of
from maskmill.runs.run_folder import DATASET_FOLDER, VOCAB_SETTINGS, RunFolder
from maskmill.specs.data import CorpusSettings, PrepareSpec, VocabSettings, VocabSpec
from maskmill.specs.training import RunSpec
from maskmill.system.scratch import scratch_folder
from maskmill_cli.data.reports import dataset_report
from maskmill_cli.reports import Report


def has_begun(spec: RunSpec) -> bool:
    """Whether the command goes on with a run that has trained on its dataset."""
    return not spec.overwrite and bool(RunFolder(spec.out).checkpoints.steps())


def stored_tokenizer(spec: RunSpec) -> str | None:
    """Return the tokenizer of the run's dataset, if the command keeps that dataset."""
    dataset = RunFolder(spec.out).folder / DATASET_FOLDER
    is_kept = has_begun(spec) or (not spec.overwrite and dataset.exists(MANIFEST))
    return str(dataset / TOKENIZER_FOLDER) if is_kept and dataset.exists(TOKENIZER_FOLDER) else None


def prepare_data(spec: RunSpec, listener: Listener) -> Report:
    """Make the run's dataset, with a new vocabulary if the spec names no tokenizer."""
    from maskmill_pipeline import prepare, train_vocab
    from maskmill_pipeline.for_runs import resume_dataset

    folder = RunFolder(spec.out).folder
    out, tokenizer = str(folder / DATASET_FOLDER), spec.tokenizer
    with scratch_folder() as scratch:  # The dataset keeps its own copy of a new vocabulary.
        if not tokenizer:
            vocab = _vocab_spec(spec, str(scratch))
            settings = vocab.model_dump(
                mode="json", include={*VocabSettings.model_fields} - {*CorpusSettings.model_fields}
            )
            if tokenizer := stored_tokenizer(spec):
                _require_same_vocabulary(spec, settings)
            else:
                train_vocab(vocab, listener)
                tokenizer = str(scratch)
                folder.put(VOCAB_SETTINGS, json.dumps(settings, indent=1).encode())
        preparation = PrepareSpec.parse({**spec.given(PrepareSpec), "tokenizer": tokenizer, "out": out})
        manifest = (resume_dataset if has_begun(spec) else prepare)(preparation, listener)
    report = dataset_report(out, manifest)
    listener(Notice(report.text))
    return report


def _vocab_spec(spec: RunSpec, out: str) -> VocabSpec:
    try:
        return VocabSpec.parse({**spec.given(VocabSpec), "size": spec.vocab_size, "out": out})
    except InputError as error:
        raise InputError(str(error).replace("--size", "--vocab-size")) from None


def _require_same_vocabulary(spec: RunSpec, settings: dict[str, object]) -> None:
    folder = RunFolder(spec.out).folder
    stored = json.loads(folder.read(VOCAB_SETTINGS)) if folder.exists(VOCAB_SETTINGS) else {}
    for name, value in stored.items():
        if settings.get(name) != value and (value or settings.get(name)):
            flag = "--vocab-size" if name == "size" else flag_of(name)
            raise InputError(
                f"{folder} holds a run whose vocabulary was made with {flag} {value}. Give the same, or choose "
                "another --out."
            )
