"""How a labelled task is read and divided, for `probe` and for `train --probe`."""

from typing import Annotated, Literal, Self

from pydantic import Field

from maskmill.errors import InputError, SettingError
from maskmill.phrases import Phrase, Setting, phrase_of
from maskmill.specs import AnyCase, Locations, Spec
from maskmill.specs.runners import parse_options

TaskKind = Literal["classification", "regression", "tagging", "retrieval", "minimal-pairs"]


class TaskSettings(Spec):
    """None of these is a path: the service lets a job set them all through `probe_options`."""

    kind: Annotated[TaskKind | None, AnyCase] = Field(None, description="Default: as the fields and labels show.")
    text_field: Locations = Field(
        [], max_length=2, description="The field or column of the text, or the two of a pair. Default: the obvious."
    )
    label_field: str | None = Field(
        None, min_length=1, description="The field or column of the label. Default: the obvious one."
    )
    split_by: str | None = Field(
        None, min_length=1, description="A field: rows that share it stay in one fold, and count as one in intervals."
    )
    folds: int = Field(5, ge=2, le=100, description="Parts that are tested in turn, where there is no test file.")
    max_seq_length: int | None = Field(
        None,
        ge=8,
        le=8192,
        description="Most tokens of a row. Default: 128, or the least that a model was trained on.",
    )
    input_format: Annotated[Literal["jsonl", "csv", "tsv", "parquet", "conll"] | None, AnyCase] = Field(
        None, description="Default: from the file's name and content."
    )
    separator: str | None = Field(
        None, description="Between a table's columns: a character, or tab. Default: as its first rows show."
    )
    header: bool | None = Field(None, description="A table starts with a header. Default: as its first rows show.")
    quoting: bool | None = Field(
        None, description="A table's quotes enclose fields, and are not text. Default: as its first rows show."
    )
    encoding: str | None = Field(
        None, description="Encoding of a file without a byte-order mark. Default: UTF-8, or UTF-16 if it shows."
    )
    on_error: Annotated[Literal["stop", "skip"], AnyCase] = Field(
        "stop", description="What to do at a row that is broken, or lacks its text or label. Skips are counted."
    )

    @classmethod
    def of_options(cls, options: list[str]) -> Self:
        """Return the settings that NAME=VALUE pairs give. `text_field` may come twice."""
        pairs = parse_options(options)
        if bare := [name for name, value in pairs if value is None]:
            raise SettingError(Phrase("{probe_options} has no value for {}.", bare[0]), "Write NAME=VALUE.")
        texts = [value for name, value in pairs if name == "text_field"]
        try:
            return cls.parse({**dict(pairs), "text_field": texts})
        except InputError as error:
            raise SettingError(as_probe_options(error.cause), error.fix, field="probe_options") from None


def as_probe_options(text: str) -> Phrase:
    """Reword a message about a task's settings for `train`, which takes them as NAME=VALUE in one setting."""

    def reworded(part: str | Setting) -> str | Setting:
        if isinstance(part, str) or part.name not in TaskSettings.model_fields:
            return part
        value = "…" if part.value is None else str(part.value).lower() if isinstance(part.value, bool) else part.value
        return Setting("probe_options", f"{part.name}={value}")

    return phrase_of(*map(reworded, phrase_of(text).parts))
