"""Encoding through `tokenizers` itself: right for every tokenizer, and slow."""

import copy
import itertools
import json
from collections.abc import Sequence

import numpy as np
import tokenizers

from maskmill.numeric.arrays import Array, offsets_of
from maskmill.tokenizer.base import Tokenizer
from maskmill_pipeline.corpus.text.lines import LF
from maskmill_pipeline.corpus.text.sentences import NO_CUTS
from maskmill_pipeline.tokenizing.sharing import once_per_tokenizer

_BATCH_BYTES = 1 << 19


def hidden_tokens(tokenizer: Tokenizer) -> set[str]:
    """Return the special tokens that no text may give."""
    special = {tokenizer.tokens[index] for index in tokenizer.control_ids}
    return special - {getattr(tokenizer.backend.model, "unk_token", None)}


@once_per_tokenizer
def backend_for_text(tokenizer: Tokenizer) -> tokenizers.Tokenizer:
    """Return the tokenizer with its special tokens renamed, as a model such as Unigram would find "</s>" in text."""
    definition = copy.copy(tokenizer.definition)
    model = definition["model"] = copy.copy(definition["model"])
    if model["type"] == "BPE":  # Its merges name tokens, and none of them makes a special one.
        return tokenizer.backend
    hidden = hidden_tokens(tokenizer)

    def renamed(token: str) -> str:
        return f"\r{token}" if token in hidden else token

    if isinstance(model["vocab"], list):
        model["vocab"] = [[renamed(token), score] for token, score in model["vocab"]]
    else:
        model["vocab"] = {renamed(token): index for token, index in model["vocab"].items()}
    definition["added_tokens"] = [
        {**added, "content": renamed(added["content"])} for added in definition["added_tokens"]
    ]
    backend = tokenizers.Tokenizer.from_str(json.dumps(definition))
    backend.encode_special_tokens = True
    return backend


class LibraryEngine:
    def __init__(self, tokenizer: Tokenizer, mark_words: bool = False, whole_pieces: bool = False) -> None:
        self._tokenizer, self._mark_words, self._whole_pieces = tokenizer, mark_words, whole_pieces
        self._line_end = tokenizer.vocab_size

    def encode(self, text: Array, offsets: Array, cuts: Array = NO_CUTS) -> tuple[Array, Array]:
        encoded, lengths = [np.empty(0, np.int32)], [np.empty(0, np.int64)]
        firsts = np.unique(offsets[:-1] // _BATCH_BYTES, return_index=True)[1]
        for first, last in itertools.pairwise([*firsts, len(offsets) - 1]):
            start, end = offsets[first], offsets[last]
            inside = cuts[np.searchsorted(cuts, start) : np.searchsorted(cuts, end)]
            ids, id_offsets = self._encode_batch(text[start:end], offsets[first : last + 1] - start, inside - start)
            encoded.append(ids)
            lengths.append(np.diff(id_offsets))
        return np.concatenate(encoded), offsets_of(np.concatenate(lengths))

    def _encode_batch(self, text: Array, offsets: Array, cuts: Array) -> tuple[Array, Array]:
        """Encode each line whole and only then mark its cuts, so that a cut changes no id."""
        bounds = np.unique(offsets) if self._whole_pieces else np.union1d(offsets, np.flatnonzero(text == LF) + 1)
        ended = text[bounds[1:] - 1] == LF
        data, spans = text.tobytes(), zip(bounds[:-1].tolist(), (bounds[1:] - ended).tolist(), strict=True)
        lines = [data[start:end].decode() for start, end in spans]
        backend = backend_for_text(self._tokenizer)
        encode = backend.encode_batch if self._mark_words or len(cuts) else backend.encode_batch_fast
        encodings = encode(lines, add_special_tokens=False)
        starts = offsets_of(np.fromiter(map(len, encodings), np.int64))
        ids = np.fromiter(itertools.chain.from_iterable(encoding.ids for encoding in encodings), np.int32)
        if self._mark_words:
            words = np.fromiter(itertools.chain.from_iterable(encoding.word_ids for encoding in encodings), np.int32)
            continues = np.append(np.diff(words, prepend=-1) == 0, False)
            continues[starts] = False
            ids[continues[:-1]] += self._line_end + 1

        cut_lines = np.searchsorted(bounds, cuts, side="right") - 1
        cut_tokens = starts[cut_lines] + _tokens_before(text, bounds, cuts, cut_lines, encodings)
        markers = np.bincount(cut_lines, minlength=len(lines)) + ended
        ids = np.insert(ids, np.concatenate([cut_tokens, starts[1:][ended]]), self._line_end)
        return ids, (starts + offsets_of(markers))[np.searchsorted(bounds, offsets)]


def _tokens_before(
    text: Array, bounds: Array, cuts: Array, lines: Array, encodings: Sequence[tokenizers.Encoding]
) -> Array:
    """Return for each cut how many tokens of its line start before it."""
    characters = offsets_of(text & 0xC0 != 0x80)
    positions = characters[cuts] - characters[bounds[lines]]
    counts = np.empty(len(cuts), np.int64)
    for first, last in itertools.pairwise([*np.unique(lines, return_index=True)[1], len(cuts)]):
        token_starts = [start for start, _ in encodings[lines[first]].offsets]
        counts[first:last] = np.searchsorted(token_starts, positions[first:last])
    return counts
