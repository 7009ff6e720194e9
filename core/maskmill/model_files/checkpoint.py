"""A model to start from or to score: a run, a Hugging Face folder, a hub name, or TensorFlow's or PyTorch's files."""

import contextlib
import re
from functools import cached_property
from pathlib import Path

from maskmill.data.fit import DataShape
from maskmill.errors import InputError
from maskmill.events import Listener, Notice
from maskmill.model_files import sharded_weights, tf_checkpoint
from maskmill.model_files.architecture import Architecture, is_named_size, read_architecture
from maskmill.model_files.sentence_modules import MODULES, read_sentence_files, sentence_files_in, sentence_files_of
from maskmill.phrases import Phrase
from maskmill.runs.checkpoint_store import (
    CHECKPOINTS,
    CONFIG,
    OPTIMIZER,
    STATE,
    WEIGHTS,
    checkpoint_to_branch,
    read_state,
)
from maskmill.runs.checksums import state_with_weights, verify_checkpoint, verify_model
from maskmill.runs.run_folder import MODEL_CARD, MODEL_FOLDER, RunFolder
from maskmill.runs.state import RunState
from maskmill.specs.training import ModelSettings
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
    """Return the file of weights, or the index of several, that `path` names. A folder names none."""
    if (index := sharded_weights.index_name_of(path.name)) and path.is_file() and path.with_name(index).is_file():
        return path.with_name(index)
    is_weights = path.suffix.lower() in _WEIGHT_SUFFIXES and not _NOT_WEIGHTS.match(path.name)
    return tf_checkpoint.index_named(path) or (path if is_weights and path.is_file() else None)


def _other_weights_in(folder: Path) -> list[Path]:
    """Return a folder's files of weights if none has one of Hugging Face's usual names."""
    if not folder.is_dir() or any(map(Path.is_file, candidates(folder, WEIGHT_FILES))):
        return []
    if index := tf_checkpoint.newest_index(folder):
        return [index]
    named = (_weights_named(path) for path in folder.iterdir() if path.suffix.lower() in _WEIGHT_SUFFIXES)
    return sorted({path for path in named if path})


def _model_folder(name: str) -> str:
    """Return the folder that a name means: that of a file, or the newest checkpoint of an unfinished run."""
    path = local_path(name)
    if _weights_named(path):
        return str(path.parent)
    run = RunFolder(str(path.parent) if path.is_file() else name)
    if newest := run.stand_in_for_model():
        return str(newest)
    return str(run.folder) if path.is_file() else name


def _fetched(name: str) -> str:
    """Return a name on this machine for a checkpoint, which is downloaded if it lies in a bucket."""
    if not is_url(name):
        return name
    parent, _, last = name.rpartition("/")
    if sharded_weights.index_name_of(last):  # The other shards are needed too.
        return str(folder_at(parent).on_disk(filter(_is_needed, folder_at(parent).names())) / last)
    wanted = [*_CONFIG_FILES, *TOKENIZER_FILES, *TOKENIZER_EXTRAS, STATE, MODULES]
    return on_this_machine(str(RunFolder(name).stand_in_for_model() or name), wanted, _is_needed)


def _is_needed(file: str) -> bool:
    return not _NOT_WEIGHTS.match(file)


def _parts_of(weights: Path) -> list[Path]:
    if sharded_weights.is_index(weights.name) and weights.is_file():
        return [weights, *(path for path in sharded_weights.possible_shards(weights) if _is_needed(path.name))]
    return tf_checkpoint.files_of(weights) if weights.suffix == ".index" else [weights]


def _records_of(folder: Path) -> list[Path]:
    """Return the files that say whether a run's model is its newest, and whole. `folder` is the run or its model."""
    run = folder.parent if folder.name == MODEL_FOLDER else folder
    checkpoints = RunFolder(str(run)).checkpoints
    states = [Path(str(checkpoints.at(step)), STATE) for step in checkpoints.steps()]
    return [run / MODEL_FOLDER / MODEL_CARD, *states] if states else []


def model_files_of(path: Path) -> list[Path]:
    """Return every file that opening this checkpoint could read, whether it exists or not."""
    folder, named = Path(_model_folder(str(path))), _weights_named(path)
    weights = [named] if named else _other_weights_in(folder) or candidates(folder, WEIGHT_FILES)
    parts = [part for file in weights for part in _parts_of(file)]
    return [
        path,
        *parts,
        *candidates(folder, [*_CONFIG_FILES, STATE, MODEL_CARD, tf_checkpoint.STATE_FILE]),
        *tokenizer_files_of(folder),
        *(file for config in candidates(folder, [CONFIG]) for file in sentence_files_of(config.parent)),
        *_records_of(folder),
    ]


def branch_files_of(path: Path) -> list[Path]:
    folder = Path(str(checkpoint_to_branch(str(path))))
    return [*model_files_of(folder), folder / OPTIMIZER]


# How to find all files of a thing that may be named by one of them.
FINDERS = {"tokenizer": tokenizer_files_of, "checkpoint": model_files_of, "branch": branch_files_of}


def refuse_named_size(model: str | None) -> None:
    """Refuse a named size beside trained weights. With those, `model` can only be their config file."""
    if model and is_named_size(model):
        raise InputError(
            Phrase("{model} is a size, and the checkpoint already fixes the model.", model=model),
            Phrase("Leave {model} out."),
        )


class Checkpoint:
    """Trained weights of any format, with their config and tokenizer. Opening one reads only the config."""

    def __init__(self, name: str, config: str | None = None) -> None:
        """Open the checkpoint `name`. `config` is a file to use in place of the config beside the weights."""
        refuse_named_size(config)
        self._given, name = name, _fetched(name)
        config = config and on_this_machine(config, (), lambda _: False)
        self.name = _model_folder(name)
        self._named_file = _weights_named(local_path(name))
        folder = local_path(self.name)
        if config and not local_path(config).is_file():
            raise InputError(
                Phrase("{model} is not a file.", model=config), "With trained weights, give their config.json or none."
            )
        if folder.is_dir() and not config and not any(map(Path.is_file, candidates(folder, _CONFIG_FILES))):
            raise InputError(
                f"{self.weights} has no config.json or bert_config.json beside it.", Phrase("Give it as {model}.")
            )
        weights = [self._named_file] if self._named_file else _other_weights_in(folder)
        is_tensorflow = any(file.suffix == ".index" for file in weights)
        path = local_path(config) if config else locate(self.name, _CONFIG_FILES)
        self._config_file, self.architecture = path, read_architecture(path, is_tensorflow)

    def __str__(self) -> str:
        return self._given if self._named_file or is_url(self._given) else self.name

    @cached_property
    def weights(self) -> Path:
        """The file of weights, or the index of several. Those of a hub name are downloaded."""
        found = [self._named_file] if self._named_file else _other_weights_in(local_path(self.name))
        if len(found) > 1:
            raise InputError(f"{self} holds several files of weights ({found[0].name}, {found[1].name}).", "Name one.")
        path = found[0] if found else locate(self.name, WEIGHT_FILES)
        if not sharded_weights.is_index(path.name):
            return path
        for shard in sharded_weights.shard_names(path):
            if not local_path(self.name).is_dir():
                locate(self.name, [shard])  # From the hub, into the index's folder.
            if not path.with_name(shard).is_file():
                raise InputError(f"{self} lacks {shard}, which {path.name} lists.", "Copy or download it again.")
        return path

    def verify(self, listener: Listener) -> None:
        """Refuse files of a run that do not match their checksums. Say so if a run has no final model yet."""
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
        """Return the run whose model/ folder holds these weights, if there is one."""
        if not is_url(self._given):
            folder = self.weights.parent.resolve()
            return RunFolder(str(folder.parent)) if folder.name == MODEL_FOLDER else None
        if inside := re.fullmatch(rf"(.+://.+)/{MODEL_FOLDER}(/[^/]*)?", self._given):
            return RunFolder(inside[1])
        run = RunFolder(self._given)
        return None if run.folder.exists(CONFIG) else run

    @cached_property
    def run(self) -> RunFolder | None:
        """The run that these weights are the model or a checkpoint of, if they still lie in it."""
        folder = self._given if is_url(self._given) else str(self.weights.parent.resolve())
        if inside := re.fullmatch(rf"(.+)/{CHECKPOINTS}/step-\d+(/[^/]*)?", folder):
            return RunFolder(inside[1])
        return self._run_of_model()

    @cached_property
    def state(self) -> RunState | None:
        """The state of the run when it had these weights, if that is still there."""
        folder = folder_at(self.weights.parent)
        if folder.exists(STATE):
            with contextlib.suppress(ValueError):
                return read_state(folder)
        elif self.run and self.weights.name == WEIGHTS:
            return state_with_weights(self.run, folder.sha256(WEIGHTS))
        return None

    @cached_property
    def card(self) -> str | None:
        """The text of its model card."""
        path = self.weights.with_name(MODEL_CARD)
        if self.is_on_hub:
            with contextlib.suppress(InputError):
                path = locate(self.name, [MODEL_CARD])
        return path.read_text("utf-8-sig", errors="replace") if path.is_file() else None

    @property
    def is_on_hub(self) -> bool:
        return not local_path(self.name).exists()

    @cached_property
    def tokenizer(self) -> Tokenizer | None:
        try:
            locate(self.name, TOKENIZER_FILES)
        except InputError:
            return None
        return load_tokenizer(self.name)

    @cached_property
    def sentence_files(self) -> dict[str, bytes]:
        """The files that make it a sentence-transformer, by their paths in its folder. Other models have none."""
        if self.is_on_hub:
            return read_sentence_files(self._from_hub, self)
        folder = folder_at(self.weights.parent)
        if is_url(self._given) and folder.exists(MODULES):  # Our copy of a bucket's folder lacks the modules' folders.
            model = RunFolder(self._given).stand_in_for_model() or folder_at(self._given)
            folder = next(
                (place for place in (model, model / MODEL_FOLDER) if place.exists(MODULES)), None
            ) or folder_at(self._given.rpartition("/")[0])
        return sentence_files_in(folder)

    def _from_hub(self, name: str) -> bytes | None:
        with contextlib.suppress(InputError):
            return locate(self.name, [name]).read_bytes()
        return None

    def fitted(self, data: DataShape, listener: Listener, changes: ModelSettings | None = None) -> Architecture:
        """Return the architecture after the `changes` that training is to make, or refuse data that does not fit it.

        Without `changes` the model is only scored, which it can also be on data of the vocabulary that it grew from.
        """
        config, own, theirs = self.architecture, self.tokenizer, data.tokenizer
        if changes and changes.transplant_vocab:
            config = self._transplanted(data)
        elif not (own and theirs):
            lacking = "The data" if own else self
            listener(
                Notice(f"{lacking} has no tokenizer, so only the size of its vocabulary is checked.", warning=True)
            )
        else:
            self._require_vocabulary(own, theirs, changes)
            if (own.lowercase, own.strip_accents) != (theirs.lowercase, theirs.strip_accents):
                listener(Notice(f"{self} treats case or accents differently from the data.", warning=True))
            if own.takes_raw_dna != theirs.takes_raw_dna:
                listener(Notice(f"Of {self} and the data, one has k-mers that overlap and one not.", warning=True))
        if changes:
            config = config.with_room_for(
                data.vocab_size if changes.grow_vocab else 0, data.length if changes.grow_positions else 0
            )
        config.require_fit(data.vocab_size, data.length, data.pairs, trained=True)
        if config.first_position and theirs and config.pad_token_id != data.pad_id:
            raise InputError(
                f"{self} counts positions from padding id {config.pad_token_id}, and the data's is {data.pad_id}.",
                "Prepare the data with the model's tokenizer.",
            )
        return config

    def require_row_for_each_token(self) -> None:
        if self.tokenizer and (tokens := self.tokenizer.vocab_size) > (rows := self.architecture.vocab_size):
            raise InputError(
                f"The tokenizer of {self} has {tokens:,} tokens, and the model {rows:,}.",
                "Give it its own with `maskmill export --tokenizer`.",
            )

    def _transplanted(self, data: DataShape) -> Architecture:
        if not self.tokenizer:
            raise InputError(
                Phrase("{transplant_vocab} needs the tokens of {}, which has no tokenizer.", self),
                "Add its own with `maskmill export --tokenizer`.",
            )
        self.require_row_for_each_token()
        return self.architecture.with_vocabulary(data.vocab_size, data.special_ids)

    def _require_vocabulary(self, own: Tokenizer, of_data: Tokenizer, changes: ModelSettings | None) -> None:
        only_adds = of_data.extends(own)
        if own.vocabulary == of_data.vocabulary or (
            changes.grow_vocab and only_adds if changes else own.extends(of_data)
        ):
            return
        pairs = enumerate(zip(own.tokens, of_data.tokens, strict=False))
        changed = [(index, ours, theirs) for index, (ours, theirs) in pairs if ours != theirs]
        lost = [change for change in changed if not RESERVED_TOKEN.fullmatch(change[1])]
        faults = ["id {} is {!r} there and {!r} in the data".format(*change) for change in (lost or changed)[:1]]
        if own.vocab_size != of_data.vocab_size:
            faults.insert(0, f"it has {own.vocab_size:,} tokens and the data has {of_data.vocab_size:,}")
        fix = Phrase("Prepare the data with {tokenizer}", tokenizer=self._given if is_url(self._given) else self.name)
        if only_adds:
            fix += Phrase(", or train with {grow_vocab}", grow_vocab=True)
        elif changes and changes.branch_from:
            fix += Phrase(", or start from it with {init_checkpoint} and {transplant_vocab}", transplant_vocab=True)
        else:
            fix += Phrase(", or give it the data's by training with {transplant_vocab}", transplant_vocab=True)
        raise InputError(f"{self} was trained with another vocabulary: {', and '.join(faults)}.", fix + ".")


def first_weights_of(settings: ModelSettings) -> Checkpoint | None:
    """Return the trained weights that a run starts or branches from, if it does."""
    name = str(checkpoint_to_branch(settings.branch_from)) if settings.branch_from else settings.init_checkpoint
    return Checkpoint(name, settings.model) if name else None
