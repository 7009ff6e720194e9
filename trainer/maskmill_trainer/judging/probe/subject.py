"""A model under test, with its tokenizer: how it reads a task's texts, and its hidden states for them."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import tokenizers
import torch
from torch import Tensor

from maskmill.errors import InputError
from maskmill.events import Listener, Notice, Progress
from maskmill.numeric.arrays import Array
from maskmill.phrases import Phrase
from maskmill.tokenizer.base import Tokenizer
from maskmill_trainer.data.batch import Batch
from maskmill_trainer.distributed.hardware import Hardware
from maskmill_trainer.judging.probe.documents import Documents
from maskmill_trainer.models.encoder import Encoder
from maskmill_trainer.objectives.model import Model

_MANY_UNKNOWN = 0.1
_BASES = re.compile(r"(?i)[ACGTUN\s]+")
_RESIDUES = re.compile(r"[A-Z]+")


@dataclass(frozen=True)
class Subject:
    name: str
    model: Model
    tokenizer: Tokenizer
    length: int  # The most tokens that it sees at once.
    hardware: Hardware
    listener: Listener

    def read(self, texts: Sequence[tuple[str, ...]]) -> Documents:
        """Return a document for each text, or for each pair of texts. Long ones are cut."""
        spelled = [tuple(map(self._spelled, own)) for own in texts]
        self._backend.enable_truncation(self.length)
        encodings = self._backend.encode_batch_fast([own if len(own) == 2 else own[0] for own in spelled])
        if cut := sum(bool(encoding.overflowing) for encoding in encodings):
            message = Phrase(
                "{:,} of {:,} texts are cut to {max_seq_length}.", cut, len(texts), max_seq_length=self.length
            )
            self.listener(Notice(message))
        segments = [encoding.type_ids for encoding in encodings] if self.model.config.segment_types > 1 else None
        return self._checked(Documents.of([encoding.ids for encoding in encodings], segments))

    def read_words(self, sentences: Sequence[tuple[str, ...]]) -> tuple[Documents, Array]:
        """Return documents whose places are the words' first tokens, and each one's sentence. Long ones are several.

        The words are joined by spaces, as a model that is saved will meet them in running text.
        """
        self._backend.no_truncation()
        encodings = self._backend.encode_batch([" ".join(words) for words in sentences], add_special_tokens=False)
        special, room = self.tokenizer.special_ids, self.length - 2
        ids, places, owners = [], [], []
        for number, (words, encoding) in enumerate(zip(sentences, encodings, strict=True)):
            own = encoding.ids or [special.unk]
            starts = np.cumsum([0, *(len(word) + 1 for word in words[:-1])])
            # A word of which the tokenizer keeps nothing shares a neighbour's token.
            firsts = np.searchsorted([end for _, end in encoding.offsets], starts, "right").clip(max=len(own) - 1)
            for start in np.unique(firsts // room) * room:
                ids.append([special.cls, *own[start : start + room], special.sep])
                places.append((firsts[(start <= firsts) & (firsts < start + room)] - start + 1).tolist())
                owners.append(number)
        return self._checked(Documents.of(ids, places=places)), np.array(owners)

    @cached_property
    def _backend(self) -> tokenizers.Tokenizer:
        """A copy of the tokenizer, on which we may set a length."""
        backend = tokenizers.Tokenizer.from_str(self.tokenizer.backend.to_str())
        backend.encode_special_tokens = True
        if backend.num_special_tokens_to_add(False) != 2:
            names, ids = self.tokenizer.special_tokens, self.tokenizer.special_ids
            backend.post_processor = tokenizers.processors.BertProcessing(
                (names["sep"], ids.sep), (names["cls"], ids.cls)
            )
        return backend

    def _spelled(self, text: str) -> str:
        """Write DNA or a protein as this tokenizer takes it, so that one file serves all kinds of vocabulary."""
        if not (self.tokenizer.alphabet == "dna" and _BASES.fullmatch(text)):
            return " ".join(text) if _RESIDUES.fullmatch(text) and self._takes_spaced_letters else text
        parts = text.upper().replace("U", "T").split()
        overlap = all(left[1:] == right[:-1] for left, right in itertools.pairwise(parts))
        bases = parts[0] + "".join(part[-1] for part in parts[1:]) if overlap else "".join(parts)
        if not (size := self.tokenizer.kmer_size) or self.tokenizer.takes_raw_dna:
            return bases
        return " ".join(bases[start : start + size] for start in range(len(bases) - size + 1))

    @cached_property
    def _takes_spaced_letters(self) -> bool:
        """Whether each word of the vocabulary is one letter, as in ProtBERT's."""
        own = self.tokenizer
        return own.is_wordpiece and all(len(own.tokens[index]) == 1 for index in own.ordinary_ids)

    def _checked(self, documents: Documents) -> Documents:
        unknown = np.count_nonzero(documents.ids == self.tokenizer.special_ids.unk)
        if (share := unknown / max(1, len(documents.ids) - 2 * len(documents))) > _MANY_UNKNOWN:
            message = f"{share:.0%} of the task's tokens are unknown to {self.name}, which will lower its score."
            self.listener(Notice(message, warning=True))
        return documents

    @torch.no_grad()
    def states(self, documents: Documents, pooled: bool, encoder: Encoder | None = None) -> Array:
        """Return the last hidden states: their mean over each document if `pooled`, and else those at the places.

        `encoder` is a fine-tuned copy, to use in place of the model's own.
        """
        encoder, done = encoder or self.model.encoder, 0
        states = np.empty(
            (len(documents) if pooled else len(documents.places), encoder.config.hidden_size), np.float32
        )
        with self.hardware.autocast():
            for chosen in documents.batches(np.arange(len(documents)), self.hardware):
                batch = documents.take(chosen).as_batch(encoder, self.hardware)
                own = mean_states(encoder, batch) if pooled else encoder(batch.tokens, batch.rows)
                states[chosen if pooled else documents.places_of(chosen)] = own.float().cpu().numpy()
                self.report(done := done + len(chosen), len(documents))
        return self.finite(states)

    def report(self, done: int, total: int) -> None:
        self.listener(Progress(f"Probing {self.name}", done, total, "examples"))

    def finite(self, values: Array) -> Array:
        if not np.isfinite(values).all():
            fix = Phrase("Use {precision}, or an earlier checkpoint.", precision="fp32")
            raise InputError(f"The output of {self.name} is not finite in {self.hardware.precision}.", fix)
        return values


def mean_states(encoder: Encoder, batch: Batch) -> Tensor:
    """Return the mean of each document's hidden states, [CLS] and [SEP] included, as [documents, width]."""
    states, owners = encoder(batch.tokens).float(), (batch.tokens.positions == 0).cumsum(0) - 1
    sums = states.new_zeros(batch.examples, states.shape[1]).index_add(0, owners, states)
    means: Tensor = sums / torch.bincount(owners, minlength=batch.examples)[:, None]
    return means
