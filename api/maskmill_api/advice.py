"""A command's advice, put so that a job's owner can follow it. A job has no output folder to choose, and no shell."""

import itertools
import re
from collections.abc import Iterator

from maskmill.errors import FULL_DISK_FIX
from maskmill.phrases import Phrase, Setting, joined, phrase_of

_OF_THE_FOLDER = {"out", "overwrite"}
_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z])")
_SHELL_WORDS = {
    re.compile(r"Run the same command to go on"): "Retry the job to go on",
    re.compile(r"\b([Tt])he same command\b"): r"\1he job, when retried,",
    re.compile(r"`maskmill (clean|vocab|prepare|probe) --([a-z]+) (\w+)`"): r"a \1 job with \2: \3",
    re.compile(r"`maskmill (clean|vocab|prepare|probe) --([a-z]+)`"): r"a \1 job with \2",
    re.compile(r"(^|(?<=\. ))`maskmill (clean|vocab|prepare|probe)`"): r"A \2 job",
    re.compile(r"`maskmill (clean|vocab|prepare|probe)`"): r"a \1 job",
}


def for_jobs(message: str) -> Phrase:
    """Return a message in which each sentence of advice is one that holds for a job."""
    return joined(" ", map(_for_jobs, _sentences(phrase_of(message))))


def _sentences(message: Phrase) -> Iterator[Phrase]:
    parts: list[str | Setting] = []
    for is_text, run in itertools.groupby(message.parts, lambda part: isinstance(part, str)):
        if not is_text:
            parts += run
            continue
        first, *others = _SENTENCE_END.split("".join(map(str, run)))
        parts.append(first)
        for other in others:
            yield phrase_of(*parts)
            parts = [other]
    yield phrase_of(*parts)


def _for_jobs(sentence: Phrase) -> Phrase:
    if not _OF_THE_FOLDER.intersection(sentence.settings):
        return sentence.edited(_without_the_shell)
    if sentence == FULL_DISK_FIX:
        return Phrase("Have some space freed on the worker, then retry the job.")
    if "allow_changes" in sentence.settings:
        return Phrase("Retry the job with {allow_changes}, or submit a new one.", allow_changes=True)
    for name in ("branch_from", "init_checkpoint"):
        if name in sentence.settings:
            return Phrase("Submit a new job, with one of this job's checkpoints as {}.", Setting(name))
    return Phrase("Make it again, as a new job.")


def _without_the_shell(text: str) -> str:
    for pattern, replacement in _SHELL_WORDS.items():
        text = pattern.sub(replacement, text)
    return text
