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


class ExtensionInfo(TokenizerInfo, frozen=True):
    """A tokenizer that adds to another, and what that saves on a part of the sample.

    Attributes:
        added: The number of new pieces.
        tokens_before: The tokens that this part took with the old vocabulary.
        tokens_after: Those that it takes now.
        unknown_before: The unknown ones among `tokens_before`.
        unknown_after: The unknown ones among `tokens_after`.
        is_held_out: Whether that part had no say in the choice. A sample of under ten documents has no such part.
    """

    added: int
    tokens_before: int
    tokens_after: int
    unknown_before: int
    unknown_after: int
    is_held_out: bool

    @property
    def saving(self) -> str:
        change = self.tokens_after / max(1, self.tokens_before) - 1
        text = "Held-out text" if self.is_held_out else "The text that they were chosen on"
        unknown = f" {self.unknown_after:,} are unknown, where {self.unknown_before:,} were."
        return (
            f"Added {self.added:,} pieces. {text} takes {self.tokens_after:,} tokens in place of "
            f"{self.tokens_before:,}, which is {abs(change):.1%} {'more' if change > 0 else 'fewer'}."
        ) + (unknown if self.unknown_before else "")
