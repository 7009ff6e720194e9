"""`clean`: refuse what can be refused at once, run the pipeline or try it on a sample, and clean up after it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from maskmill.corpus.formats.fields import field_named, listing
from maskmill.errors import InputError
from maskmill.events import Listener, Notice, ignore
from maskmill.phrases import Phrase
from maskmill.specs.cleaning import DROPPED_FOLDER, RECORD, CleanSpec, DocumentSettings
from maskmill.specs.data import CorpusSettings
from maskmill.specs.runners import RunnerSettings
from maskmill.storage import absolute
from maskmill.system.scratch import scratch_folder
from maskmill_pipeline.cleaning import language
from maskmill_pipeline.cleaning.command.existing import first_damage, protected_record, require_apart
from maskmill_pipeline.cleaning.command.overlap_sets import find_test_sets, store_index
from maskmill_pipeline.cleaning.command.result import CleanResult, examples_in, warnings_of
from maskmill_pipeline.cleaning.stages.cleaning import ALGORITHM_VERSION, SCRATCH_LAYOUT, TEST_SETS, Cleaning
from maskmill_pipeline.cleaning.stages.read import read_censuses
from maskmill_pipeline.cleaning.stages.record import Record
from maskmill_pipeline.cleaning.stages.steps import onlooker, steps_for
from maskmill_pipeline.corpus.files import UNIT_LIST, WorkUnit, divide, find_inputs, total_bytes
from maskmill_pipeline.corpus.reading import Purpose, Reader
from maskmill_pipeline.corpus.survey import survey
from maskmill_pipeline.execution import resuming
from maskmill_pipeline.execution.checks import claiming, require_no_other_writer
from maskmill_pipeline.execution.machine import usable_workers
from maskmill_pipeline.execution.supervisor import Run
from maskmill_pipeline.execution.workload import Workload
from maskmill_pipeline.stages.folders import FAILURE, UNITS, Folders
from maskmill_pipeline.stages.reporting import AlreadyPreparedError

# The units decide where the output's files end, so their size must not depend on the workers.
_SMALLEST_UNIT, _LARGEST_UNIT, _USUAL_UNITS = 2 << 20, 32 << 20, 64
_SAMPLE_BYTES = 32 << 20
_URL = "url"


class CleanDriver:
    """The part of a cleaning that runs in the command's own process."""

    def __init__(self, spec: CleanSpec, listener: Listener, held_out: Sequence[str]) -> None:
        if spec.language:
            language.require_known(spec.language)
        self._spec, self._listener = spec, listener
        self._inputs = find_inputs(spec.inputs, held_out, spec.out, listener, spec)[: len(spec.inputs)]
        self._test_sets = find_test_sets(spec, listener)
        require_apart(spec.out, [*self._inputs, *self._test_sets])
        self._folders = Folders(absolute(spec.out) if spec.is_distributed else spec.out, spec.is_distributed)
        self._unit_size = min(max(total_bytes(self._inputs) // _USUAL_UNITS, _SMALLEST_UNIT), _LARGEST_UNIT)

    def clean(self, run: Run) -> CleanResult:
        folders, out = self._folders, self._folders.out
        with claiming(folders, self._spec, self._listener) as (for_workers, self._listener):
            existing = None if self._spec.overwrite else protected_record(out, self._spec.deciding_settings)
            if existing and (damage := first_damage(out, existing)):
                self._listener(Notice(f"In {out}, {damage}. Cleaning the text again.", warning=True))
                existing = None
            origin = self._origin()
            require_no_other_writer(folders, self._spec, resuming.is_unchanged(folders, origin))
            if existing and resuming.is_finished(folders, origin, existing.fingerprint):
                self._listener(_left_alone(folders))
            else:
                units = self._divided(self._unit_size)
                with resuming.cleaning_up_after_failure(folders, RECORD):
                    resuming.begin(folders, origin, self._listener)
                    self._run(run, self._stored(for_workers, units, self._unit_size), existing)
            record = Record.read(out)
            resuming.remember(folders, origin, record.fingerprint)
            for folder in (out, out / DROPPED_FOLDER):
                folder.remove_partials()
            resuming.remove_work(folders)
        return self._with_warnings(CleanResult.of(record, self._spec.out))

    def try_sample(self) -> CleanResult:
        """Clean units from all over the corpus into a temporary folder, with the same steps."""
        if not self._spec.overwrite:
            protected_record(self._folders.out, self._spec.deciding_settings)
        units = self._divided(_SMALLEST_UNIT)
        sample = units[:: -(-len(units) // (_SAMPLE_BYTES // _SMALLEST_UNIT))]
        with scratch_folder() as scratch:
            cleaning = self._stored(Folders(str(scratch), is_distributed=False), sample, _SMALLEST_UNIT)
            cleaning = replace(
                cleaning,
                documents=cleaning.documents.model_copy(update={"keep_dropped": True}),
                sample_bytes=max(_SAMPLE_BYTES // len(sample), 2 * _SMALLEST_UNIT),
            )
            self._workload(cleaning).run_here(ignore)
            record = Record.read(cleaning.folders.out)
            is_sample = len(sample) < len(units) or any(unit.is_cut_short for unit in read_censuses(cleaning))
            examples = examples_in(cleaning.folders.out, record)
        return self._with_warnings(CleanResult.of(record, None, is_sample=is_sample, examples=examples))

    def _with_warnings(self, result: CleanResult) -> CleanResult:
        for warning in warnings_of(result):
            self._listener(Notice(warning, warning=True))
        return result

    def _origin(self) -> resuming.Origin:
        return resuming.Origin(
            algorithm=ALGORITHM_VERSION,
            layout=SCRATCH_LAYOUT,
            boot=resuming.boot_of(self._folders),
            settings=self._spec.deciding_settings,
            tokenizer="",
            files=resuming.files_of([*self._inputs, *self._test_sets]),
            split_size=self._unit_size,
        )

    def _divided(self, unit_size: int) -> list[WorkUnit]:
        """Choose how each input is read, and return the units of work."""
        self._inputs = survey(self._inputs, self._spec, self._listener)
        return divide(
            self._inputs, lambda item, path: Reader(self._spec, item.choice, Purpose()).division(path), unit_size
        )

    def _kept_fields(self) -> tuple[str, ...]:
        """Return the fields to keep, as the inputs spell them. A page's URL is part of where it came from."""
        known = list(dict.fromkeys(name for item in self._inputs for name in item.choice.fields))
        for name in self._spec.keep_fields:
            if not field_named(known, name):
                fix = f"Choose among {listing(known)}." if known else "Leave it out, as the inputs have no fields."
                raise InputError(Phrase("{keep_fields}: no input's first records have {}.", repr(name)), fix)
        return tuple(
            dict.fromkeys(filter(None, (field_named(known, name) for name in (_URL, *self._spec.keep_fields))))
        )

    def _stored(self, folders: Folders, units: list[WorkUnit], unit_size: int) -> Cleaning:
        """Store what the workers need, and return what they are told."""
        spec = self._spec
        cleaning = Cleaning(
            folders=folders,
            corpus=spec.part(CorpusSettings),
            documents=spec.part(DocumentSettings),
            recorded=self._spec.deciding_settings,
            kept_fields=self._kept_fields(),
            working_folder=str(Path.cwd()),
            workers=spec.workers or usable_workers(max(item.choice.unpacking_bytes for item in self._inputs)),
            unit_size=unit_size,
            units=len(units),
            input_bytes=total_bytes(self._inputs),
        )
        if self._test_sets and not folders.scratch.exists(TEST_SETS):
            store_index(self._test_sets, spec.overlap_words, folders.scratch, self._listener)
        folders.scratch.put(UNITS, UNIT_LIST.dump_json(units))
        return cleaning

    def _workload(self, cleaning: Cleaning) -> Workload:
        return Workload(
            settings=cleaning,
            steps=steps_for(cleaning.documents),
            units=cleaning.units,
            unit_size=cleaning.unit_size,
            input_bytes=cleaning.input_bytes,
            folders=cleaning.folders,
            last_file=RECORD,
            runner=self._spec.part(RunnerSettings),
            workers=cleaning.workers,
            inputs=self._spec.inputs,
            onlooker=onlooker,
        )

    def _run(self, run: Run, cleaning: Cleaning, existing: Record | None) -> None:
        cleaning = replace(cleaning, existing_fingerprint=existing.fingerprint if existing else None)
        if not self._spec.runner_kind.on_google:  # There it may be the failure of a job that is yet to be attached to.
            self._folders.scratch.remove(FAILURE)
        try:
            run(self._workload(cleaning), self._listener)
        except AlreadyPreparedError:
            self._listener(_left_alone(self._folders))


def _left_alone(folders: Folders) -> Notice:
    return Notice(f"{folders.out} already holds this clean text, and was left as it is.")
