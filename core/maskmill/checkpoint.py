"""A model to start from or to score: a run, a Hugging Face folder or a hub name."""

from functools import cached_property
from pathlib import Path

from maskmill.architecture import Architecture
from maskmill.errors import InputError
from maskmill.events import Listener, Notice
from maskmill.locations import locate
from maskmill.storage import local_path
from maskmill.tokenizer import Tokenizer
from maskmill.tokenizer_files import TOKENIZER_FILES, load_tokenizer

CONFIG = "config.json"
WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")


class Checkpoint:
    def __init__(self, name: str) -> None:
        """A file of the model's folder means the same as the folder."""
        self.name = str(local_path(name).parent) if local_path(name).is_file() else name
        self._named_file = local_path(name) if name.endswith((".safetensors", ".bin")) else None
        self.architecture = Architecture.read(locate(self.name, [CONFIG]))

    @cached_property
    def weights(self) -> Path:
        return self._named_file or locate(self.name, WEIGHT_FILES)

    @cached_property
    def tokenizer(self) -> Tokenizer | None:
        try:
            locate(self.name, TOKENIZER_FILES)
        except InputError:
            return None
        return load_tokenizer(self.name)

    def require_fit(self, tokenizer: Tokenizer, length: int, pairs: bool, listener: Listener) -> None:
        """Refuse data of another vocabulary, or too long for the model."""
        own = self.tokenizer
        if own is None:
            listener(
                Notice(f"{self.name} has no tokenizer, so only the size of its vocabulary is checked.", warning=True)
            )
        elif own.vocabulary != tokenizer.vocabulary:
            raise InputError(
                f"{self.name} was trained with another vocabulary: {_difference(own, tokenizer)}. Prepare the data "
                f"with --tokenizer {self.name}."
            )
        elif (own.lowercase, own.strip_accents) != (tokenizer.lowercase, tokenizer.strip_accents):
            listener(Notice(f"{self.name} treats case or accents differently from the data.", warning=True))
        self.architecture.require_fit(tokenizer.vocab_size, length, pairs)


def _difference(of_model: Tokenizer, of_data: Tokenizer) -> str:
    if of_model.vocab_size != of_data.vocab_size:
        return f"it has {of_model.vocab_size:,} tokens and the data has {of_data.vocab_size:,}"
    pairs = enumerate(zip(of_model.tokens, of_data.tokens, strict=True))
    return next(
        f"id {i} is {ours!r} there and {theirs!r} in the data" for i, (ours, theirs) in pairs if ours != theirs
    )
