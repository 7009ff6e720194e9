"""Made-up text in which every sentence says where it is from, and small tools to look at examples."""

import dataclasses
import itertools
import random

import numpy as np

from maskmill.data.examples import Examples
from maskmill.data.manifest import Layout, Masking
from maskmill.data.shards import FORMATS
from maskmill.numeric.arrays import offsets_of
from maskmill_pipeline.recipes.bucket import Bucket

PAD, UNK, CLS, SEP, MASK = range(5)
WORDS = ["red", "green", "blue", "cat", "dog", "fish", "run", "jump", "swim", "north", "south", "."]
ENDINGS = ["##s", "##ing", "##er"]
VOCABULARY = [
    *["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "[unused0]", "[unused1]"],
    *WORDS,
    *ENDINGS,
    *(f"s{number}" for number in range(40)),
    *(f"d{number}" for number in range(2000)),
]
IDS = {token: index for index, token in enumerate(VOCABULARY)}
FIRST_DOCUMENT = IDS["d0"]
PAIR_COLUMNS = ["input_ids", "segment_ids", "masked_lm_positions", "masked_lm_ids", "next_sentence_labels"]


def numbered_documents(count, first=0, seed=0):
    """Sentence 3 of document 7 starts "d7 s3"."""
    draw = random.Random(seed)

    def word():
        return draw.choice(WORDS[:-1]) + "".join(draw.choices(["s", "ing", "er"], k=draw.choice([0, 0, 1, 2])))

    return [
        [
            " ".join([f"d{number} s{line}", *(word() for _ in range(draw.randint(1, 5))), "."])
            for line in range(draw.randint(2, 14))
        ]
        for number in range(first, first + count)
    ]


def as_text(documents):
    return "\n\n".join("\n".join(lines) for lines in documents) + "\n"


def write_corpus(path, documents):
    path.write_text(as_text(documents))
    return path


def layout_of(length, predictions, shard_format="parquet", probability=0.15, block_rows=4, **masking):
    return Layout(
        format=shard_format,
        features=FORMATS[shard_format].features(PAIR_COLUMNS),
        max_seq_length=length,
        max_predictions=predictions,
        block_rows=block_rows,
        masking=Masking(probability=probability, **masking),
    )


def pair_examples(pairs, masks=None, labels=None):
    """From (A, B) id lists, and for each row a {position: original id}."""
    rows = [[CLS, *a, SEP, *b, SEP] for a, b in pairs]
    segments = [[0] * (len(a) + 2) + [1] * (len(b) + 1) for a, b in pairs]
    masks = masks or [{} for _ in pairs]

    def flat(lists):
        return np.array(list(itertools.chain(*lists)), np.int32)

    return Examples(
        token_offsets=offsets_of(np.array([len(row) for row in rows])),
        input_ids=flat(rows),
        segment_ids=flat(segments),
        mask_offsets=offsets_of(np.array([len(mask) for mask in masks])),
        masked_lm_positions=flat(sorted(mask) for mask in masks),
        masked_lm_ids=flat([mask[position] for position in sorted(mask)] for mask in masks),
        next_sentence_labels=np.array(labels or [0] * len(pairs), np.int32),
    )


def bucket_of(documents, hashes=None):
    sentences = list(itertools.chain(*documents))
    return Bucket(
        tokens=np.array(list(itertools.chain(*sentences)), np.int32),
        line_offsets=offsets_of(np.array([len(sentence) for sentence in sentences])),
        piece_offsets=offsets_of(np.array([len(document) for document in documents])),
        keys=np.arange(len(documents), dtype=np.uint64),
        hashes=np.array(hashes or range(len(documents)), np.uint64),
        documents=len(documents),
    )


def ragged(values, offsets):
    return [values[start:end].tolist() for start, end in itertools.pairwise(offsets)]


def plain(examples):
    return {name: None if values is None else values.tolist() for name, values in dataclasses.asdict(examples).items()}


def whole_split(dataset, split="train"):
    return Examples.join(list(dataset.blocks(split)))


def segments_of(examples):
    """Each row's uncorrupted A and B."""
    for row in ragged(examples.original_ids, examples.token_offsets):
        yield row[1 : row.index(SEP)], row[row.index(SEP) + 1 : -1]


def documents_in(ids):
    return {index - FIRST_DOCUMENT for index in ids if index >= FIRST_DOCUMENT}


def files_of(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def checksums(manifest):
    return {shard.path: shard.sha256 for split in manifest.splits.values() for shard in split.shards}


def random_dna(draw, length):
    return "".join(draw.choices("ACGT", k=length))


def random_proteins(count):
    """Sequences by their names."""
    draw = random.Random(0)
    return {f"P{number}": "".join(draw.choices("ACDEFGHIKLMNPQRSTVWY", k=40 + number)) for number in range(count)}
