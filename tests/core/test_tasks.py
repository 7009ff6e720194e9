"""Reading a labelled file: its kind, its fields, its faults and its folds."""

import csv
import gzip
import io
import json
import re

import numpy as np
import pandas as pd
import pytest

from maskmill import InputError
from maskmill.specs.tasks import TaskSettings
from maskmill.tasks.reading import read_task

LABELLED = [(f"Row {number}, which has some words", ["yes", "no", "maybe"][number % 3]) for number in range(30)]


def table(header, rows, separator=",", line_end="\n"):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=line_end).writerows([header, *rows] if header else rows)
    return text.getvalue()


def pairs(label):
    return [(f"The first text of {n}", f"The second text of {n}", *label(n)) for n in range(30)]


@pytest.fixture
def read(tmp_path):
    def read(content, name="task.csv", test=None, **settings):
        (path := tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        if test:
            (tmp_path / f"test-{name}").write_text(test)
        read.notices = []
        test_path = test and str(tmp_path / f"test-{name}")
        return read_task(str(path), test_path, TaskSettings(**settings), 0, read.notices.append)

    return read


def warnings_of(read):
    return " ".join(notice.message for notice in read.notices if notice.warning)


FRAME = pd.DataFrame(LABELLED, columns=["text", "label"])
SAVED = {
    "plain.csv": table(["text", "label"], LABELLED),
    "excel.csv": "\ufeffMy labels;\r\n;\r\n" + table(["Text", "LABEL"], LABELLED, ";", "\r\n") + ";\r\n",
    "bare.tsv": table(None, [(number, *row) for number, row in enumerate(LABELLED)], "\t"),
    "unicode.txt": table(["verdict", "review"], [row[::-1] for row in LABELLED], "\t").encode("utf-16"),
    "indexed.csv.gz": gzip.compress(FRAME.to_csv().encode()),
    "lines.jsonl": FRAME.to_json(orient="records", lines=True),
    "columns.json": FRAME.to_json(),
    "split.json": FRAME.to_json(orient="split", index=False),
    "nested.json": json.dumps({"version": 1, "data": FRAME.to_dict("records")}, indent=1),
    "table.parquet": FRAME.to_parquet(),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_gives_the_same_rows_however_it_was_saved(read, name):
    task = read(SAVED[name], name)
    assert (task.kind, [(*row.texts, row.label) for row in task.rows]) == ("classification", LABELLED)
    assert "classification, with text in" in read.notices[0].message


@pytest.mark.parametrize(
    ("header", "label", "kind"),
    [
        (["premise", "hypothesis", "label"], lambda n: [n % 3], "classification"),
        (["question1", "question2", "is_duplicate"], lambda n: [n % 2], "classification"),
        (["sentence1", "sentence2", "score", "source"], lambda n: [n % 5, "ab"[n % 2]], "regression"),
        (["sentence1", "sentence2", "score"], lambda n: [f"{n % 5},5"], "regression"),
        (["text_a", "text_b", "label"], lambda n: [n / 8], "regression"),
        (["query", "passage"], lambda n: [], "retrieval"),
        (["query", "passage", "label"], lambda n: [n % 2], "classification"),
        (["sentence_good", "sentence_bad", "UID"], lambda n: [n % 4], "minimal-pairs"),
    ],
)
def test_the_kind_follows_from_the_fields(read, header, label, kind):
    task = read(table(header, pairs(label)))
    assert (task.kind, task.fields["text_field"]) == (kind, header[:2])


@pytest.mark.parametrize(
    ("header", "label", "message", "fix"),
    [
        (["text1", "text2", "label"], lambda n: [n % 6], "may name classes, or measure", {"kind": "regression"}),
        (["text1", "text2", "a", "b"], lambda n: [n % 2, n % 3], "plainly the label", {"label_field": "a"}),
        (["title", "story", "label"], lambda n: [n % 2], "plainly the text", {"text_field": ["title", "story"]}),
        (["text1", "text2"], lambda n: [], "kind='retrieval'", {"kind": "retrieval", "text_field": ["1", "2"]}),
    ],
)
def test_two_readings_are_asked_about_and_the_fix_works(read, header, label, message, fix):
    with pytest.raises(InputError, match=message):
        read(table(header, pairs(label)))
    assert read(table(header, pairs(label)), **fix).rows[0].texts == pairs(label)[0][:2]


def test_conll_is_known_by_its_tags_in_any_of_its_forms(read):
    sentences = [[(f"w{n}", "B-PER"), ("#", "O"), ("New,York", "B-LOC"), ('"', "O")] for n in range(6)]
    expected = [tuple(zip(*sentence, strict=True)) for sentence in sentences]
    as_2003 = "\n\n".join("\n".join(f"{word} NN {tag}" for word, tag in own) for own in sentences)
    with_tabs = "\r\n\t\r\n".join("\r\n".join(map("\t".join, own)) for own in sentences)
    as_json = "\n".join(json.dumps({"tokens": words, "ner_tags": tags}) for words, tags in expected)
    files = {"a.txt": f"-DOCSTART- -X- O\n\n{as_2003}", "b.tsv": with_tabs, "c.jsonl": as_json}
    files["d.tsv"] = table(["tokens", "tags"], [map(" ".join, own) for own in expected], "\t")
    for name, text in files.items():
        task = read(text, name)
        assert (task.kind, [(row.texts, row.label) for row in task.rows]) == ("tagging", expected)
    with pytest.raises(InputError, match="line 6: a word or its tag is missing"):
        read(with_tabs.replace("w1\tB-PER", "w1"), "d.conll")


def test_a_missing_label_is_placed_and_can_be_left_out(read):
    text = table(["text", "label"], [*LABELLED, ("Nobody has labelled this", ""), ("Nor has anybody this", "#N/A")])
    with pytest.raises(InputError, match=r"line 32: the label \('label'\) is missing.*on_error='skip'"):
        read(text)
    assert len(read(text, on_error="skip").rows) == 30
    assert "Left out 2 of 32 rows" in warnings_of(read)


@pytest.mark.parametrize(
    ("rows", "test", "message"),
    [
        ([(text, "yes") for text, _ in LABELLED], None, "only one class, 'yes'"),
        ([(text, text[:6]) for text, _ in LABELLED], None, "no two rows have the same label"),
        (LABELLED[:4], None, "4 different rows, too few for folds=5"),
        ([], None, "has no rows"),
        (LABELLED, LABELLED, "30 of the 30 rows of"),
        (LABELLED, [("One new text", -1), ("Another", -1)], "Every label in"),
        (LABELLED, [("One new text", 0), ("Another", 1)], "lacks: '0', '1'"),
    ],
)
def test_a_task_that_can_tell_nothing_is_refused(read, rows, test, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(table(["text", "label"], rows), test=test and table(["text", "label"], test))


def test_test_rows_that_stand_in_training_are_not_learned_from(read):
    test = [("no", "A new text"), (LABELLED[3][1], LABELLED[3][0].upper()), ("never", "One with a new label")]
    task = read(table(["text", "label"], LABELLED), test=table(["Label", "Text"], test))
    ((train, tested),) = task.folds
    assert [task.rows[row].texts[0] for row in train] == [text for text, _ in LABELLED if text != LABELLED[3][0]]
    assert [(task.rows[row].label, *task.rows[row].texts) for row in tested] == test
    assert re.search(r"1 of the 3 rows .* \(the first at line 3\).* lacks: 'never'", warnings_of(read))


def test_labels_that_may_be_slips_are_warned_of(read):
    task = read(table(["text", "label"], [*LABELLED, ("In capitals", "Yes"), ("Spaces", " no "), ("From R", "NA")]))
    assert task.classes == ["NA", "Yes", "maybe", "no", "yes"]
    assert re.search("the label 'NA', which counts as a class.* only in case.*'yes', 'Yes'", warnings_of(read))


def test_folds_test_each_row_once_with_its_copies_and_an_even_share_of_each_class(read):
    task = read(table(["text", "label"], LABELLED * 2))
    assert task.tested.tolist() == list(range(60))
    for train, test in task.folds:
        assert not {task.rows[row].texts for row in train} & {task.rows[row].texts for row in test}
        assert np.bincount(task.targets[test]).tolist() == [4, 4, 4]


def test_a_group_stays_in_one_fold(read):
    rows = [(*row, number // 4) for number, row in enumerate(LABELLED)]
    task = read(table(["text", "verdict", "Patient ID"], rows), split_by="patient_id", folds=4)
    assert len(set(task.groups)) == 8
    assert all(not set(train // 4) & set(test // 4) and len(test) >= 6 for train, test in task.folds)
