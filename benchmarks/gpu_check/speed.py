"""The parts that are timed. Ours is a whole run of `train`, with its loader and its log."""

import time
from functools import partial

from benchmarks.figures import spread, with_range
from benchmarks.gpu_check.setting import Part
from maskmill import TrainSpec, history
from maskmill.events import Event, Notice, Progress

_WARM_LINES, _TIMED_LINES = 2, 5
_PROFILED_STEPS = 2


class Stopwatch:
    """A run's listener, which times the steps after the warm-up by the wall clock and then profiles a few more."""

    def __init__(self, part: Part, first: int, last: int) -> None:
        import torch

        self._part, self._first, self._last = part, first, last
        self._synchronize = torch.get_device_module(part.sizes.device).synchronize
        self.times = {0: time.perf_counter()}
        self.profile = torch.profiler.profile()

    def __call__(self, event: Event) -> None:
        if isinstance(event, Notice):
            self._part.note(event.message)
        elif isinstance(event, Progress) and event.unit == "steps":
            if event.done in (self._first, self._last):
                self._synchronize()
                self.times[event.done] = time.perf_counter()
            if event.done == self._last:
                self.profile.start()
            elif event.done == self._last + _PROFILED_STEPS:
                self._synchronize()
                self.profile.stop()


def time_ours(part: Part) -> bool:
    from benchmarks.turns import gibibytes, peak_bytes
    from maskmill_trainer import train

    workload, run = part.sizes.workloads[part.name], part.work / f"run-{part.name}"
    first, last = _WARM_LINES * workload.steps, (_WARM_LINES + _TIMED_LINES) * workload.steps
    watch = Stopwatch(part, first, last)
    settings = {"model": workload.model, "steps": last + _PROFILED_STEPS + 1, "log_every": workload.steps}
    train(TrainSpec(dataset=str(part.dataset(part.name)), out=run, **settings, **_common(part, part.name)), watch)

    before, *timed = [line for line in history(str(run)).to_pylist() if first <= line["step"] <= last]
    seconds = watch.times[last] - watch.times[first]
    speed = (timed[-1]["tokens"] - before["tokens"]) / seconds
    waited = sum(line["data_wait_seconds"] for line in timed) / seconds
    share = None
    if timed[0].get("model_flops_utilisation"):  # The log's figure, brought to the wall clock's speed.
        share = speed * sum(line["model_flops_utilisation"] / line["tokens_per_second"] for line in timed) / len(timed)
    skipped = timed[-1]["skipped_steps"] - before["skipped_steps"]
    part.note(
        f"{speed:,.0f} real tokens a second over {last - first} steps, "
        f"{f'{share:.1%} of the peak' if share else 'with no known peak'}. By the run's own log: "
        f"{with_range(spread([line['tokens_per_second'] for line in timed]))}. Waiting for the loader took "
        f"{waited:.2%}, and {skipped} updates were skipped. Starting and warming up took "
        f"{watch.times[first] - watch.times[0]:.0f} s. Peak memory: {gibibytes(peak_bytes())}.",
        tokens_per_second=speed,
        share_of_peak=share,
        loader_share=waited,
    )
    watch.profile.export_chrome_trace(str(trace := part.out / f"trace-{part.name}.json.gz"))
    order = "self_device_time_total" if part.sizes.device == "cuda" else "self_cpu_time_total"
    table = watch.profile.key_averages().table(sort_by=order, row_limit=25, max_name_column_width=70)
    part.note(f"The profile of {_PROFILED_STEPS} more steps follows, and {trace.name} has it for Perfetto.", table)
    return timed[-1]["masked_lm_loss"] < before["masked_lm_loss"] + 0.5 and skipped < (last - first) / 2


def time_transformers(part: Part) -> bool:
    """Time BertForPreTraining on our run's batches, with each attention that it has here. Its loader is not timed."""
    from benchmarks.trainers import Peer, TimedSteps, batches_by_turn
    from benchmarks.training import attentions
    from benchmarks.workbench import from_exported_weights
    from maskmill_trainer.distributed.hardware import Hardware

    workload, hardware, best = part.sizes.workloads["bert"], Hardware.choose(part.sizes.device, "auto"), 0.0
    spec = from_exported_weights(part.dataset("bert"), workload.model, **_common(part, "bert"))
    lines = batches_by_turn(spec, workload.steps, _WARM_LINES + _TIMED_LINES)
    warm_up, turns = [batch for line in lines[:_WARM_LINES] for batch in line], lines[_WARM_LINES:]
    lengths = [batch.lengths for turn in turns for batch in turn]
    padding = 1 - sum(each.mean() for each in lengths) / sum(each.max() for each in lengths)
    for attention in attentions(hardware):
        contestant = TimedSteps(partial(Peer, spec, True, attention), warm_up, turns)
        taken = [contestant.take_turn(number) for number in range(_TIMED_LINES)]
        speeds = spread([turn.tokens / turn.seconds for turn in taken])
        best = max(best, speeds["median"])  # One more compiling in a turn does not count against it.
        part.note(
            f"With {attention} in {hardware.precision}, {'compiled' if spec.compile else 'not compiled'}: "
            f"{with_range(speeds, 'real tokens a second')}. Its rows are {padding:.1%} padding.",
            tokens_per_second=best,
        )
        del contestant
    return True


def _common(part: Part, workload: str) -> dict[str, object]:
    batch_size = part.sizes.workloads[workload].batch_size
    return {"batch_size": batch_size, "device": part.sizes.device, "compile": part.sizes.compile, "processes": 1}
