"""Folders of tokenizers as `transformers` 4 saved its slow ones."""

import json
import shutil

import sentencepiece
import tokenizers

from maskmill.tokenizer.loading import load_tokenizer

TEXT = "cat zorvatinib dog Zorvatinib, quelmab.fish catquelmabs"
CLASSES = {
    "wordpiece": "BertTokenizer",
    "bpe": "RobertaTokenizer",
    "albert": "AlbertTokenizer",
    "xlm-r": "XLMRobertaTokenizer",
}


def write_json(path, values):
    path.write_text(json.dumps(values))


def make_slow_folders(parent, tokenizer_paths, corpus):
    """A folder of each kind without a tokenizer.json."""
    folders = {kind: parent / kind for kind in CLASSES}
    for folder in folders.values():
        folder.mkdir()
    shutil.copy(tokenizer_paths["wordpiece"], folders["wordpiece"])
    tokenizers.Tokenizer.from_file(str(tokenizer_paths["bpe"] / "tokenizer.json")).model.save(str(folders["bpe"]))
    options = {"input": corpus, "vocab_size": 70, "hard_vocab_limit": False, "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(model_prefix=folders["xlm-r"] / "sentencepiece.bpe", **options)
    shutil.copy(tokenizer_paths["sentencepiece"], folders["albert"])
    return folders


def folder_with_added_tokens(slow_folders, kind, layout, folder):
    """Returns the id of the first."""
    shutil.copytree(slow_folders[kind], folder)
    config = {"tokenizer_class": CLASSES[kind], "do_lower_case": kind in ("wordpiece", "albert")}
    write_json(folder / "tokenizer_config.json", config)
    first = (plain := load_tokenizer(str(folder))).vocab_size
    ids = {"quelmab": first + 2, "[E1]": first + 1, "zorvatinib": first}
    if layout == "config":
        entries = {index: {"content": text, "special": text == "[E1]"} for text, index in ids.items()}
        write_json(folder / "tokenizer_config.json", {**config, "added_tokens_decoder": entries})
        write_json(folder / "added_tokens.json", {"outdated": first})
    else:
        write_json(folder / "added_tokens.json", ids)
        write_json(folder / "special_tokens_map.json", {"additional_special_tokens": ["[E1]"]})
    if layout == "beside tokenizer.json":
        plain.backend.save(str(folder / "tokenizer.json"))
    return first
