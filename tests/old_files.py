"""Records and checkpoints in the old tools' formats, written by TensorFlow and h5py."""

import json
import re

import numpy as np

from tests.runs import SHAPE
from tests.samples import CLS, MASK, SEP, VOCABULARY


def old_matrices(rows=40, length=24, predictions=5, seed=0, unmasked=()):
    draw = np.random.default_rng(seed)
    lengths, places = draw.integers(8, length + 1, rows)[:, None], np.arange(length)
    ids = np.where(places < lengths, draw.integers(7, 60, (rows, length)), 0)
    ids[:, 0], ids[:, 3], ids[:, 1:3] = CLS, SEP, MASK
    weights = np.tile(np.arange(predictions) < 2, (rows, 1))
    weights[list(unmasked)] = False
    return {
        "input_ids": ids,
        "input_mask": (places < lengths).astype(int),
        "segment_ids": ((places > 3) & (places < lengths)).astype(int),
        "masked_lm_positions": weights * np.arange(1, predictions + 1),
        "masked_lm_ids": weights * draw.integers(7, 60, weights.shape),
        "masked_lm_weights": weights.astype(np.float32),
        "next_sentence_labels": draw.integers(0, 2, (rows, 1)),
    }


def write_tfrecords(path, matrices, compression=""):
    import tensorflow as tf

    def feature(values):
        if values.dtype == np.float32:
            return tf.train.Feature(float_list=tf.train.FloatList(value=values))
        return tf.train.Feature(int64_list=tf.train.Int64List(value=values))

    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for row in zip(*matrices.values(), strict=True):
            features = tf.train.Features(feature=dict(zip(matrices, map(feature, row), strict=True)))
            writer.write(tf.train.Example(features=features).SerializeToString())
    return path


def write_hdf5(path, matrices):
    import h5py

    with h5py.File(path, "w") as file:
        for name in matrices.keys() - {"masked_lm_weights"}:
            values = matrices[name][:, 0] if name == "next_sentence_labels" else matrices[name]
            file.create_dataset(name, data=values, dtype="i4", compression="gzip")
    return path


def released_model(folder, family="Bert", **config):
    """Random weights in `transformers`' class, with Google's kind of config beside them."""
    import torch
    import transformers

    values = {"vocab_size": len(VOCABULARY), **SHAPE, "type_vocab_size": 2, **config}
    torch.manual_seed(0)
    model = getattr(transformers, f"{family}ForPreTraining")(
        getattr(transformers, f"{family}Config")(**values, hidden_act="gelu_new")
    )
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    folder.mkdir(exist_ok=True)
    (folder / f"{family.lower()}_config.json").write_text(json.dumps({**values, "hidden_act": "gelu"}))
    return model.eval()


_TO_TF1 = [
    (r"^(predictions)", r"cls.\1"),
    (r"^sop_classifier\.classifier", "cls.seq_relationship"),
    (r"predictions\.(dense|LayerNorm)", r"predictions.transform.\1"),
    (r"^albert\.pooler", "bert.pooler.dense"),
    (r"^albert", "bert"),
    (r"albert_layer_groups\.(\d)\.albert_layers\.(\d)", r"transformer.group_\1.inner_group_\2"),
    (r"(group_\d)\.attention\.(query|key|value)", r"\1.attention_1.self.\2"),
    (r"(group_\d)\.attention\.dense", r"\1.attention_1.output.dense"),
    (r"(group_\d)\.attention\.LayerNorm", r"\1.LayerNorm"),
    ("full_layer_layer_norm", "LayerNorm_1"),
    (r"\.ffn\.", ".ffn_1.intermediate.dense."),
    (r"\.ffn_output\.", ".ffn_1.intermediate.output.dense."),
    (r"layer\.(\d)", r"layer_\1"),
    (r"_embeddings\.weight", "_embeddings"),
    (r"(LayerNorm(_1)?)\.weight", r"\1.gamma"),
    (r"(LayerNorm(_1)?)\.bias", r"\1.beta"),
    (r"seq_relationship\.weight", "seq_relationship.output_weights"),
    (r"(seq_relationship|predictions)\.bias", r"\1.output_bias"),
    (r"\.weight", ".kernel"),
]


def write_tf1(prefix, model, heads=True):
    """With Adam's moments, a step and a classifier's weights, as real ones have."""
    import tensorflow as tf

    tensors = {"global_step": np.int64(7), "output_weights": np.zeros((3, 32), np.float32)}
    for name, weight in model.named_parameters():
        for pattern, replacement in _TO_TF1:
            name = re.sub(pattern, replacement, name)
        name, values = name.replace(".", "/"), weight.detach().numpy()
        if heads or not name.startswith("cls/"):
            tensors[name] = tensors[f"{name}/adam_m"] = values.T if name.endswith("kernel") else values
    names, values = list(tensors), list(map(tf.constant, tensors.values()))
    tf.raw_ops.SaveV2(prefix=str(prefix), tensor_names=names, shape_and_slices=[""] * len(names), tensors=values)
    return prefix


def write_tf2(prefix, model):
    """An encoder as Model Garden lays it out, with an axis for the heads. Its variables have no telling names."""
    import tensorflow as tf

    def node(**parts):
        return tf.train.Checkpoint(
            **{name: tf.Variable(part) if isinstance(part, np.ndarray) else part for name, part in parts.items()}
        )

    def norm(module):
        return node(gamma=module.weight.detach().numpy(), beta=module.bias.detach().numpy())

    def dense(module, kernel=None, bias=(-1,)):
        weight = module.weight.detach().numpy().T
        return node(kernel=weight.reshape(kernel or weight.shape), bias=module.bias.detach().numpy().reshape(bias))

    bert = model.bert
    tables = (
        bert.embeddings.word_embeddings,
        bert.embeddings.position_embeddings,
        bert.embeddings.token_type_embeddings,
    )
    layers = [*(node(embeddings=table.weight.detach().numpy()) for table in tables), norm(bert.embeddings.LayerNorm)]
    for layer in bert.encoder.layer:
        attention = {
            f"_{name}_dense": dense(getattr(layer.attention.self, name), (32, 4, 8), (4, 8))
            for name in ("query", "key", "value")
        }
        layers.append(
            node(
                _attention_layer=node(**attention),
                _attention_output_dense=dense(layer.attention.output.dense, (4, 8, 32)),
                _attention_layer_norm=norm(layer.attention.output.LayerNorm),
                _intermediate_dense=dense(layer.intermediate.dense),
                _output_dense=dense(layer.output.dense),
                _output_layer_norm=norm(layer.output.LayerNorm),
            )
        )
    numbered = {
        f"layer_with_weights-{number}": layer for number, layer in enumerate([*layers, dense(bert.pooler.dense)])
    }
    return tf.train.Checkpoint(model=node(**numbered)).save(str(prefix))
