"""`run --clean`: cleaning the corpus into the run's folder, from where the vocabulary and the dataset then read it."""

from typing import Any

from maskmill.data.manifest import MANIFEST
from maskmill.errors import InputError
from maskmill.events import Listener, Notice
from maskmill.phrases import Phrase
from maskmill.runs.run_folder import CLEAN_FOLDER, CLEAN_HELD_OUT_FOLDER, DATASET_FOLDER, RunFolder
from maskmill.specs.cleaning import SOURCE_FILE, CleanSpec, DocumentSettings
from maskmill.specs.data import ReadingSettings
from maskmill.specs.whole_run import RunSpec


def with_clean_inputs(spec: RunSpec, has_begun: bool, listener: Listener) -> RunSpec:
    """Clean the corpus, or find that done, and return the spec that reads the result."""
    from maskmill_pipeline.for_runs import clean_or_keep

    if not spec.traits.is_text:
        raise InputError(
            Phrase("{clean} is for text, and not for sequences.", clean=True), Phrase("{dedup} drops copies.")
        )
    folder, settings = RunFolder(spec.out).folder, spec.given(CleanSpec)
    has_dataset = has_begun and (folder / DATASET_FOLDER).exists(MANIFEST)

    def clean_into(name: str, values: dict[str, Any], held_out: list[str]) -> list[str]:
        cleaning = CleanSpec.parse({**values, "out": str(folder / name)})
        listener(Notice(str(result := clean_or_keep(cleaning, held_out, has_dataset, listener))))
        if not result.documents_out:
            raise InputError("Cleaning has left no document to train on.", "Use fewer of its steps.")
        return [cleaning.out]

    kept = [spec.split_by] if spec.split_by not in (None, "file") else []
    changes: dict[str, Any] = {"inputs": clean_into(CLEAN_FOLDER, {**settings, "keep_fields": kept}, spec.eval_input)}
    if spec.split_by == "file":
        changes["split_by"] = SOURCE_FILE
    if spec.eval_input:  # It is read as the corpus is, and loses no document.
        reading = {name: value for name, value in settings.items() if name not in DocumentSettings.model_fields}
        own = {"inputs": spec.eval_input, "duplicates": "keep", "mask_pii": spec.mask_pii}
        changes["eval_input"] = clean_into(CLEAN_HELD_OUT_FOLDER, {**reading, **own}, [])
    as_parquet = {name: field.get_default() for name, field in ReadingSettings.model_fields.items()}
    return spec.model_copy(update={**as_parquet, **changes})
