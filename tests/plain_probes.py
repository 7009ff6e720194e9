"""Probing and fine-tuning as people write them with `transformers`, scikit-learn and seqeval. Nothing here is ours."""

import gzip
import re
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import transformers
from scipy.stats import spearmanr
from seqeval.metrics import f1_score
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.metrics import accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize

LENGTH, IGNORED = 128, -100


def read(path):
    """Return the rows of a CSV file, whose label is its last column, or of a CoNLL file: texts, and labels."""
    if ".csv" in path.name:
        *texts, labels = (column.tolist() for _, column in pd.read_csv(path).items())
        return list(zip(*texts, strict=True)), labels
    text = gzip.decompress(path.read_bytes()).decode() if path.suffix == ".gz" else path.read_text()
    blocks = [[line.split("\t") for line in block.split("\n")] for block in re.split(r"\n\s*\n", text.strip())]
    return [[word for word, _ in own] for own in blocks], [[tag for _, tag in own] for own in blocks]


def score(labels, predictions):
    if isinstance(labels[0], list):
        flat = iter(predictions)
        return f1_score(labels, [[str(next(flat)) for _ in own] for own in labels])
    if isinstance(labels[0], float):
        return spearmanr(labels, predictions).statistic
    return accuracy_score(labels, predictions)


def _encoded(tokenizer, row):
    """Return a row's input, and for a list of words the first token of each."""
    if isinstance(row, tuple):
        return dict(tokenizer(*row, truncation=True, max_length=LENGTH)), None
    encoding = tokenizer(row, is_split_into_words=True)
    return dict(encoding), [encoding.word_to_tokens(word).start for word in range(len(row))]


@torch.no_grad()
def frozen(checkpoint, train, test):
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
    model = transformers.AutoModel.from_pretrained(checkpoint)

    def states(row):
        inputs, firsts = _encoded(tokenizer, row)
        hidden = model(**{name: torch.tensor([values]) for name, values in inputs.items()})[0][0].numpy()
        return hidden[firsts] if firsts else hidden.mean(0, keepdims=True)

    def features(rows):
        if not isinstance(labels[0], float):
            return np.vstack(list(map(states, rows)))
        first, second = (normalize(np.vstack([states((row[side],)) for row in rows])) for side in (0, 1))
        return np.column_stack([(first * second).sum(1), abs(first - second), first * second]).astype(float)

    (rows, labels), (test_rows, test_labels) = read(train), read(test)
    if isinstance(labels[0], float):
        linear = RidgeCV(np.logspace(0, 6, 13))
    else:
        linear = LogisticRegressionCV(Cs=[0.01, 0.1, 1], cv=3, scoring="neg_log_loss", max_iter=300, tol=1e-3)
    fitted = make_pipeline(StandardScaler(), linear).fit(features(rows), np.hstack(labels))
    return score(test_labels, fitted.predict(features(test_rows)))


def fine_tuned(checkpoint, train: Path, test: Path, scratch, **arguments):
    """Train with `Trainer`, each batch padded only to its own longest row, and return the score on the test file."""
    transformers.set_seed(arguments.get("seed", 0))
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
    (rows, labels), (test_rows, test_labels) = read(train), read(test)
    is_tagging, is_number = isinstance(labels[0], list), isinstance(labels[0], float)
    names = ["score"] if is_number else sorted(set(np.hstack(labels)))
    numbers = {name: number for number, name in enumerate(names)}

    def example(row, label):
        inputs, firsts = _encoded(tokenizer, row)
        if not is_tagging:
            return {**inputs, "labels": label if is_number else numbers[label]}
        tags = dict(zip(firsts, map(numbers.get, label), strict=True))
        return {**inputs, "labels": [tags.get(at, IGNORED) for at in range(len(inputs["input_ids"]))]}

    kind, collator = transformers.AutoModelForSequenceClassification, transformers.DataCollatorWithPadding
    if is_tagging:
        kind, collator = transformers.AutoModelForTokenClassification, transformers.DataCollatorForTokenClassification
    quiet = {"report_to": [], "save_strategy": "no", "disable_tqdm": True, "logging_strategy": "no"}
    usual = {"warmup_steps": 0.1, "weight_decay": 0.01, "optim": "adamw_torch_fused", "per_device_eval_batch_size": 64}
    usual["use_cpu"] = not torch.cuda.is_available()
    trainer = transformers.Trainer(
        kind.from_pretrained(checkpoint, num_labels=len(names)),
        transformers.TrainingArguments(str(scratch), **quiet, **usual, **arguments),
        collator(tokenizer),
        list(map(example, rows, labels)),
    )
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.train()
    logits, true, _ = trainer.predict(list(map(example, test_rows, test_labels)))
    if is_number:
        return score(test_labels, logits[:, 0])
    return score(test_labels, np.array(names)[logits.argmax(-1)[true != IGNORED]])
