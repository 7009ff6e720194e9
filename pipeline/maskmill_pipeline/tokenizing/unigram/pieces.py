"""A Unigram vocabulary as arrays."""

import json
import re
from typing import Any, NamedTuple

import numpy as np
import tokenizers

from maskmill.numeric.arrays import Array
from maskmill.tokenizer.added_tokens import as_decoder
from maskmill.tokenizer.base import Tokenizer
from maskmill_pipeline.tokenizing.added import need_one_search
from maskmill_pipeline.tokenizing.library import hidden_tokens
from maskmill_pipeline.tokenizing.sharing import once_per_tokenizer
from maskmill_pipeline.tokenizing.trie import NONE
from maskmill_pipeline.tokenizing.unigram.character_trie import build_character_trie
from maskmill_pipeline.tokenizing.unigram.steps import Steps

_UNKNOWN_PENALTY = 10.0  # An unknown character scores so much less than the worst piece.
_PIECE = re.compile(rb'\["[^"\\]*(?:\\.[^"\\]*)*",')  # In a model's JSON, all of an entry before its score.


class Pieces(NamedTuple):
    trie: Array
    scores: Array  # float64 [1 + tokens]. A token's is at its id + 1, after minus infinity.
    unknown: int
    unknown_score: float
    byte_tokens: Array  # int32 [256]: those that unknown text falls back to, or NONE
    added: Array  # A trie of the ordinary added tokens, normalised.
    has_added: bool
    marker: int
    prepends: bool
    line_end: int


@once_per_tokenizer
def pieces_of(tokenizer: Tokenizer) -> Pieces | None:
    """Return a Unigram tokenizer's pieces, or None if the kernels could give other ids than the library."""
    steps = Steps.of(tokenizer.backend)
    if not steps or (added := _added(tokenizer, steps)) is None:
        return None
    model, scores = _as_reloaded(tokenizer.backend.model)
    hidden, token_to_id = hidden_tokens(tokenizer), tokenizer.backend.model.token_to_id
    if model["unk_id"] not in tokenizer.control_ids:
        return None
    # No sum may overflow, and a run of unknown characters must never beat a piece with the same text.
    if not (np.abs(scores).max() < 1e100 and scores.min() < _UNKNOWN_PENALTY):
        return None
    if token_to_id(steps.marker) is None or steps.marker in hidden:  # As bytes, it would outgrow the room for ids.
        return None
    byte_names = [f"<0x{byte:02X}>" for byte in range(256)]
    byte_tokens = [token_to_id(name) if model["byte_fallback"] and name not in hidden else None for name in byte_names]
    try:
        trie = build_character_trie(["" if piece in hidden else piece for piece in tokenizer.model_tokens])
        added_trie = build_character_trie([added.get(index, "") for index in range(max(added, default=0) + 1)])
    except OverflowError:
        return None
    return Pieces(
        trie,
        scores=np.append(-np.inf, scores),
        unknown=model["unk_id"],
        unknown_score=float(scores.min()) - _UNKNOWN_PENALTY,
        byte_tokens=np.array([NONE if token is None else token for token in byte_tokens], np.int32),
        added=added_trie,
        has_added=bool(added),
        marker=ord(steps.marker),
        prepends=steps.prepends,
        line_end=tokenizer.vocab_size,
    )


def _added(tokenizer: Tokenizer, steps: Steps) -> dict[int, str] | None:
    """Return the normal forms of the ordinary added tokens, by id, or None unless each is found inside one word."""
    tokens = [{"id": int(index), **token} for index, token in as_decoder(tokenizer.backend).items()]
    ordinary, normalizer = [token for token in tokens if not token["special"]], tokenizer.backend.normalizer
    normal_form = str if normalizer is None else normalizer.normalize_str
    forms = {token["id"]: normal_form(token["content"]) for token in ordinary}
    are_plain = (
        need_one_search(tokens)
        and all(token["normalized"] for token in ordinary)
        and all(form.split() == [form] and steps.marker not in form for form in forms.values())
        and len(set(forms.values())) == len(forms)
        and tokenizer.control_ids.isdisjoint(forms)
    )
    return forms if are_plain else None


def _as_reloaded(model: tokenizers.models.Unigram) -> tuple[dict[str, Any], Array]:
    """Return a model's options, and the scores that the library engine has, which loads its copy from JSON.

    That may change a score's last bit, and then the rounding of a sum decides otherwise between "1" "11" and "11" "1".
    So the library loads these too, but without their pieces, which take it most of the time and memory.
    """
    reloaded = tokenizers.models.Unigram()
    reloaded.__setstate__(_PIECE.sub(b'["",', model.__getstate__()))
    options = json.loads(reloaded.__getstate__().replace(b'],["",', b","))  # As one list, which is read faster.
    return options, np.array(options.pop("vocab")[0][1:], np.float64)
