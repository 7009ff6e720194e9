"""`prepare`: refuse what can be refused at once, check a sample, run the pipeline, and clean up after it."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from maskmill.data.fit import fitting_tokenizer, with_recipe_for
from maskmill.data.inspection.warnings import dataset_warnings
from maskmill.data.manifest import ALGORITHM_VERSION, MANIFEST, TOKENIZER_FOLDER, Manifest
from maskmill.data.unfinished import HEARTBEAT, PLAN
from maskmill.errors import MaskmillError
from maskmill.events import Listener, Notice, ignore
from maskmill.specs.data import PrepareSpec
from maskmill.storage.heartbeat import Heartbeat
from maskmill.system.units import byte_size, duration
from maskmill.tokenizer.loading import load_tokenizer
from maskmill_pipeline.corpus.files import INPUT_LIST, UNIT_LIST, Input, WorkUnit, divide, find_inputs, total_bytes
from maskmill_pipeline.corpus.survey import survey
from maskmill_pipeline.execution import resuming
from maskmill_pipeline.execution.checks import claiming, require_no_other_writer, require_runnable
from maskmill_pipeline.execution.existing import first_damage, protected_fingerprint
from maskmill_pipeline.execution.machine import WORKER_BYTES, usable_workers
from maskmill_pipeline.execution.preparing import workload_of
from maskmill_pipeline.execution.supervisor import Run, runner_process
from maskmill_pipeline.execution.workload import Workload
from maskmill_pipeline.preflight.compiling import compiling_on_two_cores
from maskmill_pipeline.preflight.forecast import Forecast, check_sample, require_room
from maskmill_pipeline.preflight.sequences import check_clusters
from maskmill_pipeline.stages.commit import remove_partials
from maskmill_pipeline.stages.fitness import empty_corpus
from maskmill_pipeline.stages.folders import FAILURE, INPUTS, UNITS, Folders
from maskmill_pipeline.stages.preparation import resolve
from maskmill_pipeline.stages.reporting import AlreadyPreparedError

_SMALLEST_UNIT, _LARGEST_UNIT = 4 << 20, 48 << 20
_UNITS_PER_WORKER = 32
# So little is done in the command's own process sooner than Beam starts.
SMALL_INPUT, _SMALL_DATASET = 4 << 20, 24 << 20
_USUAL_WINDOW = 128 << 20  # The most that zstd uses without --long.


def prepare(spec: PrepareSpec, listener: Listener = ignore) -> Manifest:
    """Build the dataset `spec.out`. One that is there is left as it is, and a half-made or damaged one is finished."""
    require_runnable(spec, [*spec.inputs, *spec.eval_input, spec.out])
    return Driver(spec, find_inputs(spec.inputs, spec.eval_input, spec.out, listener, spec), listener).prepare()


def forecast(spec: PrepareSpec, listener: Listener = ignore) -> Forecast:
    """Do the checks that `prepare` starts with, and write nothing."""
    require_runnable(spec, [*spec.inputs, *spec.eval_input, spec.out])
    return Driver(spec, find_inputs(spec.inputs, spec.eval_input, spec.out, listener, spec), listener).forecast()


class Driver:
    """The part of a preparation that runs in the command's own process."""

    def __init__(
        self, spec: PrepareSpec, inputs: list[Input], listener: Listener, algorithm_version: int = ALGORITHM_VERSION
    ) -> None:
        tokenizer = load_tokenizer(spec.tokenizer, spec.lowercase, spec.strip_accents, for_preparing=True)
        self._spec, self._inputs, self._listener = with_recipe_for(spec, tokenizer), inputs, listener
        self._tokenizer = fitting_tokenizer(self._spec, tokenizer)
        workers, size = spec.workers or usable_workers(), total_bytes(inputs)
        unit_size = spec.split_size or min(max(size // (workers * _UNITS_PER_WORKER), _SMALLEST_UNIT), _LARGEST_UNIT)
        self.preparation = resolve(self._spec, self._tokenizer, algorithm_version, workers, unit_size, size)
        self._folders = self.preparation.folders

    def forecast(self) -> Forecast:
        self.check_folder()
        with compiling_on_two_cores(self.preparation.plan, self._tokenizer, self._listener):
            self._survey()
            return self._preflight(dry_run=True)

    def prepare(self, checks_sums: bool = True) -> Manifest:
        """Build the dataset. Without `checks_sums`, a finished one is whole if its shards have the right sizes."""
        folders = self._folders
        with (
            compiling_on_two_cores(self.preparation.plan, self._tokenizer, self._listener) as listener,
            claiming(folders, self._spec, listener) as (for_workers, self._listener),
        ):
            self.preparation = replace(self.preparation, folders=for_workers)
            existing = self.check_folder()
            if existing and (damage := first_damage(folders.out, self._listener, checks_sums)):
                self._listener(Notice(f"In {folders.out}, {damage}. Building the dataset again.", warning=True))
                self.preparation = replace(self.preparation, repairs=True)
            origin = resuming.origin_of(self.preparation, self._inputs)
            is_unchanged = resuming.is_unchanged(folders, origin)
            require_no_other_writer(folders, self.preparation.runner, is_unchanged)
            if existing and not self.preparation.repairs and resuming.is_finished(folders, origin, existing):
                self._listener(_left_alone(folders))
            else:
                # An earlier algorithm's reading cannot be repeated, so what it has read is used as it is.
                is_read = origin.algorithm < ALGORITHM_VERSION and is_unchanged and folders.work.exists(PLAN)
                if not is_read:
                    self._survey()
                with resuming.cleaning_up_after_failure(folders, MANIFEST), _showing_life(folders):
                    self._run(resuming.begin(folders, origin, self._listener), is_read)
            manifest = Manifest.read(folders.out)
            resuming.remember(folders, origin, manifest.fingerprint)
            remove_partials(folders.out)
            resuming.remove_work(folders)
        for warning in dataset_warnings(str(folders.out), manifest, self._tokenizer):
            self._listener(Notice(warning, warning=True))
        return manifest

    def check_folder(self) -> str | None:
        """Refuse a folder that holds something else. Return the fingerprint of a dataset with these settings."""
        if not self._spec.overwrite:
            existing = protected_fingerprint(self._folders.out, self.preparation.examples, self._tokenizer.info)
            self.preparation = replace(self.preparation, existing_fingerprint=existing)
        return self.preparation.existing_fingerprint

    def _survey(self) -> None:
        """Choose how each input is read, and use no more workers than unpacking it leaves memory for."""
        self._inputs = survey(self._inputs, self.preparation.scan.corpus, self._listener)
        if clusters := self.preparation.scan.purpose.dna.clusters:
            check_clusters(clusters, self._inputs, self.preparation.scan.corpus, self._listener)
        for split in dict.fromkeys(item.split for item in self._inputs):
            self._require_text([item for item in self._inputs if item.split == split])
        neediest = max(self._inputs, key=lambda item: item.choice.unpacking_bytes)
        if (window := neediest.choice.unpacking_bytes) > _USUAL_WINDOW:
            self.preparation = replace(self.preparation, workers=self._spec.workers or usable_workers(window))
            message = (
                f"{neediest.name} was packed with a long window, so each of the {self.preparation.workers} worker(s) "
                f"may need {byte_size(window)} beyond its usual {byte_size(WORKER_BYTES)}."
            )
            self._listener(Notice(message))

    def _require_text(self, inputs: Sequence[Input]) -> None:
        """Refuse inputs that hold no text. Reading stops at the first text, so this is quick."""
        for item in inputs:
            reader = self.preparation.scan.reader(item.choice)
            if any(len(pieces.text) for span in item.whole_spans() for pieces in reader.read(span, lambda _: None)):
                return
            reader.faults.losses.require_few(item.name, self._spec.max_skipped)
        raise empty_corpus([item.name for item in inputs], self._spec.traits.is_dna)

    def _preflight(self, dry_run: bool) -> Forecast:
        expected = check_sample(self._spec, self.preparation, self._inputs, self._tokenizer, dry_run)
        for warning in expected.warnings:
            self._listener(Notice(warning, warning=True))
        if self._spec.check_disk:
            require_room(self.preparation, expected)
        return expected

    def _divided(self, unit_size: int) -> list[WorkUnit]:
        reader, unpackers = self.preparation.scan.reader, 1 if self._spec.is_distributed else self.preparation.workers
        return divide(self._inputs, lambda item, path: reader(item.choice).division(path), unit_size, unpackers)

    def _run(self, unit_size: int, is_read: bool) -> None:
        """Store what the workers need, and run the pipeline. With `is_read`, that is stored and checked already."""
        scratch = self._folders.scratch
        if is_read:
            units = UNIT_LIST.validate_json(scratch.read(UNITS))
        else:
            units = self._divided(unit_size)
            resuming.forget_other_division(scratch, units)
            scratch.put(INPUTS, INPUT_LIST.dump_json(self._inputs))
            scratch.put(UNITS, UNIT_LIST.dump_json(units))
            self._tokenizer.save(scratch / TOKENIZER_FOLDER)
        self.preparation = replace(self.preparation, unit_size=unit_size, units=len(units))
        if not self._spec.runner_kind.on_google:  # There it may be the failure of a job that is yet to be attached to.
            scratch.remove(FAILURE)
        is_placed = self._spec.workers or self._spec.is_distributed
        may_be_small = self.preparation.input_bytes <= SMALL_INPUT and not (is_placed or is_read)
        with contextlib.ExitStack() as stack:
            # Beam loads while the sample is checked, unless it may not be needed.
            process = runner_process(self._spec.runner, workload_of.__module__)
            run: Run = Workload.run_here if may_be_small else stack.enter_context(process)
            if not is_read:
                self._listener(_expecting(expected := self._preflight(dry_run=False), self._spec.is_distributed))
                if may_be_small and expected.dataset_bytes > _SMALL_DATASET:
                    run = stack.enter_context(process)
            try:
                run(workload_of(self.preparation), self._listener)
            except AlreadyPreparedError:
                self._listener(_left_alone(self._folders))


def _expecting(expected: Forecast, is_distributed: bool) -> Notice:
    time = "" if is_distributed else f", in {duration(expected.seconds)}"
    return Notice(
        f"Tokenizer: {expected.tokenizer}. Expecting about {expected.tokens:,} tokens, {expected.examples:,} "
        f"examples and {byte_size(expected.dataset_bytes)}{time}."
    )


def _left_alone(folders: Folders) -> Notice:
    return Notice(f"{folders.out} already holds this dataset, and was left as it is.")


@contextlib.contextmanager
def _showing_life(folders: Folders) -> Iterator[None]:
    """Keep up the heartbeat that a following trainer watches, and leave in it why we failed."""
    (heartbeat := Heartbeat(folders.work, HEARTBEAT)).beat()
    try:
        with heartbeat.beating():
            yield
    except BaseException as error:
        cause = error.message if isinstance(error, MaskmillError) else str(error)
        with contextlib.suppress(MaskmillError, OSError):
            heartbeat.beat(ended=cause.rstrip(".") or "it was interrupted")
        raise
