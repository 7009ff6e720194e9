"""A tokenizer as a dataset and a model carry it: a `tokenizers` pipeline, and which tokens are special."""

import hashlib
import json
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import tokenizers

from maskmill.added_tokens import DECODER_KEY, TOKENIZER_CONFIG, as_decoder
from maskmill.arrays import Array
from maskmill.errors import InputError
from maskmill.manifest import SpecialIds, TokenizerInfo
from maskmill.storage import Folder

_MOST_TOKENS = 4_000_000
RESERVED_TOKEN = re.compile(r"\[unused_?\d+\]|<unused_?\d+>", re.IGNORECASE)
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
        self.vocabulary: dict[str, int] = backend.get_vocab()
        self.vocab_size = max(self.vocabulary.values()) + 1
        if self.vocab_size > _MOST_TOKENS:
            raise InputError(f"The tokenizer has ids up to {self.vocab_size - 1:,}; the limit is {_MOST_TOKENS:,}.")
        self.special_ids = SpecialIds(**{role: self.vocabulary[token] for role, token in special_tokens.items()})

    @cached_property
    def definition(self) -> dict[str, Any]:
        """The content of its tokenizer.json."""
        definition: dict[str, Any] = json.loads(self.backend.to_str())
        return definition

    @cached_property
    def tokens(self) -> list[str]:
        """Tokens by id. An id that a duplicate line of vocab.txt took over has the empty string."""
        tokens = [""] * self.vocab_size
        for token, index in self.vocabulary.items():
            tokens[index] = token
        return tokens

    @cached_property
    def model_tokens(self) -> list[str]:
        """As `tokens`, without those that were added to the model's vocabulary afterwards."""
        vocabulary = self.backend.get_vocab(with_added_tokens=False)
        tokens = [""] * (max(vocabulary.values(), default=-1) + 1)
        for token, index in vocabulary.items():
            tokens[index] = token
        return tokens

    @property
    def is_wordpiece(self) -> bool:
        return isinstance(self.backend.model, tokenizers.models.WordPiece)

    @property
    def has_bert_pipeline(self) -> bool:
        """Whether text is normalised and split as in BERT, whatever the switches."""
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

    @cached_property
    def control_ids(self) -> set[int]:
        """All special tokens, not only the five that we use."""
        added = {index for index, token in self.backend.get_added_tokens_decoder().items() if token.special}
        return added | set(self.special_ids.model_dump().values())

    @cached_property
    def ordinary_ids(self) -> Array:
        """The ids that may be drawn as a random replacement: not special, not reserved."""
        usable = (index for index, token in enumerate(self.tokens) if token and not RESERVED_TOKEN.fullmatch(token))
        return np.array([index for index in usable if index not in self.control_ids], np.int32)

    @cached_property
    def word_marker(self) -> str | None:
        """The character that stands for the space before a word, in SentencePiece and byte-level BPE."""
        steps = json.dumps(self.definition["pre_tokenizer"])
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
        """k, if the vocabulary is all k-mers of DNA."""
        size = (len(self.ordinary_ids).bit_length() - 1) // 2
        kmer = re.compile(f"[ACGT]{{{size}}}")
        is_dna = len(self.ordinary_ids) == 4**size and all(kmer.fullmatch(self.tokens[i]) for i in self.ordinary_ids)
        return size if is_dna else None

    @property
    def takes_raw_dna(self) -> bool:
        """Whether it cuts a sequence into k-mers itself. DNABERT's wants overlapping ones, between spaces."""
        return isinstance(self.backend.model, tokenizers.models.WordLevel) and bool(self.kmer_size)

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
        """A hash of what decides the ids, so a vocab.txt and the equal tokenizer.json give the same one."""
        content = {key: self.definition[key] for key in ("model", "normalizer", "pre_tokenizer")}
        if self.has_bert_pipeline:
            content["normalizer"] = {**content["normalizer"], "strip_accents": self.strip_accents}
        if content["model"]["type"] == "Unigram":  # Each load of a tokenizer.json may change a score's last digit.
            pieces, scores = zip(*content["model"]["vocab"], strict=True)
            content["model"] = {**content["model"], "vocab": [pieces, np.array(scores, np.float32).tolist()]}
        content["added"] = [token for token in self.definition["added_tokens"] if not token["special"]]
        content["special"] = self.special_ids.model_dump()
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()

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
        if max_length:
            config["model_max_length"] = max_length
        folder.put("tokenizer.json", self._as_json().encode())
        folder.put(TOKENIZER_CONFIG, json.dumps(config, indent=1, sort_keys=True).encode())
        if self.is_wordpiece:
            folder.put("vocab.txt", "\n".join([*self.model_tokens, ""]).encode())
        else:
            folder.remove("vocab.txt")  # An earlier tokenizer's.

    def _as_json(self) -> str:
        """A score halfway between two float32s, as ALBERT's lowered ones are, could hash as either once reloaded."""
        model = self.definition["model"]
        if model["type"] != "Unigram":
            return str(self.backend.to_str())
        pieces, scores = [piece for piece, _ in model["vocab"]], np.array([score for _, score in model["vocab"]])
        is_halfway = (scores * (1 + 1e-12)).astype(np.float32) != (scores * (1 - 1e-12)).astype(np.float32)
        settled = list(zip(pieces, np.where(is_halfway, scores.astype(np.float32), scores).tolist(), strict=True))
        return json.dumps({**self.definition, "model": {**model, "vocab": settled}}, ensure_ascii=False)

    def _is_stock_bert(self) -> bool:
        """`BertTokenizer` rebuilds the pipeline from its config, and would lose any other choice."""
        model = self.backend.model
        return (
            self.has_bert_pipeline
            and self.backend.normalizer.clean_text
            and (model.continuing_subword_prefix, model.max_input_chars_per_word) == ("##", 100)
        )
