"""A model to start from or to score: a run, one of its checkpoints, a Hugging Face folder or a hub name."""

from functools import cached_property
from pathlib import Path

from maskmill.architecture import Architecture
from maskmill.checkpoint_store import STATE
from maskmill.errors import InputError
from maskmill.events import Listener, Notice
from maskmill.locations import candidates, locate
from maskmill.run_folder import RunFolder
from maskmill.storage import local_path
from maskmill.tokenizer import RESERVED_TOKEN, Tokenizer
from maskmill.tokenizer_files import TOKENIZER_FILES, load_tokenizer, tokenizer_files_of

CONFIG = "config.json"
_CONFIG_FILES = (CONFIG, "bert_config.json", "albert_config.json")
WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")


def _model_folder(name: str) -> str:
    """A file of the model's folder means the folder, and an unfinished run its newest checkpoint."""
    run = RunFolder(str(local_path(name).parent) if local_path(name).is_file() else name)
    if not run.model.exists(CONFIG) and (steps := run.checkpoints.steps()):
        return str(run.checkpoints.at(steps[-1]))
    return str(run.folder) if local_path(name).is_file() else name


def model_files_of(path: Path) -> list[Path]:
    """Every file that opening this checkpoint could read, whether it exists or not."""
    folder = Path(_model_folder(str(path)))
    return [path, *candidates(folder, [*_CONFIG_FILES, *WEIGHT_FILES, STATE]), *tokenizer_files_of(folder)]


class Checkpoint:
    def __init__(self, name: str) -> None:
        self.name = _model_folder(name)
        self._named_file = local_path(name) if name.endswith((".safetensors", ".bin")) else None
        self.architecture = Architecture.read(locate(self.name, _CONFIG_FILES))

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

    def fitted(
        self,
        tokenizer: Tokenizer,
        length: int,
        pairs: bool,
        listener: Listener,
        grow_vocab: bool = False,
        grow_positions: bool = False,
    ) -> Architecture:
        """The architecture for this data, grown where that is allowed. Data that does not fit it is refused."""
        own = self.tokenizer
        if own is None:
            listener(
                Notice(f"{self.name} has no tokenizer, so only the size of its vocabulary is checked.", warning=True)
            )
        else:
            self._require_vocabulary(own, tokenizer, grow_vocab)
            if (own.lowercase, own.strip_accents) != (tokenizer.lowercase, tokenizer.strip_accents):
                listener(Notice(f"{self.name} treats case or accents differently from the data.", warning=True))
        config = self.architecture.with_room_for(tokenizer.vocab_size * grow_vocab, length * grow_positions)
        config.require_fit(tokenizer.vocab_size, length, pairs, trained=True)
        if config.is_roberta and config.pad_token_id != tokenizer.special_ids.pad:
            raise InputError(
                f"{self.name} counts positions from padding id {config.pad_token_id}, and the data's is "
                f"{tokenizer.special_ids.pad}. Prepare the data with the model's tokenizer."
            )
        return config

    def _require_vocabulary(self, own: Tokenizer, of_data: Tokenizer, grow: bool) -> None:
        if own.vocabulary == of_data.vocabulary:
            return
        pairs = enumerate(zip(own.tokens, of_data.tokens, strict=False))
        changed = [(index, ours, theirs) for index, (ours, theirs) in pairs if ours != theirs]
        lost = [change for change in changed if not RESERVED_TOKEN.fullmatch(change[1])]
        only_adds = not lost and of_data.vocab_size >= own.vocab_size
        if grow and only_adds:
            return
        faults = ["id {} is {!r} there and {!r} in the data".format(*change) for change in (lost or changed)[:1]]
        if own.vocab_size != of_data.vocab_size:
            faults.insert(0, f"it has {own.vocab_size:,} tokens and the data has {of_data.vocab_size:,}")
        raise InputError(
            f"{self.name} was trained with another vocabulary: {', and '.join(faults)}. Prepare the data with "
            f"--tokenizer {self.name}{', or train with --grow-vocab' if only_adds else ''}."
        )
