"""A model to start from or to score: a run, a Hugging Face folder, a hub name, or TensorFlow's or PyTorch's files."""

import re
from functools import cached_property
from pathlib import Path

from maskmill import tf_checkpoint
from maskmill.architecture import Architecture, read_architecture
from maskmill.checkpoint_store import OPTIMIZER, STATE, checkpoint_to_branch
from maskmill.errors import InputError
from maskmill.events import Listener, Notice
from maskmill.fit import DataShape
from maskmill.locations import candidates, locate, on_this_machine
from maskmill.run_folder import RunFolder
from maskmill.storage import is_url, local_path
from maskmill.tokenizer import RESERVED_TOKEN, Tokenizer
from maskmill.tokenizer_files import TOKENIZER_EXTRAS, TOKENIZER_FILES, load_tokenizer, tokenizer_files_of

CONFIG = "config.json"
_CONFIG_FILES = (CONFIG, "bert_config.json", "albert_config.json")
WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
_WEIGHT_SUFFIXES = (".safetensors", ".bin", ".pt", ".pth", ".ckpt")
_NOT_WEIGHTS = re.compile(r"optimizer|scheduler|scaler|training_args|rng_state")


def _weights_named(path: Path) -> Path | None:
    is_weights = path.suffix.lower() in _WEIGHT_SUFFIXES and not _NOT_WEIGHTS.match(path.name)
    return tf_checkpoint.index_named(path) or (path if is_weights and path.is_file() else None)


def _other_weights_in(folder: Path) -> list[Path]:
    """Those without Hugging Face's names."""
    if not folder.is_dir() or any(map(Path.is_file, candidates(folder, WEIGHT_FILES))):
        return []
    if index := tf_checkpoint.newest_index(folder):
        return [index]
    return sorted(
        path for path in folder.iterdir() if path.suffix.lower() in _WEIGHT_SUFFIXES and _weights_named(path)
    )


def _model_folder(name: str) -> str:
    """A file of the model's folder means the folder, and an unfinished run its newest checkpoint."""
    path = local_path(name)
    if _weights_named(path):
        return str(path.parent)
    run = RunFolder(str(path.parent) if path.is_file() else name)
    if not run.model.exists(CONFIG) and (steps := run.checkpoints.steps()):
        return str(run.checkpoints.at(steps[-1]))
    return str(run.folder) if path.is_file() else name


def _fetched(name: str) -> str:
    if not is_url(name):
        return name
    run = RunFolder(name)
    if not run.model.exists(CONFIG) and (steps := run.checkpoints.steps()):
        name = str(run.checkpoints.at(steps[-1]))
    wanted = [*_CONFIG_FILES, *TOKENIZER_FILES, *TOKENIZER_EXTRAS]
    return on_this_machine(name, wanted, lambda file: not _NOT_WEIGHTS.match(file))


def model_files_of(path: Path) -> list[Path]:
    """Every file that opening this checkpoint could read, whether it exists or not."""
    folder, named = Path(_model_folder(str(path))), _weights_named(path)
    weights = [named] if named else _other_weights_in(folder) or candidates(folder, WEIGHT_FILES)
    parts = [
        part for file in weights for part in (tf_checkpoint.files_of(file) if file.suffix == ".index" else [file])
    ]
    return [
        path,
        *parts,
        *candidates(folder, [*_CONFIG_FILES, STATE, tf_checkpoint.STATE_FILE]),
        *tokenizer_files_of(folder),
    ]


def branch_files_of(path: Path) -> list[Path]:
    folder = Path(str(checkpoint_to_branch(str(path))))
    return [*model_files_of(folder), folder / OPTIMIZER]


# How to find all files of a thing that may be named by one of them.
FINDERS = {"tokenizer": tokenizer_files_of, "checkpoint": model_files_of, "branch": branch_files_of}


class Checkpoint:
    def __init__(self, name: str, config: str | None = None) -> None:
        """`config` is the file to use in place of the one beside the weights."""
        self._given, name = name, _fetched(name)
        config = config and on_this_machine(config, (), lambda _: False)
        self.name = _model_folder(name)
        self._named_file = _weights_named(local_path(name))
        folder = local_path(self.name)
        if config and not local_path(config).is_file():
            raise InputError(f"--model {config} is not a file. With trained weights, give their config.json or none.")
        if folder.is_dir() and not config and not any(map(Path.is_file, candidates(folder, _CONFIG_FILES))):
            raise InputError(f"{self.weights} has no config.json or bert_config.json beside it. Give it as --model.")
        is_tensorflow = (
            folder.is_dir() and (self._named_file or [*_other_weights_in(folder), folder][0]).suffix == ".index"
        )
        path = local_path(config) if config else locate(self.name, _CONFIG_FILES)
        self.architecture = read_architecture(path, is_tensorflow)

    def __str__(self) -> str:
        return self._given if self._named_file or is_url(self._given) else self.name

    @cached_property
    def weights(self) -> Path:
        found = [self._named_file] if self._named_file else _other_weights_in(local_path(self.name))
        if len(found) > 1:
            raise InputError(f"{self} holds several files of weights ({found[0].name}, {found[1].name}). Name one.")
        return found[0] if found else locate(self.name, WEIGHT_FILES)

    @cached_property
    def tokenizer(self) -> Tokenizer | None:
        try:
            locate(self.name, TOKENIZER_FILES)
        except InputError:
            return None
        return load_tokenizer(self.name)

    def fitted(
        self, data: DataShape, listener: Listener, grow_vocab: bool = False, grow_positions: bool = False
    ) -> Architecture:
        """The architecture for this data, grown where that is allowed. Data that does not fit it is refused."""
        own, theirs = self.tokenizer, data.tokenizer
        if not (own and theirs):
            lacking = "The data" if own else self
            listener(
                Notice(f"{lacking} has no tokenizer, so only the size of its vocabulary is checked.", warning=True)
            )
        else:
            self._require_vocabulary(own, theirs, grow_vocab)
            if (own.lowercase, own.strip_accents) != (theirs.lowercase, theirs.strip_accents):
                listener(Notice(f"{self} treats case or accents differently from the data.", warning=True))
            if own.takes_raw_dna != theirs.takes_raw_dna:
                listener(Notice(f"Of {self} and the data, one has k-mers that overlap and one not.", warning=True))
        config = self.architecture.with_room_for(data.vocab_size * grow_vocab, data.length * grow_positions)
        config.require_fit(data.vocab_size, data.length, data.pairs, trained=True)
        if config.first_position and theirs and config.pad_token_id != data.pad_id:
            raise InputError(
                f"{self} counts positions from padding id {config.pad_token_id}, and the data's is {data.pad_id}. "
                "Prepare the data with the model's tokenizer."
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
        name = self._given if is_url(self._given) else self.name
        raise InputError(
            f"{self} was trained with another vocabulary: {', and '.join(faults)}. Prepare the data with "
            f"--tokenizer {name}{', or train with --grow-vocab' if only_adds else ''}."
        )
