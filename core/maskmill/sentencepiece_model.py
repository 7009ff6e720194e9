"""Reading a SentencePiece model file.

Fields are read by number, as the classes that `sentencepiece` ships need a newer protobuf than Beam allows.
"""

import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from maskmill.errors import InputError
from maskmill.protobuf_fields import fields_of
from maskmill.text_files import read_small_file

_PIECES, _TRAINER, _NORMALIZER = 1, 2, 3
_PIECE_TEXT, _PIECE_SCORE = 1, 2
_MODEL_TYPE, _BYTE_FALLBACK, _UNIGRAM = 3, 35, 1
_CHARACTER_MAP = 2


@dataclass(frozen=True)
class UnigramModel:
    pieces: list[tuple[str, float]]
    character_map: bytes
    byte_fallback: bool

    @staticmethod
    def read(path: Path) -> "UnigramModel":
        try:
            model = fields_of(read_small_file(path))
            trainer, normalizer = (fields_of(b"".join(model[part])) for part in (_TRAINER, _NORMALIZER))
            pieces = [_piece(fields_of(piece)) for piece in model[_PIECES]]
        except (ValueError, TypeError, LookupError, AttributeError, struct.error):
            pieces = []
        if not pieces or not model[_NORMALIZER]:
            raise InputError(f"{path} is not a SentencePiece model, or is cut off. Copy or download it again.")
        if trainer[_MODEL_TYPE] not in ([], [_UNIGRAM]):
            raise InputError(f"{path} is not a unigram model. Give that model's tokenizer.json instead.")
        return UnigramModel(pieces, b"".join(normalizer[_CHARACTER_MAP]), any(trainer[_BYTE_FALLBACK]))


def _piece(fields: dict[int, list[Any]]) -> tuple[str, float]:
    return fields[_PIECE_TEXT][0].decode(), struct.unpack("<f", struct.pack("<I", sum(fields[_PIECE_SCORE])))[0]
