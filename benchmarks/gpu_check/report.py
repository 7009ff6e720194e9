"""What each part has found, and the report that is made of that."""

import dataclasses
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple


@dataclass
class Outcome:
    """A part keeps this in a file as it goes, so that what it has found outlives a crash or its time limit."""

    status: str = "not run"
    seconds: float = 0.0
    lines: list[str] = field(default_factory=list)
    figures: dict[str, Any] = field(default_factory=dict)
    output: str = ""  # Shown as it is: a profile, or the end of a failed part's log.

    def save(self, path: Path) -> None:
        (partial := path.with_suffix(".partial")).write_text(json.dumps(dataclasses.asdict(self)))
        partial.replace(path)

    @staticmethod
    def load(path: Path) -> "Outcome":
        return Outcome(**json.loads(path.read_text())) if path.exists() else Outcome()


class Target(NamedTuple):
    title: str
    bound: float
    style: str
    measured: float | None
    is_ceiling: bool = False

    @property
    def verdict(self) -> str:
        if self.measured is None:
            return "not measured"
        is_met = self.measured < self.bound if self.is_ceiling else self.measured >= self.bound
        return "met" if is_met else "missed"


def targets_of(outcomes: Mapping[str, Outcome]) -> list[Target]:
    """Return what the trainer should reach on an H100 in bf16, beside what it has reached."""

    def figure(part: str, name: str) -> float | None:
        return outcomes[part].figures.get(name)

    ours, peers = figure("bert", "tokens_per_second"), figure("transformers", "tokens_per_second")
    return [
        Target("BERT-base at 512, share of the peak", 0.4, ".1%", figure("bert", "share_of_peak")),
        Target("BERT-base at 512, times `transformers`", 1.5, ".2f", ours / peers if ours and peers else None),
        Target("ModernBERT-base at 1,024, tokens a second", 4e5, ",.0f", figure("modernbert", "tokens_per_second")),
        *(
            Target(f"The loader's share of the time, {title}", 0.02, ".2%", figure(part, "loader_share"), True)
            for part, title in (("bert", "BERT-base"), ("modernbert", "ModernBERT-base"), ("mini", "`mini`"))
        ),
    ]


def is_targets_card(outcomes: Mapping[str, Outcome]) -> bool:
    """Return whether the card is a whole H100, or an H200, which has the same peak."""
    card = outcomes["doctor"].figures.get("card") or ""
    return bool(re.search(r"H[12]00", card)) and "MIG" not in card


def summary(outcomes: Mapping[str, Outcome], is_rehearsal: bool) -> str:
    if is_rehearsal:
        about = (
            "A rehearsal on the CPU. **Nothing here has run on a GPU.** The models and the data are tiny and nothing "
            "is compiled, so the figures say nothing about the targets."
        )
    elif card := outcomes["doctor"].figures.get("card"):
        about = f"On {card}. What has run on it is what the parts below report, and no more."
        if not is_targets_card(outcomes):
            about += " The targets are for an H100, so a miss here does not fail the check."
    else:
        about = "The part `doctor` has not named a usable GPU."
    lines = ["# GPU check", "", about, "", "| Part | Result | Seconds |", "|---|---|---|"]
    lines += [f"| {name} | {outcome.status} | {outcome.seconds:.0f} |" for name, outcome in outcomes.items()]
    lines += ["", "| Target on an H100 in bf16 | Reach | Measured | Verdict |", "|---|---|---|---|"]
    for target in targets_of(outcomes):
        bound = f"{'under' if target.is_ceiling else 'at least'} {target.bound:{target.style}}"
        measured = "" if target.measured is None else f"{target.measured:{target.style}}"
        lines.append(f"| {target.title} | {bound} | {measured} | {target.verdict} |")
    return "\n".join(lines)


def write_report(outcomes: Mapping[str, Outcome], is_rehearsal: bool, folder: Path) -> None:
    sections = [summary(outcomes, is_rehearsal)]
    for name, outcome in outcomes.items():
        sections += [f"## {name}: {outcome.status}", "\n".join(f"- {line}" for line in outcome.lines)]
        if outcome.output:
            sections.append(f"````\n{outcome.output.rstrip()}\n````")
    (folder / "report.md").write_text("\n\n".join(filter(None, sections)) + "\n")
    values = {
        "rehearsal": is_rehearsal,
        "parts": {name: dataclasses.asdict(outcome) for name, outcome in outcomes.items()},
        "targets": [{**target._asdict(), "verdict": target.verdict} for target in targets_of(outcomes)],
    }
    (folder / "report.json").write_text(json.dumps(values, indent=1))
