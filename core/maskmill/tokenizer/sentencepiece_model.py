"""Reading a SentencePiece model file.

Fields are read by number, as the classes that `sentencepiece` ships need a newer protobuf than Beam allows.
"""

import math
import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from maskmill.errors import InputError
from maskmill.storage.protobuf_fields import Fields
from maskmill.storage.text_files import read_small_file

_PIECES, _TRAINER, _NORMALIZER = 1, 2, 3
_PIECE_TEXT, _PIECE_SCORE = 1, 2
_MODEL_TYPE, _BYTE_FALLBACK, _UNIGRAM = 3, 35, 1
_CHARACTER_MAP = 2


@dataclass(frozen=True)
class UnigramModel:
    """The parts of a SentencePiece model that tokenizing needs: pieces with their scores, and how to normalise."""

    pieces: list[tuple[str, float]]
    character_map: bytes
    byte_fallback: bool

    @staticmethod
    def read(path: Path) -> "UnigramModel":
        try:
            model = Fields(read_small_file(path))
            if _PIECES not in model or _NORMALIZER not in model:
                raise ValueError
            trainer, character_map = model.message(_TRAINER), model.message(_NORMALIZER).content(_CHARACTER_MAP)
            if trainer.integer(_MODEL_TYPE, _UNIGRAM) != _UNIGRAM:
                raise InputError(f"{path} is not a unigram model.", "Give that model's tokenizer.json instead.")
            pieces = list(map(_piece, model.messages(_PIECES)))
            if character_map:
                _check_character_map(character_map)
            return UnigramModel(pieces, character_map, bool(trainer.integer(_BYTE_FALLBACK)))
        except ValueError:
            raise InputError(
                f"{path} is not a SentencePiece model, or is cut off or damaged.", "Copy or download it again."
            ) from None


def _piece(fields: Fields) -> tuple[str, float]:
    text = fields.content(_PIECE_TEXT).decode()
    (score,) = struct.unpack("<f", struct.pack("<I", fields.integer(_PIECE_SCORE) & 0xFFFFFFFF))
    if not (text and math.isfinite(score)):
        raise ValueError
    return text, score


def _check_character_map(data: bytes) -> None:
    """Raise ValueError unless all of its links stay inside it. `tokenizers` follows them unchecked, and would panic.

    It is the size of a double-array trie, the trie's 32-bit units, and replacements that each end in a zero byte.
    """
    size = int.from_bytes(data[:4], "little")
    if not 0 < size <= len(data) - 4 or size % (4 * 256):
        raise ValueError
    units, replacements = np.frombuffer(data, "<u4", size // 4, 4).astype(np.int64), data[4 + size :]
    replacements.decode()
    is_node = units >> 31 == 0  # The others are leaves, which hold the start of a replacement.
    children = np.arange(len(units)) ^ (units >> 10 << ((units & 1 << 9) >> 6))
    if not is_node[0] or children[is_node].max() >= len(units):
        raise ValueError
    starts = units[children[is_node & (units & 1 << 8 != 0)]] & 0x7FFFFFFF
    if starts.max(initial=-1) >= len(replacements) or (np.frombuffer(replacements, np.uint8)[starts] >> 6 == 2).any():
        raise ValueError
