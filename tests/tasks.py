"""Made-up tasks of each kind, in the words of the tests' vocabulary."""

import json
import random

COLOURS, ANIMALS, OTHERS = ["red", "green", "blue"], ["cat", "dog", "fish"], ["run", "jump", "swim", "north", "south"]


def _classification(draw, words):
    colour = draw.choice(COLOURS)
    return {"text": " ".join(draw.sample([colour, *words], len(words) + 1)), "label": colour}


def _regression(draw, words):
    count = draw.randint(0, 4)
    second = " ".join(["red"] * count + ["blue"] * (4 - count))
    return {"sentence1": " ".join(words), "sentence2": second, "score": 1000 + 100 * count}


def _tagging(draw, words):
    tokens = [words[0] + "ing", draw.choice(COLOURS), draw.choice(ANIMALS) + "s", *words[1:]]
    return {"tokens": tokens, "tags": ["O", "B-PET", "I-PET", *["O"] * (len(words) - 1)]}


def _retrieval(draw, words):
    number = draw.randrange(8)
    return {"query": " ".join([f"s{number}", *words]), "passage": f"d{number}"}


def _minimal_pairs(draw, words):
    return {"sentence_good": " ".join(words), "sentence_bad": " ".join([*words[1:], draw.choice(ANIMALS) + "s"])}


MAKERS = {
    "classification": _classification,
    "regression": _regression,
    "tagging": _tagging,
    "retrieval": _retrieval,
    "minimal-pairs": _minimal_pairs,
}


def write_task(folder, kind, rows=60, seed=0):
    """Write a task that a model can learn, and return its path and its records."""
    draw = random.Random(seed)
    records = [MAKERS[kind](draw, draw.choices(OTHERS, k=draw.randint(3, 5))) for _ in range(rows)]
    (path := folder / f"{kind}-{seed}.jsonl").write_text("\n".join(map(json.dumps, records)))
    return path, records
