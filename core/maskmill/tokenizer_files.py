"""Loading a tokenizer from what users have: a vocab.txt, a tokenizer.json, a folder or a hub name."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import tokenizers

from maskmill.errors import InputError
from maskmill.locations import locate
from maskmill.text_files import read_json_object, read_text
from maskmill.tokenizer import Tokenizer

TOKENIZER_FILES = ("tokenizer.json", "vocab.txt")
_CONFIG = "tokenizer_config.json"
_SPELLINGS = {
    "pad": ("[PAD]", "<pad>"),
    "unk": ("[UNK]", "<unk>"),
    "cls": ("[CLS]", "<s>", "<cls>"),
    "sep": ("[SEP]", "</s>", "<sep>"),
    "mask": ("[MASK]", "<mask>"),
}
BERT_SPECIAL_TOKENS = {role: spellings[0] for role, spellings in _SPELLINGS.items()}


def load_tokenizer(name: str, lowercase: bool | None = None, strip_accents: bool | None = None) -> Tokenizer:
    """`lowercase` and `strip_accents` override what the files say or the vocabulary suggests."""
    path = locate(name, TOKENIZER_FILES, optional=[_CONFIG])
    config = read_json_object(path.with_name(_CONFIG)) if path.with_name(_CONFIG).is_file() else {}
    text = read_text(path)
    if path.suffix.lower() == ".json" or re.match(r'\s*\{\s*"', text):
        tokenizer = _from_definition(path, text, config)
    else:
        tokenizer = _from_vocabulary(path, text, config)
    if not len(tokenizer.ordinary_ids):
        raise InputError(f"{path} has only special tokens. Make a vocabulary with `maskmill vocab`.")
    return _with_casing(path, tokenizer, lowercase, strip_accents)


def wordpiece(
    vocabulary: Mapping[str, int],
    special_tokens: Mapping[str, str],
    lowercase: bool,
    strip_accents: bool,
    split_chinese: bool = True,
) -> Tokenizer:
    """BERT's tokenizer over this vocabulary."""
    backend = tokenizers.Tokenizer(tokenizers.models.WordPiece(vocabulary, unk_token=special_tokens["unk"]))
    backend.normalizer = tokenizers.normalizers.BertNormalizer(
        lowercase=lowercase, strip_accents=strip_accents, handle_chinese_chars=split_chinese
    )
    backend.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    backend.decoder = tokenizers.decoders.WordPiece()
    backend.add_special_tokens(list(special_tokens.values()))
    cls, sep = special_tokens["cls"], special_tokens["sep"]
    backend.post_processor = tokenizers.processors.BertProcessing((sep, vocabulary[sep]), (cls, vocabulary[cls]))
    return Tokenizer(backend, special_tokens)


def _from_definition(path: Path, text: str, config: Mapping[str, Any]) -> Tokenizer:
    try:
        backend = tokenizers.Tokenizer.from_str(text)
    except Exception as error:  # `tokenizers` raises no narrower type.
        raise InputError(f"{path} is not a tokenizer.json ({error}). Give a tokenizer.json or a vocab.txt.") from None
    special_tokens = _find_special_tokens(path, backend.get_vocab(), config)
    if isinstance(backend.model, tokenizers.models.WordPiece):
        special_tokens["unk"] = backend.model.unk_token
        if backend.model.token_to_id(special_tokens["unk"]) is None:
            raise InputError(f"{path}: the unk_token {special_tokens['unk']} is not in its vocabulary. Add it.")
    return Tokenizer(backend, special_tokens)


def _from_vocabulary(path: Path, text: str, config: Mapping[str, Any]) -> Tokenizer:
    # An id is a line number, so only LF ends a line: real vocabularies hold U+2028 and the like as tokens.
    lines = text.rstrip("\r\n").split("\n" if "\n" in text else "\r")
    if all(re.fullmatch(r".+\t-?[\d.e-]+\r?", line) for line in lines[:20]):
        raise InputError(f"{path} holds SentencePiece pieces and scores. Give that model's tokenizer.json instead.")
    vocabulary = {line.rstrip("\r\t "): index for index, line in enumerate(lines)}  # The last duplicate wins.
    special_tokens = _find_special_tokens(path, vocabulary, config)
    words = [token for token in vocabulary if not re.fullmatch(r"\[.+\]|<.+>", token)]
    if (lowercase := config.get("do_lower_case")) is not None:
        strip_accents = lowercase if config.get("strip_accents") is None else config["strip_accents"]
    else:
        lowercase = _rare([word for word in words if word != word.lower()], words)
        strip_accents = lowercase and _rare([word for word in words if _has_marks(word)], words)
    split_chinese = config.get("tokenize_chinese_chars", True)
    return wordpiece(vocabulary, special_tokens, bool(lowercase), bool(strip_accents), bool(split_chinese))


def _rare(found: Collection[str], words: Collection[str]) -> bool:
    """Released uncased vocabularies hold a few stray symbols, which are no sign of a cased model."""
    return len(found) <= len(words) / 2000


def _has_marks(word: str) -> bool:
    return not word.isascii() and any(unicodedata.category(c) == "Mn" for c in unicodedata.normalize("NFD", word))


def _find_special_tokens(path: Path, vocabulary: Collection[str], config: Mapping[str, Any]) -> dict[str, str]:
    found = {}
    for role, spellings in _SPELLINGS.items():
        stated = config.get(f"{role}_token")
        stated = stated.get("content") if isinstance(stated, dict) else stated
        if (token := next((token for token in (stated, *spellings) if token in vocabulary), None)) is not None:
            found[role] = token
    if missing := [role for role in _SPELLINGS if role not in found]:
        raise InputError(
            f"{path} has no {', '.join(BERT_SPECIAL_TOKENS[role] for role in missing)} token. Add it to the "
            f"vocabulary, or name your spelling as {missing[0]}_token in a {_CONFIG} beside it."
        )
    return found


def _with_casing(path: Path, tokenizer: Tokenizer, lowercase: bool | None, strip_accents: bool | None) -> Tokenizer:
    own = (tokenizer.lowercase, tokenizer.strip_accents)
    wanted = (own[0] if lowercase is None else lowercase, own[1] if strip_accents is None else strip_accents)
    if wanted == own:
        return tokenizer
    if not tokenizer.has_bert_pipeline:
        raise InputError(f"{path} has its own normalizer, which the casing flags cannot change. Leave them out.")
    tokenizer.backend.normalizer.lowercase, tokenizer.backend.normalizer.strip_accents = wanted
    return Tokenizer(tokenizer.backend, tokenizer.special_tokens)
