import bz2
import gzip
import itertools
import lzma
import re

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskmill.corpus.faults import Faults
from maskmill.corpus.formats import FORMATS
from maskmill.events import ignore
from maskmill.specs.data import CorpusSettings
from maskmill_pipeline.corpus.files import find_inputs
from maskmill_pipeline.corpus.text.lines import InvalidUtf8Error, LineCleaner
from maskmill_pipeline.corpus.text.pieces import PIECE_BYTES, PieceCutter
from tests.corpora import documents_of, pieces_of, read, read_skipping
from tests.refusals import refused

SPACES = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\ufeff"
messy_text = st.lists(st.sampled_from([*"ab é字😀\x00", "long enough text", *SPACES, "\n", "\n", "\r\n", "\n\n"])).map(
    "".join
)
modes = st.sampled_from(["blank-line", "line", "file"])


def plain_documents(text, mode="blank-line"):
    """What the kernel must compute."""
    lines = [line.strip(SPACES) for line in re.split(r"\r*\n|\r", text)]
    if mode == "blank-line":
        groups = [list(group) for filled, group in itertools.groupby(lines, bool) if filled]
    else:
        groups = [[line] for line in lines if line] if mode == "line" else [list(filter(None, lines))]
    return ["".join(f"{line}\n" for line in group) for group in groups if group]


def plain_documents_with_layout(text, mode):
    """What the kernel must compute where blank lines and indentation stay."""
    documents, gap = [], ""
    for line in re.split(r"\r*\n|\r", text):
        if not (content := line.strip(SPACES)):
            gap += f"{line}\n"
            continue
        indent, _, trailing = line.partition(content)
        if not documents or mode == "line" or (mode == "blank-line" and gap.count("\n") > 1):
            documents.append("")
            gap = ""
        documents[-1] += (gap + indent).replace("\ufeff", "") + content
        gap = f"{trailing}\n"
    return [f"{document}\n" for document in documents]


def cut(data, block_size, mode="blank-line", keep_layout=False):
    cleaner, cutter = LineCleaner(mode, Faults(skip=False), keep_layout), PieceCutter()
    batches = [cutter.feed(cleaner.feed(data[at : at + block_size])) for at in range(0, len(data), block_size)]
    return [*batches, cutter.feed(cleaner.feed(b"", final=True))]


@given(messy_text, st.integers(1, 40), modes)
def test_normalised_text_matches_the_plain_twin_for_any_block_size(text, block_size, mode):
    batches, expected = cut(text.encode(), block_size, mode), plain_documents(text, mode)
    assert documents_of(batches) == expected
    assert sum(batch.lines for batch in batches) == "".join(expected).count("\n")


@given(messy_text, st.integers(1, 40), modes)
def test_text_with_its_layout_matches_the_plain_twin_for_any_block_size(text, block_size, mode):
    batches = cut(text.encode(), block_size, mode, keep_layout=True)
    assert documents_of(batches) == plain_documents_with_layout(text, mode)
    assert sum(batch.lines for batch in batches) == "".join(plain_documents(text, mode)).count("\n")


@given(
    st.lists(st.sampled_from(b"a\n\x80\x8f\x90\x9f\xa0\xbf\xc0\xc2\xe0\xe1\xed\xf0\xf4\xf5"), max_size=6).map(bytes),
    st.integers(1, 9),
    st.booleans(),
)
def test_utf8_is_judged_as_python_judges_it(data, block_size, keep_layout):
    try:
        data.decode()
    except UnicodeDecodeError as error:
        offset = error.start
        with pytest.raises(InvalidUtf8Error) as caught:
            cut(data, block_size, keep_layout=keep_layout)
        assert caught.value.offset == offset
    else:
        assert documents_of(cut(data, block_size)) == plain_documents(data.decode())


@given(messy_text, st.integers(1, 30), modes, st.sampled_from(["utf-8", "utf-8-sig"]))
def test_no_document_is_lost_or_doubled_at_any_split_size(tmp_path, text, split_size, mode, encoding):
    text = text.replace("\x00", "x")
    (tmp_path / "a.txt").write_bytes(text.encode(encoding))
    assert read(tmp_path / "a.txt", split_size, documents=mode) == plain_documents(text, mode)


@pytest.mark.parametrize("unit", ["a line of text\n", "word ", "字"])
def test_a_long_document_is_cut_into_bounded_pieces_wherever_it_starts(unit):
    long = unit * (1_000_000 // len(unit.encode())) + "end\n"
    alone = list(pieces_of(cut(long.encode(), 1 << 20)))
    shifted = list(pieces_of(cut(f"short\n\n{long}".encode(), 7001)))[1:]
    assert [(text, row.tolist()) for text, row in alone] == [(text, row.tolist()) for text, row in shifted]
    assert "".join(text for text, _ in alone) == long
    assert all(PIECE_BYTES / 2 <= row["bytes"] <= 2 * PIECE_BYTES for _, row in alone)
    assert all(text.endswith(unit.rstrip(" ")) for text, _ in alone[:-1])


def test_a_documents_hash_covers_all_of_it():
    base = b"some words\n" * 30_000
    variants = [base, b"S" + base[1:], base[:-2] + b"S\n", base + b"\x00"]
    assert len({int(np.concatenate([b.table for b in cut(v, 1 << 20)])["hash"][-1]) for v in variants}) == 4


SAMPLE = "First line é.\nSecond\u2028line.\n\n第二 document.\nIts end.\n"
SAVED = {
    "bom": SAMPLE.encode("utf-8-sig"),
    "crlf": SAMPLE.replace("\n", "\r\n").encode(),
    "cr": SAMPLE.replace("\n", "\r").encode(),
    "cr-cr-lf": SAMPLE.replace("\n", "\r\r\n").encode(),
    "spaces": SAMPLE.replace("\n", " \t\n").encode(),
    "no-last-newline": SAMPLE.rstrip().encode(),
    **{name: SAMPLE.encode(name) for name in ("utf-16", "utf-16-le", "utf-16-be", "utf-32")},
    "gzip": gzip.compress(SAMPLE[:9].encode()) + gzip.compress(SAMPLE[9:].encode()),
    "gzip-utf-16": gzip.compress(SAMPLE.encode("utf-16")),
    "bzip2": bz2.compress(SAMPLE.encode()),
    "xz": lzma.compress(SAMPLE.encode()),
    "zstd": pa.compress(SAMPLE.encode(), "zstd", asbytes=True),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_reads_as_the_clean_one(tmp_path, name):
    (tmp_path / "A.TXT").write_bytes(SAVED[name])
    assert read(tmp_path / "A.TXT", 16) == ["First line é.\nSecond\u2028line.\n", "第二 document.\nIts end.\n"]


@pytest.mark.parametrize("name", ["gzip", "bzip2", "xz", "zstd"])
def test_a_cut_off_archive_is_refused(tmp_path, name):
    (tmp_path / "a").write_bytes(SAVED[name][:-6])
    with refused("/a is damaged or cut off"):
        read(tmp_path / "a")


@pytest.mark.parametrize("split_size", [10, 1000])
def test_undecodable_bytes_are_placed_and_the_named_fix_works(tmp_path, split_size):
    (tmp_path / "a.txt").write_bytes("one\n\ntwo\n\nthree\n\ncafé\n".encode("cp1252"))
    with refused(r"a.txt, line 7 \(byte 20\): not valid UTF-8.*--encoding cp1252"):
        read(tmp_path / "a.txt", split_size)
    assert read(tmp_path / "a.txt", split_size, encoding="cp1252")[-1] == "café\n"


def test_a_file_ends_its_last_document_and_strays_are_skipped(tmp_path):
    for name in ["b.txt", "a/z.txt", ".DS_Store", ".git/config", "Thumbs.db", "c[1].txt"]:
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_text(name)
    (tmp_path / "in/a/loop").symlink_to(tmp_path / "in")
    assert read(tmp_path / "in") == ["a/z.txt\n", "b.txt\n", "c[1].txt\n"]
    assert read(tmp_path / "in/*.txt") == ["b.txt\n", "c[1].txt\n"]
    assert read(tmp_path / "in/c[1].txt") == ["c[1].txt\n"]


def test_held_out_files_and_our_own_output_are_not_training_input(tmp_path):
    for name in ["a.txt", "held.txt", "out/manifest.json"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("text")
    train, held_out = find_inputs([str(tmp_path)], [str(tmp_path / "held.txt")], str(tmp_path / "out"), ignore)
    assert (list(train.files), list(held_out.files)) == ([str(tmp_path / "a.txt")], [str(tmp_path / "held.txt")])


@pytest.mark.parametrize("split_size", [10, 1000])
def test_undecodable_bytes_are_skipped_on_request_and_counted(tmp_path, split_size):
    (tmp_path / "a.txt").write_bytes(b"one\xff\n\ntwo \xc3\xa9\n\nthree\xe2\x82")
    assert read_skipping(tmp_path / "a.txt", split_size) == (["one\n", "two é\n", "three\n"], {"undecodable_bytes": 3})


def test_a_fault_in_utf16_is_placed(tmp_path):
    (tmp_path / "a.txt").write_bytes("one\ntwo\n".encode("utf-16") + b"\x00\xdc" + "three".encode("utf-16-le"))
    with refused(r"line 3 \(byte 18\): not valid UTF-16"):
        read(tmp_path / "a.txt")
    assert read_skipping(tmp_path / "a.txt") == (["one\ntwo\nthree\n"], {"undecodable_bytes": 2})


def test_what_comes_before_the_cut_in_an_archive_can_be_used(tmp_path):
    text = "".join(f"document {number}\n\n" for number in range(20_000))
    packed = gzip.compress(text.encode())
    (tmp_path / "a.gz").write_bytes(packed[: len(packed) // 2])
    documents, counts = read_skipping(tmp_path / "a.gz")
    assert counts == {"cut_off_files": 1}
    assert documents[:9000] == plain_documents(text)[:9000]


def test_pieces_become_documents_on_request(tmp_path):
    text = "".join(f"word{number} " for number in range(100_000)) + "end\n"
    (tmp_path / "a.txt").write_text(text + "\nshort\n")
    documents = read(tmp_path / "a.txt", documents="piece")
    assert (len(documents) > 10, "".join(documents[:-1]), documents[-1]) == (True, text, "short\n")


def test_a_readme_is_text_only_among_text(tmp_path):
    (tmp_path / "README.md").write_text("About")
    (tmp_path / "a.txt").write_text("Text")
    assert read(tmp_path) == ["About\n", "Text\n"]
    (tmp_path / "a.txt").rename(tmp_path / "a.csv").write_text("text\nText")
    assert read(tmp_path) == ["Text\n"]


def test_the_choices_of_input_format_are_the_table_of_formats():
    choices = CorpusSettings.model_json_schema()["properties"]["input_format"]["anyOf"][0]["enum"]
    assert set(choices) == FORMATS.keys()
