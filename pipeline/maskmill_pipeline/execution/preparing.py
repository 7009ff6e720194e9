"""`prepare` as a workload: its steps in order, and its progress as remote workers' files show it."""

from maskmill.data.manifest import MANIFEST
from maskmill.data.unfinished import PLAN, RECEIPTS
from maskmill.events import BUILDING, Listener, Notice, Progress
from maskmill_pipeline.advice import corpus_warnings
from maskmill_pipeline.execution.workload import Step, Workload
from maskmill_pipeline.stages import steps
from maskmill_pipeline.stages.folders import SCANNED, count_files
from maskmill_pipeline.stages.plan import DatasetPlan
from maskmill_pipeline.stages.preparation import Preparation


def workload_of(preparation: Preparation) -> Workload:
    exchange: dict[str, Step] = {
        "TokenizeForRelays": steps.shuffle_to_relays,
        "RelayOrTokenize": steps.shuffle_to_buckets,
    }
    if preparation.spills:
        exchange = {"Tokenize": steps.spill_chunk, "Relay": steps.relay_spills}
    return Workload(
        settings=preparation,
        steps={
            "Scan": steps.scan_unit,
            "Plan": steps.plan_dataset,
            **exchange,
            "BuildAndWrite": steps.build_bucket,
            "Commit": steps.commit_dataset,
        },
        units=preparation.units,
        unit_size=preparation.unit_size,
        input_bytes=preparation.input_bytes,
        folders=preparation.folders,
        last_file=MANIFEST,
        runner=preparation.runner,
        workers=preparation.workers,
        inputs=[*preparation.scan.corpus.inputs, *preparation.held_out_inputs],
        onlooker=_Onlooker,
    )


class _Onlooker:
    def __init__(self, preparation: Preparation, send: Listener) -> None:
        self._preparation, self._send, self._shards = preparation, send, 0

    def __call__(self) -> None:
        work, total = self._preparation.folders.work, self._preparation.input_bytes
        if not self._shards and work.exists(PLAN):
            plan = DatasetPlan.model_validate_json(work.read(PLAN))
            self._shards = plan.shard_count
            self._send(Progress("Reading", total, total, "bytes"))
            for warning in corpus_warnings(plan):
                self._send(Notice(warning, warning=True))
        if self._shards:
            done = sum(count_files(work / f"{RECEIPTS}/{split}") for split in ("eval", "train"))
            self._send(Progress(BUILDING, min(done, self._shards), self._shards, "shards"))
        else:
            done = total * count_files(work / SCANNED) // self._preparation.units
            self._send(Progress("Reading", done, total, "bytes"))
