"""A small encoder without heads, in a folder as sentence-transformers saves one."""

import json

import transformers

from maskmill.storage.local_folder import LocalFolder
from tests.runs import SHAPE
from tests.samples import VOCABULARY

SENTENCE_FILES = {
    "modules.json": json.dumps([{"path": path} for path in ("", "1_Pooling", "2_Dense", "3_Normalize")]),
    "sentence_bert_config.json": '{"max_seq_length": 256}',
    "1_Pooling/config.json": '{"pooling_mode_cls_token": true}',
    "2_Dense/config.json": '{"out_features": 8}',
    "2_Dense/model.safetensors": "weights",
}


def write_sentence_transformer(folder):
    transformers.BertModel(transformers.BertConfig(vocab_size=len(VOCABULARY), **SHAPE)).save_pretrained(folder)
    tokenizer = {"vocab.txt": "\n".join(VOCABULARY), "tokenizer_config.json": '{"model_max_length": 256}'}
    for name, content in {**SENTENCE_FILES, **tokenizer}.items():
        LocalFolder(folder).put(name, content.encode())
    return folder


def assert_is_the_same_sentence_transformer(folder):
    assert {name: (folder / name).read_text() for name in SENTENCE_FILES} == SENTENCE_FILES
    assert json.loads((folder / "tokenizer_config.json").read_text())["model_max_length"] == 256
