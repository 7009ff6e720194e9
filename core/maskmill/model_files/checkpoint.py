"""A model to start from or to score: a run, a Hugging Face folder, a hub name, or TensorFlow's or PyTorch's files."""

import re
from functools import cached_property
from pathlib import Path

from maskmill.data.fit import DataShape
from maskmill.errors import InputError
from maskmill.events import Listener, Notice
from maskmill.model_files import sharded_weights, tf_checkpoint
from maskmill.model_files.architecture import Architecture, read_architecture
from maskmill.runs.checkpoint_store import CONFIG, OPTIMIZER, STATE, WEIGHTS, checkpoint_to_branch
from maskmill.runs.checksums import verify_checkpoint, verify_model
from maskmill.runs.run_folder import MODEL_CARD, MODEL_FOLDER, RunFolder
from maskmill.storage import folder_at
from maskmill.storage.folder import is_url, local_path
from maskmill.storage.locations import candidates, locate, on_this_machine
from maskmill.tokenizer.base import RESERVED_TOKEN, Tokenizer
from maskmill.tokenizer.loading import TOKENIZER_EXTRAS, TOKENIZER_FILES, load_tokenizer, tokenizer_files_of

_CONFIG_FILES = (CONFIG, "bert_config.json", "albert_config.json")
WEIGHT_FILES = (WEIGHTS, "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json")
_WEIGHT_SUFFIXES = (".safetensors", ".bin", ".pt", ".pth", ".ckpt")
_NOT_WEIGHTS = re.compile(r"optimizer|scheduler|scaler|training_args|rng_state")


def _weights_named(path: Path) -> Path | None:
    if (index := sharded_weights.index_name_of(path.name)) and path.is_file() and path.with_name(index).is_file():
        return path.with_name(index)
    is_weights = path.suffix.lower() in _WEIGHT_SUFFIXES and not _NOT_WEIGHTS.match(path.name)
    return tf_checkpoint.index_named(path) or (path if is_weights and path.is_file() else None)


def _other_weights_in(folder: Path) -> list[Path]:
    """Those without Hugging Face's names."""
    if not folder.is_dir() or any(map(Path.is_file, candidates(folder, WEIGHT_FILES))):
        return []
    if index := tf_checkpoint.newest_index(folder):
        return [index]
    named = (_weights_named(path) for path in folder.iterdir() if path.suffix.lower() in _WEIGHT_SUFFIXES)
    return sorted({path for path in named if path})


def _model_folder(name: str) -> str:
    """A file of the model's folder means the folder, and an unfinished run its newest checkpoint."""
    path = local_path(name)
    if _weights_named(path):
        return str(path.parent)
    run = RunFolder(str(path.parent) if path.is_file() else name)
    if newest := run.stand_in_for_model():
        return str(newest)
    return str(run.folder) if path.is_file() else name


def _fetched(name: str) -> str:
    if not is_url(name):
        return name
    parent, _, last = name.rpartition("/")
    if sharded_weights.index_name_of(last):  # The other shards are needed too.
        return str(folder_at(parent).on_disk(filter(_is_needed, folder_at(parent).names())) / last)
    wanted = [*_CONFIG_FILES, *TOKENIZER_FILES, *TOKENIZER_EXTRAS, STATE]
    return on_this_machine(str(RunFolder(name).stand_in_for_model() or name), wanted, _is_needed)


def _is_needed(file: str) -> bool:
    return not _NOT_WEIGHTS.match(file)


def _parts_of(weights: Path) -> list[Path]:
    if sharded_weights.is_index(weights.name) and weights.is_file():
        return [weights, *(path for path in sharded_weights.possible_shards(weights) if _is_needed(path.name))]
    return tf_checkpoint.files_of(weights) if weights.suffix == ".index" else [weights]


def _records_of(folder: Path) -> list[Path]:
    """The files that say whether a run's model is its newest, and whole. `folder` is the run or its model."""
    run = folder.parent if folder.name == MODEL_FOLDER else folder
    checkpoints = RunFolder(str(run)).checkpoints
    states = [Path(str(checkpoints.at(step)), STATE) for step in checkpoints.steps()]
    return [run / MODEL_FOLDER / MODEL_CARD, *states] if states else []


def model_files_of(path: Path) -> list[Path]:
    """Every file that opening this checkpoint could read, whether it exists or not."""
    folder, named = Path(_model_folder(str(path))), _weights_named(path)
    weights = [named] if named else _other_weights_in(folder) or candidates(folder, WEIGHT_FILES)
    parts = [part for file in weights for part in _parts_of(file)]
    return [
        path,
        *parts,
        *candidates(folder, [*_CONFIG_FILES, STATE, tf_checkpoint.STATE_FILE]),
        *tokenizer_files_of(folder),
        *_records_of(folder),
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
        self._config_file, self.architecture = path, read_architecture(path, is_tensorflow)

    def __str__(self) -> str:
        return self._given if self._named_file or is_url(self._given) else self.name

    @cached_property
    def weights(self) -> Path:
        found = [self._named_file] if self._named_file else _other_weights_in(local_path(self.name))
        if len(found) > 1:
            raise InputError(f"{self} holds several files of weights ({found[0].name}, {found[1].name}). Name one.")
        path = found[0] if found else locate(self.name, WEIGHT_FILES)
        for shard in sharded_weights.shard_names(path) if sharded_weights.is_index(path.name) else ():
            if not local_path(self.name).is_dir():
                locate(self.name, [shard])  # From the hub, into the index's folder.
            if not path.with_name(shard).is_file():
                raise InputError(f"{self} lacks {shard}, which {path.name} lists. Copy or download it again.")
        return path

    def verify(self, listener: Listener) -> None:
        """Refuse files of ours that do not match their checksums, and say where a run's name means no final model."""
        if newest := RunFolder(self._given).stand_in_for_model():
            listener(Notice(f"{self._given} has no final model, so its newest checkpoint is used: {newest}."))
        folder = folder_at(self.weights.parent)
        if folder.exists(STATE):
            read = [self.weights.name, *TOKENIZER_FILES, *TOKENIZER_EXTRAS]
            if self._config_file.parent == self.weights.parent:
                read.append(self._config_file.name)
            verify_checkpoint(folder, read, str(newest or self), listener)
        elif self.weights.name == WEIGHTS and (run := self._run_of_model()):
            verify_model(run, folder, listener)

    def _run_of_model(self) -> RunFolder | None:
        """The run, if these are the weights of its model/ folder."""
        if not is_url(self._given):
            folder = self.weights.parent.resolve()
            return RunFolder(str(folder.parent)) if folder.name == MODEL_FOLDER else None
        if inside := re.fullmatch(rf"(.+://.+)/{MODEL_FOLDER}(/[^/]*)?", self._given):
            return RunFolder(inside[1])
        run = RunFolder(self._given)
        return None if run.folder.exists(CONFIG) else run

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
