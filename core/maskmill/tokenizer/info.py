"""What a manifest or a checkpoint records of its tokenizer."""

from pydantic import BaseModel


class SpecialIds(BaseModel, frozen=True):
    """The ids of the five tokens that examples are built with: [PAD], [UNK], [CLS], [SEP] and [MASK]."""

    pad: int
    unk: int
    cls: int
    sep: int
    mask: int


class TokenizerInfo(BaseModel, frozen=True):
    """What identifies a tokenizer, without its vocabulary.

    Attributes:
        sha256: A hash of all that decides the ids. Datasets and models go together if theirs are equal.
        vocab_size: One more than the largest id.
        special_ids: The ids of the special tokens.
        lowercase: Whether text is lower-cased first.
        strip_accents: Whether accents are removed first.
        kmer_size: The bases in a token if the vocabulary is DNA's k-mers, and otherwise None.
    """

    sha256: str
    vocab_size: int
    special_ids: SpecialIds
    lowercase: bool
    strip_accents: bool
    kmer_size: int | None = None

    def __str__(self) -> str:
        if self.kmer_size:
            return f"{self.vocab_size:,} tokens, DNA {self.kmer_size}-mers"
        casing = "lower-cased" if self.lowercase else "cased"
        return f"{self.vocab_size:,} tokens, {casing}, accents {'stripped' if self.strip_accents else 'kept'}"
