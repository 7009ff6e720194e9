"""`compare`, for which the pipeline reads the text and the trainer scores the models."""

import dataclasses
import os
from typing import TYPE_CHECKING

from maskmill.errors import InputError
from maskmill.events import Listener
from maskmill.phrases import Phrase, Setting
from maskmill.specs.data import CorpusSettings, ReadingSettings
from maskmill.specs.judging import CompareSpec
from maskmill.specs.recipes import Alphabet
from maskmill_cli.reports import Report

if TYPE_CHECKING:
    from maskmill_trainer import CompareResult


def compare(spec: CompareSpec, listener: Listener) -> "CompareResult":
    """Score models on the same hidden words of raw text, in bits per byte, whatever their tokenizers."""
    from maskmill_pipeline.for_judging import sample_text
    from maskmill_trainer.judging.compare import comparison

    def read(name: str, alphabet: Alphabet) -> list[str]:
        settings = CorpusSettings.parse({**spec.given(ReadingSettings), "inputs": [name]})
        try:
            return sample_text(settings, alphabet, spec.plot or os.devnull, listener).documents
        except InputError as error:
            if "tokenizer" not in error.fix.settings:  # This command has no such setting.
                raise
            fix = Phrase(
                "Compare models of {} on it, or give other {text}.",
                "proteins" if Setting("tokenizer", "protein") in error.fix.parts else "DNA",
            )
            raise InputError(error.cause, fix) from None

    return comparison.compare(spec, read, listener)


def command(spec: CompareSpec, listener: Listener) -> Report:
    result = compare(spec, listener)
    return Report(dataclasses.asdict(result), str(result))
