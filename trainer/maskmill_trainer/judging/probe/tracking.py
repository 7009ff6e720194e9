"""`train --probe`: a frozen probe at some steps of a run. It changes nothing that the run computes."""

import dataclasses
import math
from dataclasses import dataclass
from pathlib import PurePath

from maskmill.errors import InputError
from maskmill.events import Event, Listener, Notice
from maskmill.phrases import Phrase
from maskmill.runs.state import RunState
from maskmill.specs.tasks import as_probe_options
from maskmill.specs.training import USUAL_EVAL_EVERY
from maskmill.tasks.results import Estimate, ProbeTrack
from maskmill.tasks.task import Task
from maskmill.tokenizer.base import Tokenizer
from maskmill_trainer.distributed.hardware import Hardware
from maskmill_trainer.distributed.world import World
from maskmill_trainer.judging.contenders import USUAL_LENGTH
from maskmill_trainer.judging.probe.kinds import KINDS
from maskmill_trainer.judging.probe.scoring import scores_of
from maskmill_trainer.judging.probe.subject import Subject
from maskmill_trainer.metrics.training_log import WriteLine
from maskmill_trainer.objectives.model import Model

_POINTS = 4  # After the first, in a short run.


def subject_of(
    state: RunState, model: Model, tokenizer: Tokenizer | None, hardware: Hardware, listener: Listener
) -> Subject:
    """Return a run's model as a probe reads it: by default no longer than its examples are."""
    if not tokenizer:
        raise InputError(
            Phrase("The dataset has no tokenizer, so {probe} cannot read its task."), "Adopt the records with theirs."
        )
    trained = max(data.about.max_seq_length if data.about else USUAL_LENGTH for data in state.data)
    length = state.settings.probe_settings.max_seq_length or min(USUAL_LENGTH, trained)
    said = set[Notice]()

    def each_notice_once(event: Event) -> None:
        if isinstance(event, Notice) and event not in said:
            said.add(event)
            listener(dataclasses.replace(event, message=as_probe_options(event.message)))

    return Subject("the model", model, tokenizer, min(length, model.config.max_length), hardware, each_notice_once)


@dataclass(frozen=True)
class ProbeTracker:
    task: Task
    subject: Subject
    state: RunState
    world: World
    write: WriteLine
    listener: Listener

    def probe_if_due(self) -> None:
        """Probe at each evaluation, and at each quarter of a short run. Only the first process does the work."""
        state, settings, name = self.state, self.state.settings, PurePath(self.task.name).name
        track = state.probe if state.probe and state.probe.task == name else None
        every = settings.eval_every or min(USUAL_EVAL_EVERY, math.ceil(settings.steps / _POINTS))
        if track and (track.step == state.step or (state.step % every and not state.is_finished)):
            return
        with self.world.together():
            own = self._scores() if self.world.is_first else None
        score, baseline = next(filter(None, self.world.gather(own)))
        kind = KINDS[self.task.kind]
        first_step, before = (track.first_step, track.before) if track else (state.step, score)
        state.probe = ProbeTrack(name, kind.metric, kind.guess_name, baseline, first_step, before, state.step, score)
        self.write("probe", {**dataclasses.asdict(score), "baseline": baseline})
        self.listener(Notice(f"Step {state.step:,}: frozen probe's {kind.metric} {score.shown()}"))

    def _scores(self) -> tuple[Estimate, float]:
        """Return the model's score, and that of a guess without a model."""
        kind, task, model = KINDS[self.task.kind], self.task, self.subject.model
        was_training = model.training
        model.eval()
        try:
            predictions = kind.frozen(self.subject, task)
        finally:
            model.train(was_training)
        ((paired, _),) = scores_of(kind.measure, task, [[predictions]], self.state.settings.seed)
        return Estimate(*paired.own), kind.measure(task, kind.guess(task))(task.tested)
