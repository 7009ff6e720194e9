"""The commands that make and show datasets. Each imports what it needs, so that `--help` and a refusal are quick."""

import dataclasses
from typing import TYPE_CHECKING

from pydantic import Field

from maskmill.events import Listener, Notice
from maskmill.specs import DatasetSetting, SplitName
from maskmill.specs.cleaning import CleanSpec
from maskmill.specs.data import AdoptSpec, CorpusSettings, PrepareSpec, VocabSpec
from maskmill_cli.data.reports import dataset_report
from maskmill_cli.flags import command_words
from maskmill_cli.reports import Report

if TYPE_CHECKING:
    from maskmill.data.dataset import Dataset


class PrepareCommand(PrepareSpec):
    """The settings of `prepare`, and the flag that calls `forecast` in its place."""

    dry_run: bool = Field(False, description="Check a sample, estimate tokens, examples, disk and time, and stop.")


class InspectSpec(DatasetSetting):
    """The settings of `inspect`."""

    split: SplitName = Field("train", description="The split to show examples of.")
    examples: int = Field(3, ge=0, le=100_000, description="How many to show.")


def clean(spec: CleanSpec, listener: Listener) -> Report:
    import maskmill_pipeline

    result = maskmill_pipeline.clean(spec, listener)
    following = ["run", spec.out, "--out", f"{spec.out.rstrip('/')}-run"]
    return Report(dataclasses.asdict(result), str(result), following if result.out and result.documents_out else None)


def vocab(spec: VocabSpec, listener: Listener) -> Report:
    from maskmill_pipeline import train_vocab

    info = train_vocab(spec, listener)
    following = {**spec.given(CorpusSettings), "tokenizer": spec.out, "out": f"{spec.out.rstrip('/')}-data"}
    return Report(
        {"tokenizer": spec.out, **info.model_dump()},
        f"Tokenizer {spec.out}: {info}",
        ["prepare", *command_words(following)],
    )


def prepare(spec: PrepareSpec, listener: Listener) -> Report:
    import maskmill_pipeline

    plain = PrepareSpec.parse(spec.given(PrepareSpec))
    if isinstance(spec, PrepareCommand) and spec.dry_run:
        forecast = maskmill_pipeline.forecast(plain, listener)
        return Report({**dataclasses.asdict(forecast), "tokenizer": forecast.tokenizer.model_dump()}, str(forecast))
    return dataset_report(spec.out, maskmill_pipeline.prepare(plain, listener))


def adopt(spec: AdoptSpec, listener: Listener) -> Report:
    from maskmill.interop import adoption

    return dataset_report(spec.out, adoption.adopt(spec, listener))


def _warn_of(dataset: "Dataset", listener: Listener) -> None:
    from maskmill.data.inspection.warnings import dataset_warnings

    for warning in dataset_warnings(str(dataset), dataset.manifest, dataset.known_tokenizer):
        listener(Notice(warning, warning=True))


def inspect(spec: InspectSpec, listener: Listener) -> Report:
    from maskmill.data.dataset import Dataset
    from maskmill.data.inspection.decoding import decode_examples
    from maskmill_cli.data.decoded import LEGEND, show_example

    dataset = Dataset(spec.dataset)
    _warn_of(dataset, listener)
    summary = dataset_report(spec.dataset, dataset.manifest)
    examples = decode_examples(dataset, spec.split, spec.examples)
    settings = ", ".join(f"{name} {value}" for name, value in dataset.manifest.spec.items() if value is not None)
    sources = [f"Source {s.name}: {s.files:,} file(s), {s.documents:,} documents" for s in dataset.manifest.sources]
    parts = [summary.text, "\n".join([f"Settings: {settings}", *sources])]
    if examples:
        dynamic = " Training draws new masks in each epoch." if dataset.split(spec.split).masking.dynamic else ""
        recipe = dataset.manifest.spec["recipe"]
        parts += [LEGEND + dynamic, *(show_example(*numbered, recipe) for numbered in enumerate(examples))]
    return Report({**summary.data, "examples": examples}, "\n\n".join(parts))


def verify(spec: DatasetSetting, listener: Listener) -> Report:
    from maskmill.data.dataset import Dataset
    from maskmill.data.inspection.verify import verify as find_problems

    dataset = Dataset(spec.dataset, checked=False)
    problems = find_problems(dataset, listener)
    splits = dataset.manifest.splits.values()
    shards, examples = sum(len(split.shards) for split in splits), sum(split.rows for split in splits)
    lines = [f"{problem.path} is {problem.kind}: {problem.detail}" for problem in problems]
    if problems:
        lines.append(
            f"{spec.dataset} has {len(problems)} problem(s). Restore the files, or prepare it with --overwrite."
        )
    else:
        _warn_of(dataset, listener)
        lines.append(f"{spec.dataset} is whole: {shards:,} shards and {examples:,} examples checked.")
    data = {
        "ok": not problems,
        "shards": shards,
        "examples": examples,
        "problems": list(map(dataclasses.asdict, problems)),
    }
    return Report(data, "\n".join(lines), failed=bool(problems))
