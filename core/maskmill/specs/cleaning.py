"""The settings of `clean`."""

import difflib
import math
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from maskmill.errors import SettingError
from maskmill.phrases import Phrase, Setting, shortened
from maskmill.specs import AnyCase, Locations, OutputSettings, Spec, as_list
from maskmill.specs.data import CorpusSettings
from maskmill.specs.runners import RunnerSettings

# The rules of `--filters web` that drop a document, in the order in which they are tried, with their limits.
REPETITION_RULES = {
    "max_duplicate_paragraphs": 0.3,
    "max_duplicate_paragraph_text": 0.2,
    "max_duplicate_lines": 0.3,
    "max_duplicate_line_text": 0.2,
    **{f"max_top_{words}_gram": share for words, share in zip((2, 3, 4), (0.2, 0.18, 0.16), strict=True)},
    **{f"max_duplicate_{words}_grams": (20 - words) / 100 for words in range(5, 11)},
}
QUALITY_RULES = {
    "min_words": 50,
    "max_words": 100_000,
    "min_word_length": 3,
    "max_word_length": 10,
    "max_hashes": 0.1,
    "max_ellipses": 0.1,
    "max_bullet_lines": 0.9,
    "max_ellipsis_lines": 0.3,
    "min_letter_words": 0.8,
    "min_stop_words": 2,
}
TRIMMED_TEXT_RULES = {
    "max_lorem_ipsum": 0,
    "max_curly_brackets": 0,
    "min_sentences": 5,
    "min_ended_lines": 0.12,
    "max_short_lines": 0.67,
    "max_trimmed_duplicate_line_text": 0.01,
    "max_lines_a_word": 0.3,
}
# The rules that remove a line or a part of one, and the length up to which a line is short.
LINE_LIMITS = {"longest_word": 1000, "line_words": 3, "short_line": 30}
LINE_SWITCHES = {"citations": True, "unended_lines": False, "javascript_lines": True, "policy_lines": True}
WEB_RULES = {**REPETITION_RULES, **QUALITY_RULES, **TRIMMED_TEXT_RULES, **LINE_LIMITS, **LINE_SWITCHES}
_COUNTING_RULES = ("_words", "_word_length", "_sentences", "_lorem_ipsum", "_curly_brackets", *LINE_LIMITS)
_WORDS_FOR_SWITCHES = {"on": True, "true": True, "yes": True, "off": False, "false": False, "no": False}

PART_NAME = re.compile(r"part-\d{6,}\.parquet")
# Beside those files, an output has these. Spark, Arrow and we pass over names that start with an underscore.
RECORD, DROPPED_FOLDER = "_cleaning.json", "_dropped"
# The columns that `clean` writes besides the kept fields. Only dropped documents have the last two.
TEXT, SOURCE_FILE, SOURCE_ROW, NUMBER = "text", "source_file", "source_row", "document_number"
REASON, DUPLICATE_OF = "drop_reason", "duplicate_of"


def _parse_rule(given: str) -> tuple[str, float | None]:
    """Return the name and the limit in NAME=VALUE. A rule that is off has None, and a switch that is on has 1."""
    name, _, value = (part.strip().lower() for part in given.partition("="))
    if (name := name.replace("-", "_")) not in WEB_RULES:
        close = difflib.get_close_matches(name[:100], WEB_RULES, n=1)
        fix = f"Did you mean {close[0]}?" if close else "docs/cleaning.md lists them."
        raise SettingError(f"There is no rule {shortened(name)!r}.", fix)
    if value in _WORDS_FOR_SWITCHES:
        return name, float(name in LINE_SWITCHES or WEB_RULES[name]) if _WORDS_FOR_SWITCHES[value] else None
    if name in LINE_SWITCHES:
        raise SettingError(f"{name} is a switch.", f"Write {name}=on or {name}=off.")
    is_share = name == "min_letter_words" or not name.endswith(_COUNTING_RULES)
    try:
        limit = float(value)
    except ValueError:
        limit = math.nan
    if not 0 <= limit <= (1 if is_share else 1e9):
        kind = "a share from 0 to 1" if is_share else "a number from 0 to a billion"
        raise SettingError(f"{name} takes {kind}, or off.", f"Write, say, {name}={WEB_RULES[name]}.")
    return name, limit


def _checked_rules(rules: list[str]) -> list[str]:
    limits: dict[str, float | None] = {}
    for name, limit in map(_parse_rule, rules):
        if limits.setdefault(name, limit) != limit:
            raise SettingError(f"{name} is given twice.", "Keep one.")
    return rules


def _as_options(value: Any) -> Any:
    return [f"{name}={limit}" for name, limit in value.items()] if isinstance(value, Mapping) else as_list(value)


def _as_codes(value: Any) -> Any:
    """Accept "de,en" and "DE" too, and return the codes in order, as their order means nothing."""
    if not isinstance(names := as_list(value), list | tuple) or not all(isinstance(name, str) for name in names):
        return value
    return sorted({code for name in names for code in name.lower().replace(",", " ").split()})


class StepSettings(Spec):
    """What `clean` does to documents. `run --clean` takes these too."""

    duplicates: Annotated[Literal["near", "exact", "keep"], AnyCase] = Field(
        "near", description="Drop exact copies and near-copies, only exact ones, or none. The first copy stays."
    )
    similarity: float = Field(
        0.72, ge=0.3, le=0.97, description="The Jaccard similarity of word 5-grams around which copies are found."
    )
    repeated_lines: int | None = Field(
        None, ge=2, description="Remove each line that at least so many documents have, such as a footer."
    )
    filters: Annotated[Literal["web"] | None, AnyCase] = Field(
        None, description="Apply Gopher's, C4's and FineWeb's rules for web pages."
    )
    rules: Annotated[list[str], BeforeValidator(_as_options), AfterValidator(_checked_rules)] = Field(
        [], description="Other limits for the filters, such as min_words=20 or min_letter_words=off."
    )
    min_language_score: float = Field(
        0.0, ge=0, le=1, description="With --language, also drop documents whose language is less sure than this."
    )
    decontaminate: Locations = Field([], description="Test sets. Drop each document that overlaps one of their texts.")
    overlap_words: int = Field(12, ge=3, le=100, description="How many words in a row are such an overlap.")
    mask_pii: bool = Field(False, description="Replace email and IP addresses. This is not anonymisation.")
    keep_dropped: bool = Field(False, description="Also write the dropped documents, with their reasons.")

    @property
    def limits(self) -> dict[str, float | None]:
        """The limit of each of WEB_RULES, or None if it is off."""
        usual = {name: None if limit is False else float(limit) for name, limit in WEB_RULES.items()}
        return usual | dict(map(_parse_rule, self.rules))

    def _require_for(self, name: str, needed: Setting, is_there: object) -> None:
        if not is_there and getattr(self, name) != StepSettings.model_fields[name].default:
            raise SettingError(
                Phrase("{} has no effect without {}.", Setting(name), needed), "Add that, or leave it out."
            )

    @model_validator(mode="after")
    def _check_steps(self) -> Self:
        self._require_for("rules", Setting("filters", "web"), self.filters)
        self._require_for("similarity", Setting("duplicates", "near"), self.duplicates == "near")
        self._require_for("overlap_words", Setting("decontaminate"), self.decontaminate)
        self._require_for("min_language_score", Setting("language"), getattr(self, "language", None))
        return self


class RunCleaningSettings(StepSettings):
    """What `run` takes for cleaning. Its `language`, which the model card states, then also picks documents."""

    clean: bool = Field(False, description="Clean the corpus first. --language then also picks the documents.")

    @model_validator(mode="after")
    def _check_clean(self) -> Self:
        for name in StepSettings.model_fields:
            self._require_for(name, Setting("clean", True), self.clean)
        return self


class DocumentSettings(StepSettings):
    """The settings that, with the text as it is read, decide every byte that `clean` writes."""

    language: Annotated[list[str], BeforeValidator(_as_codes)] = Field(
        [], description="Keep only documents in these languages, such as de en."
    )
    keep_fields: Locations = Field([], description="Fields to write beside the text. A url is always kept.")

    @model_validator(mode="after")
    def _check_fields(self) -> Self:
        for name in self.keep_fields:
            if name.lower() in (TEXT, SOURCE_FILE, SOURCE_ROW, NUMBER, REASON, DUPLICATE_OF):
                raise SettingError(
                    Phrase("{keep_fields}: the output has a column {} of its own.", repr(name)),
                    "Leave it out, or rename that field.",
                )
        return self


class CleanSettings(RunnerSettings, DocumentSettings, CorpusSettings):
    """All that `clean` takes besides its folder, which the service chooses for a job."""

    strip_markup: bool = Field(True, description="Read Markdown and reStructuredText without their markup.")
    workers: int | None = Field(None, ge=1, le=1024, description="Default: as many as the cores and memory allow.")

    @property
    def deciding_settings(self) -> dict[str, Any]:
        """Those that decide the output, as its record states them."""
        names = {*CorpusSettings.model_fields, *DocumentSettings.model_fields} - {"max_skipped"}
        return self.model_dump(mode="json", include=names)


class CleanSpec(CleanSettings, OutputSettings):
    """What `clean` takes: a corpus (`inputs`), and the folder for the clean text (`out`)."""

    dry_run: bool = Field(False, description="Clean a sample, show the shares and some examples, and write nothing.")
