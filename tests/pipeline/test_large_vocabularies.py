"""WordPiece vocabularies that fill the trie."""

import random

import numpy as np
import pytest

from maskmill.tokenizer.kinds import BERT_SPECIAL_TOKENS, wordpiece
from maskmill_pipeline.tokenizing import make_engine
from maskmill_pipeline.tokenizing.library import LibraryEngine
from maskmill_pipeline.tokenizing.wordpiece.engine import WordPieceEngine
from tests.peers import library_ids


@pytest.mark.parametrize(("count", "encoder_type"), [(6500, WordPieceEngine), (8500, LibraryEngine)])
def test_a_vocabulary_of_megabytes_is_compiled_while_its_trie_fits(count, encoder_type):
    draw = random.Random(0)
    words = [draw.randbytes(500).hex() for _ in range(count)]  # Nearly every byte is a node of its own.
    vocabulary = {token: index for index, token in enumerate([*BERT_SPECIAL_TOKENS.values(), *words, "##s"])}
    tokenizer = wordpiece(vocabulary, BERT_SPECIAL_TOKENS, lowercase=True, strip_accents=True)
    tokenizer.backend.model.max_input_chars_per_word = 2000
    lines = [*words[::40], f"{words[-1]}s {words[0][:-1]}"]
    text = np.frombuffer("".join(f"{line}\n" for line in lines).encode(), np.uint8).copy()
    encoder = make_engine(tokenizer)
    assert type(encoder) is encoder_type
    ids, _ = encoder.encode(text, np.array([0, len(text)]))
    assert ids.tolist() == library_ids(tokenizer.backend, lines, tokenizer.vocab_size)
