"""What `clean` tells of its work: the counts, some dropped documents, and warnings where it takes very much."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow.parquet as pq

from maskmill.phrases import Phrase, Setting, joined
from maskmill.specs.cleaning import DROPPED_FOLDER, REASON, SOURCE_FILE, SOURCE_ROW, TEXT, WEB_RULES
from maskmill.storage.folder import Folder
from maskmill.system.units import byte_size
from maskmill_pipeline.cleaning.stages.record import Record
from maskmill_pipeline.cleaning.texts import CONTAMINATED, LANGUAGE, ONLY_REPEATED_LINES

_MUCH_FOR_A_RULE, _MUCH_FOR_ALL_RULES = 0.25, 0.5
_EXAMPLES_A_REASON, _EXAMPLE_CHARACTERS = 2, 160


@dataclass(frozen=True, repr=False)
class CleanResult:
    """What `clean` did, or in a dry run would do.

    `dropped` counts documents by reason, and with `documents_out` adds up to `documents_in`. `edits` counts what was
    removed or replaced inside documents, and `skipped` what could not be read as one. Only a dry run has `examples`.
    """

    out: str | None  # None in a dry run.
    documents_in: int
    documents_out: int
    bytes_in: int
    bytes_out: int
    dropped: dict[str, int]
    edits: dict[str, int]
    skipped: dict[str, int]
    is_sample: bool = False  # A dry run has read only a part of the corpus.
    examples: list[dict[str, Any]] = field(default_factory=list)

    @staticmethod
    def of(record: Record, out: str | None, **more: Any) -> "CleanResult":
        return CleanResult(out, **record.model_dump(include=set(CleanResult.__dataclass_fields__)), **more)

    def share(self, documents: int) -> float:
        return documents / self.documents_in

    def __repr__(self) -> str:
        opening = f"Cleaned {self.out}: kept" if self.out else "Would keep"
        lines = [
            f"{opening} {self.documents_out:,} of {self.documents_in:,} documents{' in a sample' * self.is_sample} "
            f"({self.share(self.documents_out):.1%}), and {byte_size(self.bytes_out)} of {byte_size(self.bytes_in)}."
        ]
        for reason, count in self.dropped.items():
            lines.append(f"  {reason:32}{count:>12,}{self.share(count):>8.1%}")
            own = (example for example in self.examples if example[REASON] == reason)
            lines += [f"      {each[SOURCE_FILE]}, row {each[SOURCE_ROW]:,}: {each[TEXT]!r}" for each in own]
        for title, counts in (("Edits", self.edits), ("Not read as documents", self.skipped)):
            if counts:
                lines.append(f"{title}: {', '.join(f'{name} {count:,}' for name, count in counts.items())}.")
        if self.is_sample:
            lines.append("The whole corpus will have a larger share of copies and of repeated lines than its sample.")
        return "\n".join(lines)


def examples_in(out: Folder, record: Record) -> list[dict[str, Any]]:
    """Return the first dropped documents of each reason, shortened."""
    examples: dict[str, list[dict[str, Any]]] = {reason: [] for reason in record.dropped}
    for part in (part for part in record.files if part.path.startswith(DROPPED_FOLDER)):
        with out.open(part.path) as file:
            rows = pq.ParquetFile(file).read([REASON, SOURCE_FILE, SOURCE_ROW, TEXT]).to_pylist()
        for row in rows:
            if len(own := examples[row[REASON]]) < _EXAMPLES_A_REASON:
                is_long = len(row[TEXT]) > _EXAMPLE_CHARACTERS
                own.append({**row, TEXT: row[TEXT][:_EXAMPLE_CHARACTERS] + "…" * is_long})
    return [example for own in examples.values() for example in own]


def warnings_of(result: CleanResult) -> Iterator[str]:
    """Warn where a step takes so much that it may not suit the corpus. Copies are never such a loss."""
    shares = {reason: result.share(count) for reason, count in result.dropped.items()}
    look = Phrase("With {keep_dropped}, they are in {}/.", DROPPED_FOLDER, keep_dropped=True) if result.out else ""
    rules = sorted((reason for reason in shares if reason in WEB_RULES), key=shares.__getitem__, reverse=True)
    total = sum(shares[rule] for rule in rules)
    if rules and (total >= _MUCH_FOR_ALL_RULES or shares[rules[0]] >= _MUCH_FOR_A_RULE):
        greatest = [rule for rule in rules if shares[rule] >= shares[rules[0]] / 4][:3]
        cause = Phrase(
            "{filters} drops {:.0%} of the documents: {}. Its rules are made for crawled pages, and take much good "
            "text from manuals, code and short records.",
            total,
            ", ".join(f"{shares[rule]:.0%} by {rule}" for rule in greatest),
            filters="web",
        )
        switches = Setting("rules", " ".join(f"{rule}=off" for rule in greatest))
        yield joined(" ", filter(None, [cause, look, Phrase("If they are good, pass {} or no filters.", switches)]))
    for reason, setting in (
        (LANGUAGE, "language"),
        (CONTAMINATED, "decontaminate"),
        (ONLY_REPEATED_LINES, "repeated_lines"),
    ):
        if shares.get(reason, 0) >= _MUCH_FOR_ALL_RULES:
            cause = Phrase("{} drops {:.0%} of the documents.", Setting(setting), shares[reason])
            yield joined(" ", filter(None, [cause, look]))
    if not result.documents_out:
        yield "No document is left."
    elif result.documents_in == 1:
        fix = Phrase("If each line is one, pass {documents}.", documents="line")
        yield Phrase("The corpus is read as one document, so it has no copies to find. {}", fix)
