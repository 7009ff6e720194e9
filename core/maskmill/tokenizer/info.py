"""What a manifest or a checkpoint records of its tokenizer."""

from pydantic import BaseModel


class SpecialIds(BaseModel, frozen=True):
    pad: int
    unk: int
    cls: int
    sep: int
    mask: int


class TokenizerInfo(BaseModel, frozen=True):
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
