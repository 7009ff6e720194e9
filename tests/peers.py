"""Reading our output with other people's code."""

import numpy as np

from maskmill.arrays import positions_of, rows_of


def parse_with_tensorflow(paths, length, predictions):
    """With the features of Google's run_pretraining.py."""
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
    records = tf.data.TFRecordDataset([str(path) for path in paths])
    assert set(tf.train.Example.FromString(next(iter(records)).numpy()).features.feature) == set(features)
    parsed = tf.io.parse_example(next(iter(records.batch(1 << 20))), features)
    return {name: tensor.numpy() for name, tensor in parsed.items()}


def padded(values, offsets, width, fill=0):
    matrix = np.full((len(offsets) - 1, width), fill, np.int64)
    matrix[rows_of(offsets), positions_of(offsets)] = values
    return matrix


def transformers_inputs(examples):
    import torch

    offsets, width = examples.token_offsets, examples.lengths.max()
    labels = np.full(len(examples.input_ids), -100)
    labels[examples.masked_indices] = examples.masked_lm_ids
    arrays = {
        "input_ids": padded(examples.input_ids, offsets, width),
        "attention_mask": padded(1, offsets, width),
        "token_type_ids": padded(examples.segment_ids, offsets, width),
        "labels": padded(labels, offsets, width, fill=-100),
        "next_sentence_label": examples.next_sentence_labels.astype(np.int64),
    }
    return {name: torch.from_numpy(values) for name, values in arrays.items()}


def transformers_scores(checkpoint, examples):
    import torch
    from torch.nn.functional import cross_entropy
    from transformers import BertForPreTraining

    model = BertForPreTraining.from_pretrained(checkpoint, dtype=torch.float32).eval()
    sums = np.zeros(4)
    for part in examples.in_batches(16):
        inputs = transformers_inputs(part)
        with torch.no_grad():
            output = model(**inputs)
        masked = inputs["labels"] != -100
        pairs = [
            (output.prediction_logits[masked], inputs["labels"][masked]),
            (output.seq_relationship_logits, inputs["next_sentence_label"]),
        ]
        sums += [
            float(value)
            for logits, labels in pairs
            for value in (cross_entropy(logits, labels, reduction="sum"), (logits.argmax(1) == labels).sum())
        ]
    predictions = len(examples.masked_lm_ids)
    return {
        "masked_lm_loss": sums[0] / predictions,
        "masked_lm_accuracy": sums[1] / predictions,
        "num_masked": predictions,
        "next_sentence_loss": sums[2] / len(examples),
        "next_sentence_accuracy": sums[3] / len(examples),
        "num_examples": len(examples),
    }


def library_ids(backend, lines, line_end):
    """What `tokenizers` gives, with special-token matching off and a marker after each line."""
    backend.encode_special_tokens = True
    encodings = backend.encode_batch_fast(lines, add_special_tokens=False)
    return [index for encoding in encodings for index in (*encoding.ids, line_end)]
