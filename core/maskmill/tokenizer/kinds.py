"""The standard `tokenizers` pipelines, built over a given vocabulary."""

import itertools
import string
from collections.abc import Mapping, Sequence

import tokenizers
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors

from maskmill.tokenizer.added_tokens import NO_ADDED_TOKENS, AddedTokens
from maskmill.tokenizer.base import Tokenizer

BERT_SPECIAL_TOKENS = {"pad": "[PAD]", "unk": "[UNK]", "cls": "[CLS]", "sep": "[SEP]", "mask": "[MASK]"}
ROBERTA_SPECIAL_TOKENS = {"cls": "<s>", "pad": "<pad>", "sep": "</s>", "unk": "<unk>", "mask": "<mask>"}
ESM_SPECIAL_TOKENS = {"cls": "<cls>", "pad": "<pad>", "sep": "<eos>", "unk": "<unk>", "mask": "<mask>"}
_ESM_TOKENS = ("<cls>", "<pad>", "<eos>", "<unk>", *"LAGVSERTIDPKQNFYMHWCXBUZO.-", "<null_1>", "<mask>")
_BASE_SPELLINGS = {r"\s+": "", "a": "A", "c": "C", "g": "G", "[tuU]": "T"}
LONGEST_KMER = 10


def _finish(
    backend: tokenizers.Tokenizer, special_tokens: Mapping[str, str], added: AddedTokens = NO_ADDED_TOKENS
) -> Tokenizer:
    """Give a pipeline its added and special tokens, and have it put [CLS] and [SEP] around a text."""
    added.add_to(backend)
    backend.add_special_tokens(list(special_tokens.values()))
    sep, cls = ((special_tokens[role], backend.token_to_id(special_tokens[role])) for role in ("sep", "cls"))
    backend.post_processor = processors.BertProcessing(sep, cls)
    return Tokenizer(backend, special_tokens)


def _casing(lowercase: bool, strip_accents: bool) -> list[normalizers.Normalizer]:
    steps = [normalizers.NFKD(), normalizers.StripAccents()] if strip_accents else []
    return [*steps, normalizers.Lowercase()] if lowercase else steps


def wordpiece(
    vocabulary: Mapping[str, int],
    special_tokens: Mapping[str, str],
    lowercase: bool,
    strip_accents: bool,
    split_chinese: bool = True,
    added: AddedTokens = NO_ADDED_TOKENS,
) -> Tokenizer:
    """Build BERT's tokenizer."""
    backend = tokenizers.Tokenizer(models.WordPiece(vocabulary, unk_token=special_tokens["unk"]))
    backend.normalizer = normalizers.BertNormalizer(
        lowercase=lowercase, strip_accents=strip_accents, handle_chinese_chars=split_chinese
    )
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    backend.decoder = decoders.WordPiece()
    return _finish(backend, special_tokens, added)


def kmers(size: int) -> Tokenizer:
    """Build DNABERT's tokenizer. Its ids are the special tokens, then the k-mers in the base order A, T, C, G."""
    tokens = [*BERT_SPECIAL_TOKENS.values(), *map("".join, itertools.product("ATCG", repeat=size))]
    return of_kmers({token: index for index, token in enumerate(tokens)}, BERT_SPECIAL_TOKENS, raw=False)


def of_kmers(vocabulary: Mapping[str, int], special_tokens: Mapping[str, str], raw: bool) -> Tokenizer:
    """Build a tokenizer over a vocabulary of k-mers.

    A `raw` one cuts a sequence as the dna recipe does, and makes an ambiguous or left-over base an unknown token. The
    other kind takes k-mers between spaces.
    """
    if not raw:
        return wordpiece(vocabulary, special_tokens, False, False)
    size = max(len(token) for token in vocabulary if not token.strip("ACGT"))
    backend = tokenizers.Tokenizer(models.WordLevel(vocabulary, unk_token=special_tokens["unk"]))
    backend.normalizer = _replacing(_BASE_SPELLINGS)
    backend.pre_tokenizer = pre_tokenizers.Split(tokenizers.Regex(f"[ACGT]{{{size}}}|."), "isolated")
    backend.decoder = decoders.Fuse()
    return _finish(backend, special_tokens)


def _replacing(spellings: Mapping[str, str]) -> normalizers.Normalizer:
    return normalizers.Sequence([normalizers.Replace(tokenizers.Regex(old), new) for old, new in spellings.items()])


def dna_bpe(model: models.BPE) -> Tokenizer:
    """Build a tokenizer that merges the bases of a raw sequence, as DNABERT-2's does."""
    backend = tokenizers.Tokenizer(model)
    backend.normalizer, backend.decoder = _replacing(_BASE_SPELLINGS), decoders.Fuse()
    return _finish(backend, BERT_SPECIAL_TOKENS)


def residues() -> Tokenizer:
    """Build ESM-2's tokenizer, with its ids."""
    return of_residues({token: index for index, token in enumerate(_ESM_TOKENS)}, ESM_SPECIAL_TOKENS)


def of_residues(
    vocabulary: Mapping[str, int], special_tokens: Mapping[str, str], added: AddedTokens = NO_ADDED_TOKENS
) -> Tokenizer:
    """Build a tokenizer whose tokens are a raw sequence's letters, in either case. Spaces and * are dropped."""
    backend = tokenizers.Tokenizer(models.WordLevel(vocabulary, unk_token=special_tokens["unk"]))
    backend.normalizer = _replacing({r"[\s*]+": "", **{letter: letter.upper() for letter in string.ascii_lowercase}})
    backend.pre_tokenizer = pre_tokenizers.Split(tokenizers.Regex("."), "isolated")
    backend.decoder = decoders.Fuse()
    return _finish(backend, special_tokens, added)


def byte_level_bpe(
    model: models.BPE,
    special_tokens: Mapping[str, str],
    lowercase: bool,
    strip_accents: bool,
    added: AddedTokens = NO_ADDED_TOKENS,
) -> Tokenizer:
    """Build RoBERTa's tokenizer."""
    backend = tokenizers.Tokenizer(model)
    if steps := _casing(lowercase, strip_accents):
        backend.normalizer = normalizers.Sequence(steps)
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    tokenizer = _finish(backend, special_tokens, added)
    # As in RoBERTa, the mask takes the space before it, because the token of the masked word holds that space.
    backend.add_special_tokens([tokenizers.AddedToken(special_tokens["mask"], lstrip=True, special=True)])
    return tokenizer


def unigram(
    pieces: Sequence[tuple[str, float]],
    character_map: bytes,
    special_tokens: Mapping[str, str],
    lowercase: bool,
    strip_accents: bool,
    byte_fallback: bool,
    added: AddedTokens = NO_ADDED_TOKENS,
) -> Tokenizer:
    """Build a SentencePiece tokenizer, as `transformers` runs it for ALBERT and XLM-R."""
    is_albert = special_tokens["cls"] == "[CLS]"
    if is_albert:  # A piece such as "9," gets a low score, so that the comma comes off a number.
        pieces = [(piece, score - 100 * (piece[-1] == "," and piece[-2:-1].isdigit())) for piece, score in pieces]
    unknown = [piece for piece, _ in pieces].index(special_tokens["unk"])
    backend = tokenizers.Tokenizer(models.Unigram(list(pieces), unknown, byte_fallback))
    steps = [normalizers.Replace("``", '"'), normalizers.Replace("''", '"')] if is_albert else []
    steps += _casing(lowercase, strip_accents)
    if character_map:
        steps.append(normalizers.Precompiled(character_map))
    backend.normalizer = normalizers.Sequence(steps)
    backend.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()])
    backend.decoder = decoders.Metaspace()
    return _finish(backend, special_tokens, added)
