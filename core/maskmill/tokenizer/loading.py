"""Loading a tokenizer from what users have: a file of one of four kinds, a folder, a hub name, or a built-in name."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import tokenizers

from maskmill.errors import InputError
from maskmill.phrases import Phrase
from maskmill.specs.data import DNA_TOKENIZER, PROTEIN_TOKENIZER
from maskmill.storage.locations import candidates, locate, on_this_machine
from maskmill.storage.text_files import read_json_object, read_text
from maskmill.tokenizer import kinds
from maskmill.tokenizer.added_tokens import (
    ADDED_TOKENS,
    SPECIAL_TOKENS_MAP,
    TOKENIZER_CONFIG,
    AddedTokens,
    content_of,
    read_settings,
)
from maskmill.tokenizer.base import Tokenizer

TOKENIZER_FILES = ("tokenizer.json", "vocab.txt", "spiece.model", "sentencepiece.bpe.model", "vocab.json")
_SETTINGS, _MERGES = (TOKENIZER_CONFIG, ADDED_TOKENS, SPECIAL_TOKENS_MAP), "merges.txt"
TOKENIZER_EXTRAS = (*_SETTINGS, _MERGES)
_ALL_FILES = (*TOKENIZER_FILES, *TOKENIZER_EXTRAS)
# Each process of a preparation holds the vocabulary. This admits dna10, whose k-mers number 1,048,576.
MOST_TOKENS_TO_PREPARE = 1_100_000


def tokenizer_files_of(path: Path) -> list[Path]:
    """Return every file that loading a tokenizer from this path could open, whether it exists or not."""
    return candidates(path, _ALL_FILES)


def load_tokenizer(
    name: str, lowercase: bool | None = None, strip_accents: bool | None = None, for_preparing: bool = False
) -> Tokenizer:
    """Load the tokenizer that a path, a URL, a hub name or a name such as `dna6` stands for.

    `lowercase` and `strip_accents` override what the files say or the vocabulary suggests. `for_preparing` refuses a
    vocabulary that is too large to prepare data with. A stored dataset or model may have a larger one.
    """
    if dna := DNA_TOKENIZER.fullmatch(name):
        if not 1 <= int(dna[1]) <= kinds.LONGEST_KMER:
            raise InputError(f"{name}: k must be from 1 to {kinds.LONGEST_KMER}.", "DNABERT has dna3 to dna6.")
        return kinds.kmers(int(dna[1]))
    if name.lower() == PROTEIN_TOKENIZER:
        return kinds.residues()
    name = on_this_machine(name, _ALL_FILES, _ALL_FILES.__contains__)
    path = locate(name, TOKENIZER_FILES, optional=_SETTINGS)
    config, added = read_settings(path)
    if path.suffix.lower() == ".model":
        tokenizer = _from_sentencepiece(path, config, added, lowercase, strip_accents)
    elif path.name.lower() == "vocab.json":
        merges = path.with_name(_MERGES) if Path(name).is_file() else locate(name, [_MERGES])
        tokenizer = _from_merges(path, merges, config, added, bool(lowercase), bool(strip_accents))
    elif re.match(r'\s*\{\s*"', text := read_text(path)) or path.suffix.lower() == ".json":
        tokenizer = _from_definition(path, text, config, added)
    else:
        if for_preparing:  # Loading it would take long, and more memory than the limit is there to allow.
            _require_small_enough(path, text.rstrip().count("\n") + 1)
        tokenizer = _from_vocabulary(path, text, config, added)
    if for_preparing:
        _require_small_enough(path, tokenizer.vocab_size)
    if not len(tokenizer.ordinary_ids):
        raise InputError(f"{path} has only special tokens.", "Make a vocabulary with `maskmill vocab`.")
    return _with_casing(path, tokenizer, lowercase, strip_accents)


def _require_small_enough(path: Path, tokens: int) -> None:
    if tokens > MOST_TOKENS_TO_PREPARE:
        raise InputError(
            f"{path} has {tokens:,} tokens, and the limit for preparing data is {MOST_TOKENS_TO_PREPARE:,}.",
            "If it is the right file, make a smaller vocabulary with `maskmill vocab`.",
        )


def _from_definition(path: Path, text: str, config: Mapping[str, Any], added: AddedTokens) -> Tokenizer:
    """Load a tokenizer.json."""
    try:
        backend = tokenizers.Tokenizer.from_str(text)
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # `tokenizers` raises no narrower type, and its panics are no Exception.
        fix = "Give a tokenizer.json or a vocab.txt."
        raise InputError(f"{path} is not a tokenizer.json ({error}).", fix) from None
    added.add_to(backend)
    special_tokens = _find_special_tokens(path, lambda token: backend.token_to_id(token) is not None, config, added)
    if isinstance(backend.model, tokenizers.models.WordPiece):
        special_tokens["unk"] = backend.model.unk_token
        if backend.model.token_to_id(special_tokens["unk"]) is None:
            raise InputError(f"{path}: the unk_token {special_tokens['unk']} is not in its vocabulary.", "Add it.")
    return Tokenizer(backend, special_tokens)


def _from_vocabulary(path: Path, text: str, config: Mapping[str, Any], added: AddedTokens) -> Tokenizer:
    """Load a vocab.txt, which has one WordPiece token a line."""
    # An id is a line number, so only LF ends a line: real vocabularies hold U+2028 and the like as tokens.
    lines = text.rstrip("\r\n\t ").split("\n" if "\n" in text else "\r")
    if all(re.fullmatch(r".+\t-?[\d.e-]+\r?", line) for line in lines[:20]):
        raise InputError(f"{path} holds SentencePiece pieces and scores.", "Give the .model file beside it instead.")
    vocabulary = {line.rstrip("\r\t "): index for index, line in enumerate(lines)}  # The last duplicate wins.
    special_tokens = _find_special_tokens(path, vocabulary.__contains__, config, added)
    split_chinese = bool(config.get("tokenize_chinese_chars", True))
    tokenizer = kinds.wordpiece(vocabulary, special_tokens, *_stated_casing(vocabulary, config), split_chinese, added)
    if special_tokens == kinds.ESM_SPECIAL_TOKENS and tokenizer.has_residues:
        return kinds.of_residues(vocabulary, special_tokens, added)
    return tokenizer


def _from_merges(
    path: Path, merges: Path, config: Mapping[str, Any], added: AddedTokens, lowercase: bool, strip_accents: bool
) -> Tokenizer:
    """Load a vocab.json with its merges.txt, as byte-level BPE."""
    vocabulary = read_json_object(path)
    lines = [line for line in re.split(r"[\r\n]+", read_text(merges)) if line and not line.startswith("#version")]
    try:
        model = tokenizers.models.BPE(vocabulary, [tuple(line.strip(" ").split(" ")) for line in lines])
    except Exception as error:  # `tokenizers` raises no narrower type.
        fix = "Use a pair that belongs together."
        raise InputError(f"{path} and {merges} do not make a BPE model ({error}).", fix) from None
    # Here the unknown token may be an added one too. GPT-2's vocabulary has none, as bytes spell everything.
    special_tokens = _find_special_tokens(path, lambda token: token in vocabulary or token in added.ids, config, added)
    return kinds.byte_level_bpe(model, special_tokens, lowercase, strip_accents, added)


def _from_sentencepiece(
    path: Path, config: Mapping[str, Any], added: AddedTokens, lowercase: bool | None, strip_accents: bool | None
) -> Tokenizer:
    from maskmill.tokenizer.sentencepiece_model import UnigramModel  # No other kind of file needs protobuf.

    model = UnigramModel.read(path)
    pieces = model.pieces
    names = [piece for piece, _ in pieces]
    keeps_its_ids = {"<mask>", "[MASK]"} & set(names) or "[MASK]" in added.ids or added.ids.get("<unk>") == 0
    if names[:3] == ["<unk>", "<s>", "</s>"] and not keeps_its_ids:
        # SentencePiece's default layout, which XLM-R renumbers to make room for padding and the mask.
        pieces = [*((token, 0.0) for token in ("<s>", "<pad>", "</s>", "<unk>")), *pieces[3:], ("<mask>", 0.0)]
    special_tokens = _find_special_tokens(path, dict(pieces).__contains__, config, added)
    casing = _overridden(_stated_casing(names, config), lowercase, strip_accents)
    return kinds.unigram(pieces, model.character_map, special_tokens, *casing, model.byte_fallback, added)


def _overridden(own: tuple[bool, bool], lowercase: bool | None, strip_accents: bool | None) -> tuple[bool, bool]:
    """Return a tokenizer's own casing, with each switch that the user gave in its place."""
    return own[0] if lowercase is None else lowercase, own[1] if strip_accents is None else strip_accents


def _stated_casing(tokens: Iterable[str], config: Mapping[str, Any]) -> tuple[bool, bool]:
    """Return whether to lower-case and whether to strip accents: as the config says, or else as the tokens suggest."""
    if (lowercase := config.get("do_lower_case")) is None:
        return suggested_casing(tokens)
    stated = not config["keep_accents"] if "keep_accents" in config else config.get("strip_accents")
    return bool(lowercase), bool(lowercase if stated is None else stated)


def suggested_casing(tokens: Iterable[str]) -> tuple[bool, bool]:
    """Return whether the vocabulary was made from lower-cased text, and whether from text without accents too."""
    words = [token for token in tokens if not (token[:1] in "[<" and re.fullmatch(r"\[.+\]|<.+>", token))]
    stray = len(words) / 2000  # Released uncased vocabularies hold a few, which are no sign of a cased model.
    lowercase = sum(word != word.lower() for word in words) <= stray
    return lowercase, lowercase and sum(map(has_marks, words)) <= stray


def has_marks(word: str) -> bool:
    """Return whether a word has accents, or other combining marks."""
    return not word.isascii() and any(unicodedata.category(c) == "Mn" for c in unicodedata.normalize("NFD", word))


def _find_special_tokens(
    path: Path, has: Callable[[str], bool], config: Mapping[str, Any], added: AddedTokens
) -> dict[str, str]:
    """Return the spelling of each special token, by its role, or refuse if one is missing.

    `has` says whether the vocabulary has a token. All but the unknown token may also be added ones.
    """
    found: dict[str, str] = {}
    added_ids = added.ids
    for role, usual in kinds.BERT_SPECIAL_TOKENS.items():
        stated = content_of(config.get(f"{role}_token") or usual)
        for token in (stated, usual, kinds.ROBERTA_SPECIAL_TOKENS[role], f"<{role}>", kinds.ESM_SPECIAL_TOKENS[role]):
            if has(token) or (role != "unk" and token in added_ids):
                found.setdefault(role, token)
    if missing := [role for role in kinds.BERT_SPECIAL_TOKENS if role not in found]:
        names = ", ".join(kinds.BERT_SPECIAL_TOKENS[role] for role in missing)
        place = f"{missing[0]}_token in a {TOKENIZER_CONFIG} beside it"
        raise InputError(
            f"{path} has no {names} token.", f"Add it to the vocabulary, or name your spelling as {place}."
        )
    return found


def _with_casing(path: Path, tokenizer: Tokenizer, lowercase: bool | None, strip_accents: bool | None) -> Tokenizer:
    """Return the tokenizer with the casing that the user asked for. Only BERT's normalizer can be changed so."""
    own = (tokenizer.lowercase, tokenizer.strip_accents)
    if (wanted := _overridden(own, lowercase, strip_accents)) == own:
        return tokenizer
    if not tokenizer.has_bert_pipeline:
        cause = Phrase("{} has its own normalizer, which {lowercase} and {strip_accents} cannot change.", path)
        raise InputError(cause, "Leave them out.")
    tokenizer.backend.normalizer.lowercase, tokenizer.backend.normalizer.strip_accents = wanted
    return Tokenizer(tokenizer.backend, tokenizer.special_tokens)
