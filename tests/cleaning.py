"""Pages to clean, reading what `clean` wrote, and plain twins of its kernels."""

import itertools
import json
import random
import re
import unicodedata
from collections import Counter

import pyarrow.parquet as pq

from maskmill import CleanSpec
from maskmill_pipeline import clean

_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstv" for vowel in "aeiou"]
_FRAMES = ("The {} of {} and {} have {} with the {}.", "It is {} that {} can be {} to the {} from {}.")


def words(draw, count):
    return ["".join(draw.choices(_SYLLABLES, k=3)) for _ in range(count)]


def page(seed, lines=12):
    """A text that passes every rule as English, and is like no other."""
    draw = random.Random(seed)
    return "\n".join(_FRAMES[number % 2].format(*words(draw, 5)) for number in range(lines))


def near_copy(text):
    return text + " Amended."


def mixed_pages(count):
    """Pages with exact copies, near-copies, junk, a footer and addresses among them."""
    draw, pages = random.Random(0), []
    for number in range(count):
        kind = draw.random() if pages else 1
        own = page(number) + "\nWrite to office@example.org for the rights to this page." * (number % 3 == 0)
        earlier = draw.choice(pages or [""])
        pages.append(
            earlier if kind < 0.15 else near_copy(earlier) if kind < 0.4 else "The end" if kind < 0.45 else own
        )
    return pages


def write_records(path, texts, **fields):
    rows = ({"text": text, **{name: values[at] for name, values in fields.items()}} for at, text in enumerate(texts))
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def cleaned(out, *inputs, listener=lambda event: None, **settings):
    return clean(CleanSpec(inputs=inputs, out=out, **settings), listener)


def rows_of(folder):
    return [row for path in sorted(folder.glob("part-*")) for row in pq.ParquetFile(path).read().to_pylist()]


def plain_words(text):
    """What `minhash.hash_words` finds in text whose scripts have spaces."""
    parts = unicodedata.normalize("NFD", re.sub(r"\d+([.,][0-9]\d*)*", "0", text.lower()))
    return re.findall(r"[^\W_]+", "".join(part for part in parts if unicodedata.category(part) != "Mn"))


def runs_of(items, size):
    return [tuple(items[at : at + size]) for at in range(len(items) - size + 1)]


def jaccard(one, other):
    first, second = (set(runs_of(plain_words(text), 5)) for text in (one, other))
    return len(first & second) / len(first | second)


def plain_run_text(items, size):
    """Gopher's measure for runs of words: the commonest one's text up to four words, and above that all repeats'."""
    runs = runs_of(items, size)
    if size <= 4:
        run, count = next(iter(Counter(runs).most_common(1)), ((), 0))
        return len(" ".join(run)) * count if count > 1 else 0
    seen, total, at = set(), 0, 0
    while at < len(runs):
        is_repeat = runs[at] in seen
        seen.add(runs[at])
        total, at = total + is_repeat * len("".join(runs[at])), at + (size if is_repeat else 1)
    return total


def plain_firsts(count, links):
    """The first document of each one's cluster."""
    firsts = list(range(count))
    for one, other in itertools.chain.from_iterable([links] * count):
        firsts[one] = firsts[other] = min(firsts[one], firsts[other])
    return firsts
