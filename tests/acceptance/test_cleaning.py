"""`clean` on real text: against theory and datatrove, in other languages, and killed. pytest -s shows figures."""

import csv
import gzip
import json
import random
import re
import time
from collections import Counter

import numpy as np
import psutil
import pytest

from benchmarks.cleaning import ask_peers, pages_of
from maskmill.specs.cleaning import WEB_RULES
from maskmill_pipeline.cleaning.minhash import MinHash
from maskmill_pipeline.cleaning.texts import Texts
from tests.cleaning import cleaned, jaccard, rows_of, write_records
from tests.runs import started
from tests.samples import files_of
from tests.stages import running_on, this_process

pytestmark = pytest.mark.acceptance


@pytest.fixture(autouse=True)
def _without_beam(_beam_where_marked):
    with running_on(this_process):
        yield


def collection(data, name):
    lines = gzip.decompress((data / f"duplicates/{name}.jsonl.gz").read_bytes()).splitlines()
    return {row["id"]: row["text"] for row in map(json.loads, lines)}


@pytest.mark.parametrize("name", ["etcd_docs", "imdb_edits"])
def test_pairs_are_found_as_often_as_theory_says(data, name):
    """Pairs of one cluster share their luck, so the spread comes from 40 runs, each with other words for the same."""
    texts, minhash = collection(data, name), MinHash()
    with (data / f"duplicates/{name}_pairs.tsv").open() as file:
        pairs = list(csv.DictReader(file, delimiter="\t"))
    one, other = (np.array([list(texts).index(pair[side]) for pair in pairs]) for side in ("id_a", "id_b"))
    published = np.array([float(pair["jaccard"]) for pair in pairs])
    true = np.array([jaccard(texts[pair["id_a"]], texts[pair["id_b"]]) for pair in pairs])

    def found_with(letters):
        swapped = Texts.of_strings([text.lower().translate(letters) for text in texts.values()])
        keys = minhash.band_keys(minhash.signatures(swapped.data, swapped.offsets))
        return (keys[one] == keys[other]).any(axis=1)

    consonants = list(map(ord, "bdfhjkmpqvwx"))
    runs = np.array(
        [
            found_with(dict(zip(consonants, random.Random(seed).sample(consonants, 12), strict=True)))
            for seed in range(40)
        ]
    )
    found = found_with({})
    for low, high in ((0, 0.5), (0.5, 0.6), (0.6, 0.7), (0.7, 0.8), (0.8, 0.9), (0.9, 1.01), (0, 1.01)):
        among = (low <= true) & (true < high)
        expected, counts = minhash.chance(true[among]).sum(), runs[:, among].sum(axis=1)
        print(
            name,
            low,
            high,
            among.sum(),
            f"theory {expected:.1f}",
            found[among].sum(),
            f"{counts.mean():.1f} ± {counts.std():.1f}",
        )
        assert abs(counts.mean() - expected) <= 3.5 * counts.std() / 40**0.5 + 0.5
        assert abs(found[among].sum() - expected) <= 3.5 * counts.std() + 1
    print(name, f"theory for the published similarities {minhash.chance(published).sum():.1f}")


def english_documents(data):
    articles = re.split(r"\n(?= = [^=].* = \n)", (data / "text/wikitext2-valid.txt").read_text())
    return {
        "reviews": [text for name, text in collection(data, "imdb_edits").items() if name.endswith("-b")],
        "markdown": list(dict.fromkeys(collection(data, "etcd_docs").values())),
        "wikipedia": [text for text in articles if text.strip()],
        "manuals": pages_of(data / "text/english.txt.xz", 8_000_000),
    }


def test_the_filters_agree_with_datatroves(data, tmp_path):
    """The documents on which they differ are left in differences.jsonl."""
    documents, are_equal, differing = 0, [], []
    for name, texts in english_documents(data).items():
        corpus = write_records(tmp_path / f"{name}.jsonl", texts := [text.strip() for text in texts])
        cleaned(out := tmp_path / name, corpus, filters="web", duplicates="keep", keep_dropped=True)
        ours = sorted(rows_of(out) + rows_of(out / "_dropped"), key=lambda row: row["document_number"])
        verdicts = Counter()
        for text, row, theirs in zip(texts, ours, ask_peers("verdicts", corpus), strict=True):
            reasons = row.get("drop_reason"), theirs["reason"]
            verdicts["both drop" if all(reasons) else reasons if any(reasons) else "both keep"] += 1
            if not any(reasons):
                are_equal.append(row["text"] == theirs["text"])
            elif not all(reasons):
                differing.append((text, reasons))
        documents += len(texts)
        print(name, len(texts), dict(verdicts))
    write_records(tmp_path / "differences.jsonl", [text for text, _ in differing], why=[why for _, why in differing])
    print(f"{len(differing)} of {documents} differ; {sum(are_equal)} of {len(are_equal)} texts equal")
    assert len(differing) <= 0.02 * documents
    assert sum(are_equal) >= 0.98 * len(are_equal) > 1000


@pytest.mark.parametrize("locale", ["de-DE", "ru-RU", "zh-CN", "ja-JP", "ar-MA"])
def test_other_languages_are_known_and_are_spared_the_english_rules(data, tmp_path, locale):
    corpus = data / f"text/handbook-{locale}.txt"
    known = cleaned(tmp_path / "known", corpus, language=locale[:2], duplicates="keep")
    filtered = cleaned(tmp_path / "filtered", corpus, filters="web", duplicates="keep")
    print(locale, known.documents_in, "known", known.documents_out, filtered.dropped, filtered.edits)
    assert known.documents_out >= 0.95 * known.documents_in
    assert not filtered.dropped.keys() & list(WEB_RULES)[list(WEB_RULES).index("min_words") :]
    assert filtered.documents_out >= 0.9 * filtered.documents_in


def test_a_test_set_takes_its_reviews_and_their_edits_and_no_manual(data, tmp_path):
    test_set = data / "tasks/imdb/train.tsv.gz"
    reviews = cleaned(
        tmp_path / "a", data / "duplicates/imdb_edits.jsonl.gz", decontaminate=test_set, keep_fields="id"
    )
    manual = cleaned(tmp_path / "b", data / "duplicates/etcd_docs.jsonl.gz", decontaminate=test_set)
    print(reviews, manual, sep="\n")
    assert sum(row["id"].endswith("-a") for row in rows_of(tmp_path / "a")) <= 3  # So many are not in the test set.
    assert (reviews.dropped["contaminated"] > 3300, "contaminated" in manual.dropped) == (True, False)


def test_a_cleaning_killed_in_each_stage_ends_with_the_bytes_of_an_unbroken_one(data, tmp_path):
    corpus = write_records(tmp_path / "pages.jsonl", pages_of(data / "text/english.txt.xz", 40_000_000))
    cleaned(tmp_path / "whole", corpus, filters="web", repeated_lines=3, keep_dropped=True)
    command = ["-m", "maskmill_cli", "clean", corpus, "--filters=web", "--repeated-lines=3", "--keep-dropped"]
    work = tmp_path / "killed/.maskmill-work"
    for number, stage in enumerate(("scanned", "judged", "links", "line-counts", "written")):
        with started(*command, "--out", work.parent, "--workers", 1 + number % 3) as process:
            while not any((work / stage).glob("0*")):
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.002)
            victims = [psutil.Process(process.pid), *psutil.Process(process.pid).children()]
            victims[number % 2].kill()
            process.communicate(timeout=60)
            psutil.wait_procs(victims, 5)
        assert not (work.parent / "_cleaning.json").exists()
    with started(*command, "--out", work.parent) as process:
        assert "Going on with the unfinished attempt" in process.communicate()[1]
    assert files_of(work.parent) == files_of(tmp_path / "whole")
