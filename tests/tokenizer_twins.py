"""Comparing a compiled engine with the library's."""

import random

import numpy as np

from maskmill.numeric.arrays import offsets_of
from maskmill_pipeline.corpus.text.sentences import NO_CUTS, find_cuts


def random_pieces(parts, seed, count):
    """Half of them have only a few different parts, so that those meet in every order."""
    draw = random.Random(seed)
    alphabets = (draw.sample(parts, draw.choice([4, len(parts)])) for _ in range(count))
    return ["".join(draw.choices(own, k=draw.randrange(30))) + draw.choice(["", "\n"]) for own in alphabets]


def packed(pieces):
    data = [piece.encode() for piece in pieces]
    return np.frombuffer(b"".join(data), np.uint8).copy(), offsets_of(np.array(list(map(len, data)), int))


def assert_as_the_library(encoder, library, pieces, cutter=find_cuts):
    text, offsets = packed(pieces)
    for cuts in (NO_CUTS, cutter(text, offsets)):
        ours, theirs = (by_piece(*one.encode(text, offsets, cuts)) for one in (encoder, library))
        for piece, own, other in zip(pieces, ours, theirs, strict=False):
            assert own == other, ascii(piece)
        assert ours == theirs


def by_piece(ids, offsets):
    """With what lies after the last piece, which should be nothing."""
    return [part.tolist() for part in np.split(ids, offsets[1:])]
