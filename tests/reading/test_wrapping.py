"""Hard-wrapped prose: the warning, and the flag that it names."""

import json
import textwrap

import pytest

from maskmill import PrepareSpec
from maskmill_pipeline import forecast
from tests.corpora import read
from tests.corpus_files import SENTENCES, write
from tests.refusals import refused

PARAGRAPHS = [" ".join(SENTENCES[(start + at) % 3] for at in range(2 + start % 5)) for start in range(30)]
BOOK = "\n\n".join(textwrap.fill(paragraph, 70) for paragraph in PARAGRAPHS)


@pytest.mark.parametrize("split_size", [500, 1 << 20])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_paragraphs_come_back_whole_from_text_and_from_records(tmp_path, split_size, line_end):
    book, expected = BOOK.replace("\n", line_end), [f"{paragraph}\n" for paragraph in PARAGRAPHS]
    assert read(write(tmp_path, {"a.txt": book}), split_size, join_lines=True) == expected
    assert read(write(tmp_path, {"a.jsonl": json.dumps({"text": book})}), join_lines=True) == ["".join(expected)]


def test_headings_lists_and_indented_paragraphs_keep_their_lines(tmp_path):
    lines = [
        "Chapter One",
        "The miller, who had come a long way that day, was a well-",
        "known man in",
        "Leeds.",
        "A Longer Heading That Has a Rule Under It",
        "=========================================",
        "He carried all of these things on his back, and more of them:",
        "- a sack of flour, which he had ground on the day before he",
        "  left",
        "2. a lamp, which he had borrowed from the old village doctor.",
        "    Then he slept.",
        "",
        "磨坊主那天走了很远的路，他是村子里很有名的",
        "人。",
    ]
    joined = [lines[0], f"{lines[1]}known man in", *lines[3:7], f"{lines[7]} left", lines[9], "Then he slept.", ""]
    expected = ["\n".join(joined), f"{lines[-2]}人。\n"]
    assert read(write(tmp_path, {"a.txt": "\n".join(lines)}), join_lines=True) == expected


def test_the_warning_names_the_flag_and_only_for_wrapped_text(tmp_path, vocab):
    def warnings(text, **settings):
        path = write(tmp_path, {"a.txt": text})
        spec = PrepareSpec(inputs=path, tokenizer=vocab, out=tmp_path / "out", max_unknown=1, **settings)
        return [warning for warning in forecast(spec).warnings if "hard-wrapped" in warning]

    assert warnings(BOOK)[0].endswith("unless you pass --join-lines.")
    assert not warnings(BOOK, join_lines=True)
    assert not warnings("\n\n".join(PARAGRAPHS).replace(". ", ".\n"))
    words = " ".join(SENTENCES).lower().replace(".", "").split()
    bare = [" ".join(words[: 5 + 7 * number % 31]) + "\n" * (1 + (number % 5 == 0)) for number in range(200)]
    assert not warnings("".join(bare))
    with refused("--join-lines joins the lines that --documents line would part"):
        PrepareSpec.parse({"inputs": "a", "tokenizer": "b", "out": "c", "join_lines": True, "documents": "line"})
