"""What `maskmill run` asks of the pipeline besides `vocab` and `prepare`."""

import contextlib

from pydantic import TypeAdapter

from maskmill.data.manifest import ALGORITHM_VERSION, MANIFEST, TOKENIZER_FOLDER, Manifest
from maskmill.data.unfinished import PLAN
from maskmill.errors import InputError
from maskmill.events import Listener, Notice, ignore
from maskmill.specs.data import CorpusSettings, PrepareSpec
from maskmill.storage import open_file
from maskmill.tokenizer.loading import load_tokenizer
from maskmill_pipeline.advice import is_dna
from maskmill_pipeline.corpus.faults import Faults
from maskmill_pipeline.corpus.files import Input, find_inputs
from maskmill_pipeline.corpus.formats import format_of
from maskmill_pipeline.corpus.formats.base import CorpusFile
from maskmill_pipeline.corpus.reading import Purpose, Reader
from maskmill_pipeline.corpus.survey import survey
from maskmill_pipeline.driver import carry_out, for_this_folder, new_preparation
from maskmill_pipeline.execution import resuming
from maskmill_pipeline.execution.checks import require_runnable
from maskmill_pipeline.stages.preparation import INPUTS, Destination


def holds_dna(settings: CorpusSettings, out: str) -> bool:
    """Whether the corpus's first file that has any text is FASTA, or holds nothing but bases."""
    for item in survey(find_inputs(settings.inputs, [], out, ignore)[:1], settings, ignore):
        reader = Reader(settings, item.choice, Purpose())
        for span in item.whole_spans():
            with open_file(span.path) as raw:
                if format_of(CorpusFile(raw, settings, Faults(skip=True))).is_dna:
                    return True
            for pieces in reader.read(span, lambda _: None):
                if len(pieces.text):
                    return is_dna(pieces.text[: 1 << 16].tobytes().decode(errors="ignore"))
    return False


def resume_dataset(spec: PrepareSpec, listener: Listener) -> Manifest:
    """Return the dataset that a run has begun to train on, finished by the algorithm that began it.

    Other settings or other text are refused. But a finished dataset is kept, with a warning, if its files are gone, or
    if an earlier maskmill made it and may have read them otherwise.
    """
    require_runnable(spec)
    place = Destination(spec=spec)
    version = resuming.stored_algorithm_version(place)
    is_older, is_finished = version < ALGORITHM_VERSION, place.out.exists(MANIFEST)
    if is_older:
        spec = _with_stored_tokenizer(spec, str(place.out / TOKENIZER_FOLDER))
    if is_older and not is_finished and (read := _inputs_already_read(place, version, spec)):
        job, tokenizer = new_preparation(spec, read, version)
        return carry_out(job, read, tokenizer, listener)

    inputs = None
    try:
        inputs = find_inputs(spec.inputs, spec.eval_input, spec.out, listener)
        job, tokenizer = new_preparation(spec, inputs, version)
        return carry_out(job, inputs, tokenizer, listener, checks_sums=False)
    except InputError as error:
        if not is_finished or (inputs and not is_older):
            raise
        for_this_folder(new_preparation(spec, [], version)[0])
        manifest = Manifest.read(place.out)
        if [source.name for source in manifest.sources] != [*spec.inputs, *spec.eval_input]:
            raise
        cause = "Its files have changed, or are now read otherwise" if inputs else str(error).partition(". ")[0]
        message = (
            f"The run keeps its stored dataset, {place.out}. {cause}. To train on the files as they are read now, "
            "choose another --out."
        )
        listener(Notice(message, warning=True))
        return manifest


def _with_stored_tokenizer(spec: PrepareSpec, stored: str) -> PrepareSpec:
    """An earlier maskmill did not load all added tokens of the same files."""
    with contextlib.suppress(InputError):
        if load_tokenizer(stored).vocabulary.items() < load_tokenizer(spec.tokenizer).vocabulary.items():
            return spec.model_copy(update={"tokenizer": stored})
    return spec


def _inputs_already_read(place: Destination, version: int, spec: PrepareSpec) -> list[Input] | None:
    """Return the inputs of the unfinished attempt, if it had read them all and what it left can be trusted."""
    if not (place.work.exists(PLAN) and place.scratch.exists(INPUTS)):
        return None
    inputs = TypeAdapter(list[Input]).validate_json(place.scratch.read(INPUTS))
    job, _ = new_preparation(spec, inputs, version)
    is_same = [item.name for item in inputs] == [*spec.inputs, *spec.eval_input]
    return inputs if is_same and resuming.is_unchanged(job, resuming.origin_of(job, inputs)) else None
