"""What `maskmill run` asks of the pipeline besides `vocab` and `prepare`."""

import contextlib

from maskmill.data.manifest import ALGORITHM_VERSION, MANIFEST, TOKENIZER_FOLDER, Manifest
from maskmill.data.unfinished import PLAN
from maskmill.errors import InputError
from maskmill.events import Listener, Notice, ignore
from maskmill.phrases import Phrase
from maskmill.specs.cleaning import CleanSpec
from maskmill.specs.data import CorpusSettings, PrepareSpec
from maskmill.specs.recipes import Alphabet
from maskmill.storage import folder_at
from maskmill.tokenizer.loading import load_tokenizer
from maskmill_pipeline.cleaner import clean_apart_from
from maskmill_pipeline.cleaning.command.existing import protected_record
from maskmill_pipeline.cleaning.command.result import CleanResult
from maskmill_pipeline.corpus.files import INPUT_LIST, Input, find_inputs
from maskmill_pipeline.driver import Driver
from maskmill_pipeline.execution import resuming
from maskmill_pipeline.execution.checks import require_runnable
from maskmill_pipeline.preflight.sequences import alphabet_of
from maskmill_pipeline.stages.folders import INPUTS, Folders


def corpus_alphabet(settings: CorpusSettings, out: str) -> Alphabet:
    """Return whether the corpus is text, DNA or proteins. `out` is a path that is not part of it."""
    return alphabet_of(find_inputs(settings.inputs, [], out, ignore, settings), settings)


def clean_or_keep(spec: CleanSpec, held_out: list[str], has_dataset: bool, listener: Listener) -> CleanResult:
    """Clean a run's text. A run that has its dataset keeps the clean text, with a warning, if the files are gone."""
    try:
        find_inputs([*spec.inputs, *spec.decontaminate, *held_out], [], spec.out, ignore, spec)
    except InputError as error:
        if has_dataset and (record := protected_record(folder_at(spec.out), spec.deciding_settings)):
            listener(Notice(Phrase("The run keeps its clean text, {}. {}", spec.out, error.cause), warning=True))
            return CleanResult.of(record, spec.out)
    return clean_apart_from(spec, held_out, listener)


def resume_dataset(spec: PrepareSpec, listener: Listener) -> Manifest:
    """Return the dataset that a run has begun to train on, finished by the algorithm that began it.

    Other settings or other text are refused. But a finished dataset is kept, with a warning, if its files are gone, or
    if an earlier maskmill made it and may have read them otherwise.
    """
    require_runnable(spec, [*spec.inputs, *spec.eval_input, spec.out])
    folders = Folders(spec.out, spec.is_distributed)
    version = resuming.stored_algorithm_version(folders)
    is_older, is_finished = version < ALGORITHM_VERSION, folders.out.exists(MANIFEST)
    if is_older:
        spec = _with_stored_tokenizer(spec, str(folders.out / TOKENIZER_FOLDER))
    if is_older and not is_finished and (read := _inputs_already_read(folders, version, spec)):
        return Driver(spec, read, listener, version).prepare()

    inputs = None
    try:
        inputs = find_inputs(spec.inputs, spec.eval_input, spec.out, listener, spec)
        return Driver(spec, inputs, listener, version).prepare(checks_sums=False)
    except InputError as error:
        if not is_finished or (inputs and not is_older):
            raise
        Driver(spec, [], listener, version).check_folder()
        manifest = Manifest.read(folders.out)
        if [source.name for source in manifest.sources] != [*spec.inputs, *spec.eval_input]:
            raise
        cause = "Its files have changed, or are now read otherwise." if inputs else error.cause
        fix = Phrase("To train on the files as they are read now, choose another {out}.")
        message = Phrase("The run keeps its stored dataset, {}. {} {}", folders.out, cause, fix)
        listener(Notice(message, warning=True))
        return manifest


def _with_stored_tokenizer(spec: PrepareSpec, stored: str) -> PrepareSpec:
    """Use the dataset's own tokenizer if it lacks added tokens of the spec's, which an earlier release left out."""
    with contextlib.suppress(InputError):
        if load_tokenizer(stored).vocabulary.items() < load_tokenizer(spec.tokenizer).vocabulary.items():
            return spec.model_copy(update={"tokenizer": stored})
    return spec


def _inputs_already_read(folders: Folders, version: int, spec: PrepareSpec) -> list[Input] | None:
    """Return the inputs of the unfinished attempt, if it had read them all and what it left can be trusted."""
    if not (folders.work.exists(PLAN) and folders.scratch.exists(INPUTS)):
        return None
    inputs = INPUT_LIST.validate_json(folders.scratch.read(INPUTS))
    origin = resuming.origin_of(Driver(spec, inputs, ignore, version).preparation, inputs)
    is_same = [item.name for item in inputs] == [*spec.inputs, *spec.eval_input]
    return inputs if is_same and resuming.is_unchanged(folders, origin) else None
