"""Reading our output with other people's code."""

import numpy as np

from maskmill.numeric.arrays import positions_of, rows_of


def parse_with_tensorflow(paths, length, predictions, albert=False):
    """With the features of Google's run_pretraining.py, and the one that ALBERT's records add."""
    import tensorflow as tf

    features = {
        "input_ids": tf.io.FixedLenFeature([length], tf.int64),
        "input_mask": tf.io.FixedLenFeature([length], tf.int64),
        "segment_ids": tf.io.FixedLenFeature([length], tf.int64),
        "masked_lm_positions": tf.io.FixedLenFeature([predictions], tf.int64),
        "masked_lm_ids": tf.io.FixedLenFeature([predictions], tf.int64),
        "masked_lm_weights": tf.io.FixedLenFeature([predictions], tf.float32),
        "next_sentence_labels": tf.io.FixedLenFeature([1], tf.int64),
    }
    if albert:
        features["token_boundary"] = tf.io.FixedLenFeature([length], tf.int64)
    records = tf.data.TFRecordDataset([str(path) for path in paths])
    assert set(tf.train.Example.FromString(next(iter(records)).numpy()).features.feature) == set(features)
    parsed = tf.io.parse_example(next(iter(records.batch(1 << 20))), features)
    return {name: tensor.numpy() for name, tensor in parsed.items()}


def padded(values, offsets, width, fill=0):
    matrix = np.full((len(offsets) - 1, width), fill, np.int64)
    matrix[rows_of(offsets), positions_of(offsets)] = values
    return matrix


def transformers_inputs(examples, pad_id=0):
    """The pair's label comes last, since each family has its own name for it."""
    import torch

    offsets, width = examples.token_offsets, examples.lengths.max()
    labels = np.full(len(examples.input_ids), -100)
    labels[examples.masked_indices] = examples.masked_lm_ids
    arrays = {
        "input_ids": padded(examples.input_ids, offsets, width, fill=pad_id),
        "attention_mask": padded(1, offsets, width),
        "labels": padded(labels, offsets, width, fill=-100),
    }
    if examples.next_sentence_labels is not None:
        arrays["token_type_ids"] = padded(examples.segment_ids, offsets, width)
        arrays["next_sentence_label"] = examples.next_sentence_labels.astype(np.int64)
    return {name: torch.from_numpy(values) for name, values in arrays.items()}


def transformers_model(checkpoint, pairs, **options):
    import torch
    from transformers import AutoModelForMaskedLM, AutoModelForPreTraining

    kind = AutoModelForPreTraining if pairs else AutoModelForMaskedLM
    return kind.from_pretrained(checkpoint, dtype=torch.float32, **options)


def transformers_pass(model, examples):
    """The loss, and the logits and labels of the masked words and, if there are any, of the pairs."""
    inputs = transformers_inputs(examples, model.config.pad_token_id)
    masked, pair_labels = inputs["labels"] != -100, inputs.get("next_sentence_label")
    if pair_labels is not None and model.config.model_type == "albert":
        inputs["sentence_order_label"] = inputs.pop("next_sentence_label")
    loss, word_logits, *pair_logits = model(**inputs).to_tuple()
    return loss, [(word_logits[masked], inputs["labels"][masked]), *((logits, pair_labels) for logits in pair_logits)]


def transformers_scores(checkpoint, examples):
    import torch
    from torch.nn.functional import cross_entropy

    pairs = examples.next_sentence_labels is not None
    model, sums = transformers_model(checkpoint, pairs), np.zeros((2, 2))
    for part in examples.in_batches(8):
        with torch.no_grad():
            _, heads = transformers_pass(model, part)
        for row, (logits, labels) in zip(sums, heads, strict=False):
            row += cross_entropy(logits, labels, reduction="sum").item(), (logits.argmax(1) == labels).sum().item()
    predictions = len(examples.masked_lm_ids)
    return {
        "masked_lm_loss": sums[0, 0] / predictions,
        "masked_lm_accuracy": sums[0, 1] / predictions,
        "num_masked": predictions,
        "next_sentence_loss": sums[1, 0] / len(examples) if pairs else None,
        "next_sentence_accuracy": sums[1, 1] / len(examples) if pairs else None,
        "num_examples": len(examples),
    }


def library_ids(backend, lines, line_end):
    """What `tokenizers` gives, with special-token matching off and a marker after each line."""
    backend.encode_special_tokens = True
    encodings = backend.encode_batch_fast(lines, add_special_tokens=False)
    return [index for encoding in encodings for index in (*encoding.ids, line_end)]
