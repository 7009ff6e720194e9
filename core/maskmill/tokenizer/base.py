"""A tokenizer as a dataset and a model carry it: a `tokenizers` pipeline, and which tokens are special."""

import hashlib
import json
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import tokenizers

from maskmill.errors import InputError
from maskmill.numeric.arrays import Array
from maskmill.specs.recipes import Alphabet
from maskmill.storage.folder import Folder
from maskmill.tokenizer.added_tokens import DECODER_KEY, TOKENIZER_CONFIG, as_decoder
from maskmill.tokenizer.info import SpecialIds, TokenizerInfo

_MOST_TOKENS = 4_000_000
_HASHED_AT_ONCE = 1000
RESERVED_TOKEN = re.compile(r"\[unused_?\d+\]|<(unused|null)_?\d+>", re.IGNORECASE)
_AMINO_ACIDS, _RESIDUE = frozenset("ACDEFGHIKLMNPQRSTVWY"), re.compile("[A-Z.*-]")
_BASES = re.compile("[ACGTN]+")
_UNSPACED_SCRIPT = re.compile("[\u3001-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0002ffff]")


class Tokenizer:
    def __init__(self, backend: tokenizers.Tokenizer, special_tokens: Mapping[str, str]) -> None:
        """`special_tokens` maps each field of `SpecialIds` to a token of the vocabulary."""
        backend.no_padding()
        backend.no_truncation()
        if isinstance(backend.model, tokenizers.models.BPE):
            backend.model.dropout = None
        backend.encode_special_tokens = True  # A literal "[MASK]" in the corpus is ordinary text.
        self.backend = backend
        self.special_tokens = dict(special_tokens)
        # Both are by id, and have the empty string for an id that a duplicate line of vocab.txt took over.
        self.model_tokens = _model_tokens(backend)  # Without those that were added to the vocabulary afterwards.
        self.tokens = _with_added(self.model_tokens, backend)
        self.vocab_size = len(self.tokens)
        self.special_ids = SpecialIds(**{role: backend.token_to_id(token) for role, token in special_tokens.items()})

    @cached_property
    def definition(self) -> dict[str, Any]:
        """The content of its tokenizer.json."""
        definition: dict[str, Any] = json.loads(self.backend.to_str())
        return definition

    @cached_property
    def vocabulary(self) -> dict[str, int]:
        """The ids by token. For a large vocabulary this takes much time and memory, so prefer `tokens`."""
        return dict(self.backend.get_vocab())

    @property
    def is_wordpiece(self) -> bool:
        return isinstance(self.backend.model, tokenizers.models.WordPiece)

    @property
    def has_bert_pipeline(self) -> bool:
        """Whether text is normalised and cut into words as in BERT, cased or not."""
        return (
            self.is_wordpiece
            and isinstance(self.backend.normalizer, tokenizers.normalizers.BertNormalizer)
            and isinstance(self.backend.pre_tokenizer, tokenizers.pre_tokenizers.BertPreTokenizer)
        )

    @property
    def lowercase(self) -> bool:
        return "a" in self._normalise("A")

    @property
    def strip_accents(self) -> bool:
        return self._normalise("é").endswith("e")

    def _normalise(self, text: str) -> str:
        return str(self.backend.normalizer.normalize_str(text)) if self.backend.normalizer else text

    def words(self, text: str) -> list[str]:
        """Return the normalised parts of a text that the vocabulary then splits, each by itself."""
        text, splitter = self._normalise(text), self.backend.pre_tokenizer
        return [word for word, _ in splitter.pre_tokenize_str(text)] if splitter else [text]

    def extends(self, base: "Tokenizer") -> bool:
        """Return whether every token of `base` has its id here too. Reserved ones may have been replaced."""
        pairs = zip(base.tokens, self.tokens, strict=False)
        kept = all(theirs == ours or RESERVED_TOKEN.fullmatch(theirs) for theirs, ours in pairs)
        return kept and self.vocab_size >= base.vocab_size

    @cached_property
    def control_ids(self) -> set[int]:
        """The ids of all special tokens, and not only of the five that we use."""
        added = {index for index, token in self.backend.get_added_tokens_decoder().items() if token.special}
        return added | set(self.special_ids.model_dump().values())

    @cached_property
    def ordinary_ids(self) -> Array:
        """The ids that may be drawn as a random replacement: not special, not reserved."""
        usable = (bool(token) and not (token[0] in "[<" and RESERVED_TOKEN.fullmatch(token)) for token in self.tokens)
        is_ordinary = np.fromiter(usable, np.bool_)
        is_ordinary[list(self.control_ids)] = False
        return np.flatnonzero(is_ordinary).astype(np.int32)

    @cached_property
    def word_marker(self) -> str | None:
        """The character that stands for the space before a word, in SentencePiece and byte-level BPE."""
        steps = json.dumps(_definition_of(self.backend.pre_tokenizer))
        return "▁" if '"Metaspace"' in steps else "Ġ" if '"ByteLevel"' in steps else None

    @cached_property
    def continuation_ids(self) -> Array | None:
        """The ids of pieces that continue a word, or None if an id does not tell, as in byte-level BPE."""
        if self.is_wordpiece and (prefix := self.backend.model.continuing_subword_prefix):
            found = [token.startswith(prefix) and token != prefix for token in self.tokens]
        elif self.word_marker == "▁":
            # Chinese and Japanese have no spaces, and would otherwise be one word a sentence.
            found = [not token.startswith("▁") and not _UNSPACED_SCRIPT.match(token) for token in self.tokens]
        else:
            return None
        return np.flatnonzero(found)

    @cached_property
    def kmer_size(self) -> int | None:
        """The bases in a token if the vocabulary is all k-mers of DNA, and otherwise None."""
        size = (len(self.ordinary_ids).bit_length() - 1) // 2
        kmer = re.compile(f"[ACGT]{{{size}}}")
        is_dna = len(self.ordinary_ids) == 4**size and all(kmer.fullmatch(self.tokens[i]) for i in self.ordinary_ids)
        return size if is_dna else None

    @property
    def takes_raw_dna(self) -> bool:
        """Whether it cuts a sequence into k-mers itself. DNABERT's expects overlapping k-mers between spaces."""
        return isinstance(self.backend.model, tokenizers.models.WordLevel) and bool(self.kmer_size)

    @cached_property
    def has_residues(self) -> bool:
        """Whether the vocabulary is the letters of proteins. ProtBERT's is, but expects spaces between them."""
        return self._has_only(_RESIDUE) and _AMINO_ACIDS.issubset(self.tokens)

    @cached_property
    def alphabet(self) -> Alphabet:
        """What kind of sequence it is for."""
        if self.kmer_size or (isinstance(self.backend.model, tokenizers.models.BPE) and self._has_only(_BASES)):
            return "dna"
        return (
            "protein" if isinstance(self.backend.model, tokenizers.models.WordLevel) and self.has_residues else "text"
        )

    def _has_only(self, pattern: re.Pattern[str]) -> bool:
        return len(self.ordinary_ids) > 0 and all(pattern.fullmatch(self.tokens[index]) for index in self.ordinary_ids)

    @cached_property
    def info(self) -> TokenizerInfo:
        return TokenizerInfo(
            sha256=self._digest(),
            vocab_size=self.vocab_size,
            special_ids=self.special_ids,
            lowercase=self.lowercase,
            strip_accents=self.strip_accents,
            kmer_size=self.kmer_size,
        )

    def _digest(self) -> str:
        """Hash only what decides the ids, so that a vocab.txt and the equal tokenizer.json give the same digest."""
        added = ({"id": int(index), **token} for index, token in as_decoder(self.backend).items())
        content: dict[str, Any] = {
            "added": [token for token in added if not token["special"]],
            "normalizer": _definition_of(self.backend.normalizer),
            "pre_tokenizer": _definition_of(self.backend.pre_tokenizer),
            "special": self.special_ids.model_dump(),
        }
        if self.has_bert_pipeline:
            content["normalizer"]["strip_accents"] = self.strip_accents
        if self.is_wordpiece and all(self.model_tokens):
            return self._wordpiece_digest(content)
        model = self.definition["model"]
        if model["type"] == "Unigram":  # Each load of a tokenizer.json may change a score's last digit.
            pieces, scores = zip(*model["vocab"], strict=True)
            model = {**model, "vocab": [pieces, np.array(scores, np.float32).tolist()]}
        return hashlib.sha256(json.dumps({**content, "model": model}, sort_keys=True).encode()).hexdigest()

    def _wordpiece_digest(self, content: Mapping[str, Any]) -> str:
        """Hash the same JSON a part at a time, as a large vocabulary in `definition` would double our memory."""
        options = ("unk_token", "continuing_subword_prefix", "max_input_chars_per_word")
        model = {"type": "WordPiece", "vocab": {}, **{name: getattr(self.backend.model, name) for name in options}}
        before, after = json.dumps({**content, "model": model}, sort_keys=True).split('"vocab": {}')
        digest, tokens = hashlib.sha256(f'{before}"vocab": {{'.encode()), self.model_tokens
        ids = sorted(range(len(tokens)), key=tokens.__getitem__)
        for start in range(0, len(ids), _HASHED_AT_ONCE):
            entries = json.dumps({tokens[index]: index for index in ids[start : start + _HASHED_AT_ONCE]})[1:-1]
            digest.update((f", {entries}" if start else entries).encode())
        digest.update(f"}}{after}".encode())
        return digest.hexdigest()

    def save(self, folder: Folder, max_length: int | None = None) -> None:
        """Write the files that `transformers.AutoTokenizer` loads."""
        config: dict[str, Any] = {f"{role}_token": token for role, token in self.special_tokens.items()}
        if self.has_bert_pipeline:
            config["do_lower_case"] = self.lowercase
            config["strip_accents"] = self.strip_accents
            config["tokenize_chinese_chars"] = self.backend.normalizer.handle_chinese_chars
        config["tokenizer_class"] = "BertTokenizer" if self._is_stock_bert() else "PreTrainedTokenizerFast"
        config["model_input_names"] = ["input_ids", "token_type_ids", "attention_mask"]
        # With this list in the config, no reader looks at an earlier tokenizer's added_tokens.json.
        config[DECODER_KEY] = as_decoder(self.backend)
        if self.alphabet == "protein":
            config["eos_token"] = self.special_tokens["sep"]  # ESM's name for it.
        if max_length:
            config["model_max_length"] = max_length
        folder.put("tokenizer.json", self._as_json().encode())
        folder.put(TOKENIZER_CONFIG, json.dumps(config, indent=1, sort_keys=True).encode())
        if self.is_wordpiece or self.alphabet == "protein":  # EsmTokenizer reads only this file.
            folder.put("vocab.txt", "\n".join([*self.model_tokens, ""]).encode())
        else:
            folder.remove("vocab.txt")  # An earlier tokenizer may have left one.

    def _as_json(self) -> str:
        """Return the text of its tokenizer.json, in a form that loads with the same digest and in older libraries."""
        if isinstance(self.backend.model, tokenizers.models.Unigram):
            changes: dict[str, Any] = {"vocab": _with_settled_scores(self.definition["model"]["vocab"])}
        elif isinstance(self.backend.model, tokenizers.models.BPE):
            changes = {"merges": _as_older_merges(self.definition["model"]["merges"])}
        else:
            return str(self.backend.to_str())
        return json.dumps({**self.definition, "model": {**self.definition["model"], **changes}}, ensure_ascii=False)

    def _is_stock_bert(self) -> bool:
        """Return whether `BertTokenizer`, which rebuilds the pipeline from its config, would build this one."""
        model = self.backend.model
        return (
            self.has_bert_pipeline
            and self.backend.normalizer.clean_text
            and self.backend.num_special_tokens_to_add(True) <= 3  # MPNet's has two separators inside a pair.
            and (model.continuing_subword_prefix, model.max_input_chars_per_word) == ("##", 100)
        )


def _with_settled_scores(vocabulary: list[tuple[str, float]]) -> list[tuple[str, float]]:
    """Round the scores that lie halfway between two float32s, as ALBERT's lowered ones do.

    Once reloaded, such a score could round either way, and the digest would change.
    """
    pieces, scores = [piece for piece, _ in vocabulary], np.array([score for _, score in vocabulary])
    is_halfway = (scores * (1 + 1e-12)).astype(np.float32) != (scores * (1 - 1e-12)).astype(np.float32)
    return list(zip(pieces, np.where(is_halfway, scores.astype(np.float32), scores).tolist(), strict=True))


def _as_older_merges(merges: list[list[str]]) -> list[str] | list[list[str]]:
    """Write each pair as "left right", the only form that `tokenizers` read before 0.20, if that loses nothing."""
    lines = [" ".join(pair) for pair in merges]
    is_lossless = all(line.count(" ") == 1 and not line.startswith("#version") for line in lines)
    return lines if is_lossless else merges


def _model_tokens(backend: tokenizers.Tokenizer) -> list[str]:
    """Return the model's tokens by id. Asking for each id avoids `get_vocab`, which makes two copies of them all."""
    tokens = list(map(backend.model.id_to_token, range(backend.get_vocab_size(with_added_tokens=False))))
    if None in tokens:
        vocabulary = backend.get_vocab(with_added_tokens=False)
        tokens = _empty_table(max(vocabulary.values()) + 1)
        for token, index in vocabulary.items():
            tokens[index] = token
    return tokens


def _with_added(model_tokens: list[str], backend: tokenizers.Tokenizer) -> list[str]:
    added = backend.get_added_tokens_decoder()
    tokens = _empty_table(max(len(model_tokens), max(added, default=0) + 1))
    tokens[: len(model_tokens)] = model_tokens
    for index, token in added.items():
        tokens[index] = token.content
    return tokens


def _empty_table(size: int) -> list[str]:
    if size > _MOST_TOKENS:
        raise InputError(
            f"The tokenizer has ids up to {size - 1:,}; the limit is {_MOST_TOKENS:,}.", "Use a smaller vocabulary."
        )
    return [""] * size


def _definition_of(step: Any) -> Any:
    """Return a normalizer or a pre-tokenizer as a tokenizer.json states it."""
    return None if step is None else json.loads(step.__getstate__())
