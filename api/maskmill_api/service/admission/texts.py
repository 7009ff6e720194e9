"""Looking at the start of a corpus or of a labelled file: to refuse a job, or to show how it will be read."""

import contextlib
from collections.abc import Callable, Container, Sequence
from functools import partial
from typing import Any

from maskmill.events import ignore
from maskmill.specs import Spec
from maskmill.specs.data import CorpusSettings, ReadingSettings
from maskmill.specs.judging import ProbeSettings
from maskmill.specs.training import TrainingSettings
from maskmill_api.errors import RefusalError, in_keys
from maskmill_api.schemas import Column, Fault, InputPreview, Preview
from maskmill_api.service.context import Context
from maskmill_api.service.examiner import UnknownError
from maskmill_api.service.references import Reference, References

_READ_AS_THE_CORPUS = ("inputs", "eval_input", "text")
_NO_FIELDS = (None, "file", "record")  # The values of `split_by` that name none.
# The settings that an error may be about. It names others only as ways out.
_OF_READING = {*ReadingSettings.model_fields, "split_by", "keep_fields"} - {"on_error"}


def admit_texts(spec: Spec, references: References, service: Context) -> None:
    """Refuse the files that are here, and that the job would refuse at its start.

    Call it after `admit`. It may wait for the examiner, so hold no connection to the database meanwhile.
    """

    def look(field: str, others: Container[str], function: Callable[[], None]) -> None:
        with contextlib.suppress(UnknownError), references.blaming(field, others):
            service.examiner.call(function)

    for field in _READ_AS_THE_CORPUS if isinstance(spec, ReadingSettings) else ():
        if here := [each for each in references.each_of(field) if each.is_here]:
            needed = _needed_fields(spec) if len(here) == len(references.each_of(field)) else {}
            look(field, _OF_READING, partial(service.corpus_functions.check, _reading(spec, here), needed))
    tasks = [each for each in references.all if each.field in ("task", "test", "probe")]
    if tasks and all(each.is_here for each in tasks):
        located = spec.model_copy(update={each.field: each.location for each in tasks})
        others = {*ProbeSettings.model_fields} - {"on_error"} if isinstance(spec, ProbeSettings) else ()
        look(tasks[0].field, others, partial(_check_task, located))


def _needed_fields(spec: Spec) -> dict[str, list[str]]:
    split_by = getattr(spec, "split_by", None)
    return {
        "split_by": [] if split_by in _NO_FIELDS else [str(split_by)],
        "keep_fields": getattr(spec, "keep_fields", []),
    }


def _reading(spec: Spec, inputs: Sequence[Reference]) -> CorpusSettings:
    reading: dict[str, Any] = spec.model_dump(include=set(ReadingSettings.model_fields))
    return CorpusSettings(**reading, inputs=[each.location for each in inputs])


def _check_task(spec: Spec) -> None:
    from maskmill.tasks.reading import read_task, task_of_run

    if isinstance(spec, ProbeSettings):
        read_task(spec.task, spec.test, spec, spec.seed, ignore, spec.finetune)
    elif isinstance(spec, TrainingSettings):
        task_of_run(spec, ignore)


def preview(spec: CorpusSettings, references: References, service: Context) -> Preview:
    references.files()  # Nothing is opened until it is known to lie inside the roots.
    shown = {each.text: InputPreview(ref=each.text) for each in references.all}
    here = list({each.text: each for each in references.all if each.is_here}.values())
    notes: list[str] = []
    fault = None
    try:
        with references.blaming("inputs", _OF_READING):
            look = partial(service.corpus_functions.preview, _reading(spec, here)) if here else None
            seen, notes, error = service.examiner.call(look) if look else ([], [], None)
            for reference, own in zip(here, seen, strict=True):
                sizes = [path.stat().st_size for path in references.files_of(reference).values()]
                columns = [Column(name=name, values=values) for name, values in own.columns.items()]
                shown[reference.text] = InputPreview(
                    **{**vars(own), "columns": columns}, ref=reference.text, files=len(sizes), bytes=sum(sizes)
                )
            if error:
                raise error
    except UnknownError:
        notes = ["The service cannot look into these files. A job says how it reads them when it starts."]
    except RefusalError as refusal:
        fault = Fault(field=str(refusal.field), message=in_keys(refusal.message))
    notes = [in_keys(references.for_users(note)) for note in notes]
    return Preview(inputs=list(shown.values()), notes=notes, fault=fault)
