"""`clean` from files to its folder."""

import gzip
import json
import random
import shutil
import tarfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from maskmill import CleanSpec
from maskmill.events import Notice
from maskmill_pipeline import clean_driver
from maskmill_pipeline.cleaning.stages import plan, read
from maskmill_pipeline.cleaning.stages.record import FORMAT_VERSION
from maskmill_pipeline.stages.folders import Folders
from tests.cleaning import cleaned, mixed_pages, near_copy, page, rows_of, words, write_records
from tests.refusals import refused
from tests.samples import files_of
from tests.stages import calling, in_hops, running_on, this_process

ALL_STEPS = {"filters": "web", "repeated_lines": 5, "mask_pii": True, "keep_dropped": True, "language": ["en"]}


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch, tmp_path):
    """Have a small corpus make several units, chunks and ranges."""
    monkeypatch.setattr(clean_driver, "_SMALLEST_UNIT", 16_000)
    monkeypatch.setattr(plan, "_KEYS_A_PART", 500)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def pages():
    return write_records(Path("pages.jsonl"), mixed_pages(100))


def test_the_first_copy_stays_and_each_drop_has_its_place_and_reason(cli):
    first, other = page(1), page(2)
    write_records(Path("a.jsonl"), [first, "", *map(page, range(10, 70)), near_copy(first), other, "Hi", "Hi", "Ho"])
    Path("b.txt.gz").write_bytes(gzip.compress(f"{other}\r\n\r\n{near_copy(first)}\n".encode()))
    result = cli("clean", "a.jsonl", "b.txt.gz", "--out", "out", "--keep-dropped", "--json").json
    assert (result["documents_in"], result["documents_out"], result["skipped"]) == (68, 64, {"empty_records": 1})
    assert result["dropped"] == {"exact_duplicate": 3, "near_duplicate": 1}
    kept, lines = rows_of(Path("out")), Path("a.jsonl").read_text().splitlines()
    assert kept[0] == {"text": first, "source_file": "a.jsonl", "source_row": 1, "document_number": 0}
    assert [json.loads(lines[row["source_row"] - 1])["text"] for row in kept] == [row["text"] for row in kept]
    assert [tuple(row.values()) for row in rows_of(Path("out/_dropped"))] == [
        (near_copy(first), "a.jsonl", 63, 61, "near_duplicate", 0),
        ("Hi", "a.jsonl", 66, 64, "exact_duplicate", 63),
        (other, "b.txt.gz", 1, 66, "exact_duplicate", 62),
        (near_copy(first), "b.txt.gz", 2, 67, "exact_duplicate", 0),
    ]
    assert len(list(Path("out").glob("part-*"))) > 3
    assert cleaned("exact", "a.jsonl", "b.txt.gz", duplicates="exact").dropped == {"exact_duplicate": 3}
    assert cleaned("all", "a.jsonl", "b.txt.gz", duplicates="keep").documents_out == 68


@pytest.mark.parametrize("name", ["a.txt", "a.parquet"])
def test_rows_are_counted_from_a_files_start_although_several_workers_share_it(name):
    texts = list(map(page, range(120)))
    Path("a.txt").write_text("\n\n".join(texts))
    pq.write_table(pa.table({"text": texts}), "a.parquet", row_group_size=25, compression="none")
    cleaned("out", name)
    assert [(row["source_row"], row["text"]) for row in rows_of(Path("out"))] == list(enumerate(texts, 1))
    assert len(list(Path("out").glob("part-*"))) > 3


def test_a_chain_of_near_copies_is_one_cluster_although_its_ends_differ():
    items = words(random.Random(0), 400)
    chain = [" ".join(items[start : start + 200]) for start in range(0, 200, 4)]
    assert cleaned("ends", write_records(Path("ends.jsonl"), [chain[0], chain[-1]])).documents_out == 2
    random.Random(1).shuffle(chain)
    assert cleaned("out", write_records(Path("chain.jsonl"), chain), keep_dropped=True, workers=5).documents_out == 1
    assert {row["duplicate_of"] for row in rows_of(Path("out/_dropped"))} == {0}


def test_all_steps_together_account_for_every_document_and_other_tools_read_the_folder(pages, make):
    import duckdb

    Path("test.csv").write_text(f'id,question,label\n1,"{" ".join(page(0).split()[:20])}",yes\n2,Why?,no\n')
    result = cleaned("out", pages, decontaminate="test.csv", **ALL_STEPS)
    kept, dropped = rows_of(Path("out")), rows_of(Path("out/_dropped"))
    assert sorted(row["document_number"] for row in kept + dropped) == list(range(100))
    assert (len(kept), len(dropped)) == (result.documents_out, sum(result.dropped.values()))
    assert {"contaminated", "min_words", "exact_duplicate", "near_duplicate"} <= result.dropped.keys()
    assert not any("office@" in row["text"] for row in kept + dropped)
    assert not any("the rights" in row["text"] for row in kept)
    assert result.edits["masked_emails"] >= result.edits["removed_repeated_lines"] > 5
    assert pq.read_table("out").schema.types[:2] == [pa.string(), pa.string()]
    assert pq.read_table("out").num_rows == len(kept) == len(duckdb.sql("from 'out/*.parquet'").fetchall())
    assert make("out", max_unknown=1).manifest.sources[0].documents == len(kept)


def test_a_line_is_repeated_only_among_the_documents_that_stay():
    texts = (
        [page(0)] * 5 + [f"{page(number)}\nAll rights reserved" for number in range(1, 40)] + ["All rights reserved"]
    )
    result = cleaned("out", write_records(Path("a.jsonl"), texts), repeated_lines=3)
    assert [row["text"] for row in rows_of(Path("out"))] == list(map(page, range(40)))
    assert result.dropped == {"exact_duplicate": 4, "only_repeated_lines": 1}


def test_kept_fields_keep_their_types_and_pages_say_where_they_came_from():
    fields = {"ID": [1, 2], "score": [1, 0.5], "ok": [True, None], "tags": [["a"], 7], "url": ["u", None], "x": "xy"}
    write_records(Path("a.jsonl"), ["One.", "Two."], **fields)
    Path("manual.md").write_text("# Title\n\nSome **bold** text.\n")
    with tarfile.open("docs.tar", "w") as archive:
        archive.add("manual.md")
    cleaned("out", "a.jsonl", "docs.tar", keep_fields=["id", "score", "ok", "tags"])
    table = pq.read_table("out").drop_columns(["source_row", "document_number"])
    assert table.to_pydict() == {
        "text": ["One.", "Two.", "Title\n\nSome bold text."],
        "source_file": ["a.jsonl", "a.jsonl", "docs.tar::manual.md"],
        "url": ["u", None, None],
        "ID": [1, 2, None],
        "score": [1.0, 0.5, None],
        "ok": [True, None, None],
        "tags": ['["a"]', "7", None],
    }


@pytest.mark.parametrize(("is_distributed", "hops"), [(True, 1), (True, 2), (False, 2)])
def test_neither_workers_nor_a_shuffle_nor_doing_each_step_twice_at_once_changes_a_byte(pages, is_distributed, hops):
    def twice(step, cleaning, send, key, values):
        cleaning = replace(cleaning, folders=Folders(cleaning.folders.location, is_distributed))
        with ThreadPoolExecutor(1) as pool:
            first = pool.submit(list, step(cleaning, send, key, values[::-1]))
            list(step(cleaning, send, key, values))
            return first.result()  # A runner passes on the outputs of one copy.

    cleaned("one", pages, workers=1, **ALL_STEPS)
    with running_on(calling(twice)), in_hops(hops):
        cleaned("many", pages, workers=7, **ALL_STEPS)
    assert files_of(Path("one")) == files_of(Path("many"))


@pytest.mark.parametrize("calls", [2, 9, 15, 24, 39])
def test_an_interrupted_cleaning_goes_on_to_the_same_bytes_and_reads_nothing_twice(pages, calls, make):
    left = iter(range(calls))

    def until_stopped(step, *arguments):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return step(*arguments)

    with mock.patch.object(read, "read_sound_files", wraps=read.read_sound_files) as reading:
        cleaned("whole", pages, **ALL_STEPS, workers=2)
        units = reading.call_count
        with running_on(calling(until_stopped)), pytest.raises(KeyboardInterrupt):
            cleaned("out", pages, **ALL_STEPS, workers=2)
        assert bool(list(Path("out").glob("part-*"))) == (calls == 39)
        if calls == 39:
            with refused("out is not finished.*same `maskmill clean`"):
                make("out")
            Path("out/part-000000.parquet").unlink()
        cleaned("out", pages, **ALL_STEPS, workers=3)
    assert (files_of(Path("out")), reading.call_count) == (files_of(Path("whole")), 2 * units)


def test_a_finished_output_is_kept_repaired_or_protected(pages, cli):
    command = ["clean", pages, "--out", "out", "--keep-dropped"]
    assert "Next: maskmill run out" in cli(*command).out
    before = files_of(Path("out"))
    assert "left as it is" in cli(*command).err
    pages.touch()
    assert "left as it is" in cli(*command).err
    Path("out/part-000001.parquet").write_bytes(before["part-000001.parquet"][::-1])
    assert "part-000001.parquet is damaged" in cli(*command).err
    assert "cleaned with no --filters. Choose another --out" in cli(*command, "--filters", "web").err
    assert "lies in --out" in cli("clean", "out", "--out", "out", "--overwrite").err
    write_records(pages, ["Other text."])
    assert "cleaned from other text" in cli(*command).err
    pages.write_text('{"text": "Fine."}\n{"text": \n')
    assert "pages.jsonl, line 2" in cli(*command, "--overwrite").err
    assert files_of(Path("out")) == before

    Path("out/notes.txt").write_text("Mine.")
    assert cli(*command, "--overwrite", "--on-error", "skip", "--max-skipped", 1, "--json").json["documents_out"] == 1
    assert sorted(files_of(Path("out"))) == ["_cleaning.json", "notes.txt", "part-000000.parquet"]


def test_each_version_of_the_record_opens_and_a_later_one_is_refused():
    for version in range(1, FORMAT_VERSION + 1):
        shutil.copytree(Path(__file__).parents[1] / f"stored/{version}/cleaned", "stored", dirs_exist_ok=True)
        Path("pages.txt").write_text("One page.\n\nAnother page.\n\nOne page.\n")
        before = files_of(Path("stored"))
        assert (cleaned("stored", "pages.txt").dropped, files_of(Path("stored"))) == ({"exact_duplicate": 1}, before)
    record = Path("stored/_cleaning.json")
    record.write_text(json.dumps({**json.loads(record.read_text()), "format_version": FORMAT_VERSION + 1}))
    with refused("a later maskmill"):
        cleaned("stored", "pages.txt")


def test_a_dry_run_has_the_counts_and_examples_and_writes_nothing(pages, cli, monkeypatch):
    command = ["clean", pages, "--out", "out", "--filters", "web"]
    tried, shown = cli(*command, "--dry-run", "--json").json, cli(*command, "--dry-run").out
    assert not Path("out").exists()
    assert {**tried, "examples": [], "out": "out"} == cli(*command, "--json").json
    assert ("Would keep" in shown, "pages.jsonl, row" in shown, "'The end'" in shown) == (True, True, True)

    monkeypatch.setattr(clean_driver, "_SAMPLE_BYTES", 32_000)
    Path("long.jsonl.gz").write_bytes(gzip.compress(write_records(Path("long"), [page(0)] * 5000).read_bytes()))
    for corpus, whole in ((pages, 100), ("long.jsonl.gz", 5000)):
        result = cleaned("other", corpus, dry_run=True)
        assert (result.is_sample, result.documents_in < whole, "in a sample" in str(result)) == (True, True, True)


def test_a_rule_that_takes_much_is_named_with_a_fix_that_works(cli):
    numbers = " " + " ".join(map(str, range(100, 130))) + "."
    write_records(Path("a.jsonl"), [page(seed) + numbers * (seed < 7) for seed in range(10)])
    warning = cli("clean", "a.jsonl", "--out", "out", "--filters", "web").err
    assert "drops 70% of the documents: 70% by min_letter_words" in warning
    assert "pass --rules min_letter_words=off or" in warning
    outcome = cli("clean", "a.jsonl", "--out", "all", "--filters", "web", "--rules", "min_letter_words=off")
    assert ("kept 10 of 10" in outcome.out, "Warning" in outcome.err) == (True, False)

    events = []
    assert cleaned("none", "a.jsonl", language="ja", listener=events.append).documents_out == 0
    assert Notice("No document is left.", warning=True) in events
    assert pq.read_table("none").column_names[0] == "text"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--rules min_words=3", "--rules has no effect without --filters web"),
        ("--filters web --rules min_word=3", "Did you mean min_words?"),
        ("--filters web --rules min_letter_words=80", "takes a share from 0 to 1"),
        ("--filters web --rules citations=2", "Write citations=on or citations=off"),
        ("--duplicates exact --similarity 0.8", "--similarity has no effect without --duplicates near"),
        ("--language german", "does not know 'german'. Use Wikipedia's codes, without a region: af "),
        ("--keep-fields title", "no input's first records have 'title'. Choose among 'text'"),
        ("--keep-fields source_file", "has a column 'source_file' of its own"),
        ("--decontaminate missing.txt", "missing.txt does not exist"),
        ("--decontaminate empty.txt", "--decontaminate: empty.txt holds no text"),
        ("--decontaminate broken.jsonl", "broken.jsonl, line 2: not valid JSON"),
    ],
)
def test_bad_settings_are_refused_and_leave_nothing(pages, cli, flags, message):
    Path("empty.txt").write_text("\n")
    Path("broken.jsonl").write_text('{"q": "Why?"}\n{"q"\n')
    outcome = cli("clean", pages, "--out", "out", *flags.split())
    assert (outcome.status, message in outcome.err, Path("out").exists()) == (2, True, False), outcome.err


def test_a_document_past_the_limit_is_refused_with_a_fix_that_works(monkeypatch):
    Path("one.txt").write_text(text := page(0, 30_000))
    assert (cleaned("whole", "one.txt").documents_out, rows_of(Path("whole"))[0]["text"]) == (1, text)
    monkeypatch.setattr(read, "RECORD_LIMIT", 1 << 20)
    with refused("one.txt: a document is over the limit of 1 MiB.*piece"):
        cleaned("out", "one.txt")
    cleaned("out", "one.txt", documents="piece")
    assert "\n".join(row["text"] for row in rows_of(Path("out"))) == text


@pytest.mark.beam
def test_beam_gives_the_same_bytes(pages):
    cleaned("beam", pages, workers=2, **ALL_STEPS)
    with running_on(this_process):
        cleaned("here", pages, **ALL_STEPS)
    assert files_of(Path("beam")) == files_of(Path("here"))


def test_a_spec_takes_rules_as_a_mapping():
    spec = CleanSpec(inputs="a", out="b", filters="WEB", rules={"min_words": 5, "citations": False})
    assert (spec.limits["min_words"], spec.limits["citations"], spec.limits["max_words"]) == (5, None, 100_000)
