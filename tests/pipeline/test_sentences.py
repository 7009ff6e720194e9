import numpy as np
import pytest
from hypothesis import given

from maskmill.numeric.arrays import offsets_of
from maskmill_pipeline.corpus.text.sentences import find_cuts, have_several_sentences
from tests.strategies import unicode_lines


def as_pieces(texts):
    data = [text.encode() for text in texts]
    return np.frombuffer(b"".join(data), np.uint8).copy(), offsets_of(np.array(list(map(len, data)), np.int64))


@pytest.mark.parametrize(
    "marked",
    [
        "It rained.| We stayed in!| Why?| Nobody knows...| The end.",
        'He said "Stop."| "No," I said.| (It was late.)| Then we left.',
        "Dr. Smith met J. R. Jones, e.g. Monday, in the U.S. Army (cf. Fig. 2).| It was 3.5 km. away in 1999.| Yes.",
        "Am 3. Mai kam z.B. Anna.| Übrigens ging sie.",
        "Это дом.| Он большой, т.е. очень. см. Рис. 1.",
        "see example.com. and os.path.Join or main.c for more",
        "the cat sat .| then it left .",
        "今天下雨。|我们在家！|为什么？|“不知道。”|他说。",
        "「こんにちは。」と彼は言った。|それだけです。",
        "यह घर है।| वह बड़ा है।",
        "هل أنت هنا؟| نعم.",
        "First line.\nSecond line。\nThird.",
    ],
)
def test_sentences_end_where_a_reader_would_say(marked):
    text, offsets = as_pieces([marked.replace("|", "") + "\n"])
    assert "|".join(part.tobytes().decode() for part in np.split(text, find_cuts(text, offsets))) == marked + "\n"


@given(unicode_lines)
def test_cuts_depend_on_their_piece_alone_and_scan_agrees(lines):
    texts = [f"{line}. A" + "\n" * (len(line) % 2) for line in lines]
    text, offsets = as_pieces(texts)
    alone = [find_cuts(*as_pieces([one])) for one in texts]
    assert find_cuts(text, offsets).tolist() == [
        cut + at for at, cuts in zip(offsets, alone, strict=False) for cut in cuts
    ]
    assert have_several_sentences(text, offsets, True).tolist() == [len(cuts) > 0 for cuts in alone]
