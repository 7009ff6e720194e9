"""`vocab --extend`, for each kind of vocabulary, as `tokenizers` and `transformers` read the result."""

import itertools
import json
import random

import pytest
import tokenizers
import transformers

from maskmill import VocabSpec
from maskmill.tokenizer.loading import load_tokenizer
from maskmill_pipeline import train_vocab
from tests.refusals import refused
from tests.samples import whole_split

SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
LETTERS = "aeinorst"


def text_of(seed, words, documents=40):
    generator = random.Random(seed)
    return "\n\n".join(" ".join(generator.choices(words, k=60)) for _ in range(documents))


def words_of(seed, count):
    generator = random.Random(seed)
    return ["".join(generator.choices(LETTERS, k=generator.randint(2, 9))) for _ in range(count)]


OLD, NEW = words_of(0, 300), [*words_of(1, 40), "żaba"]


def base_of(kind, folder):
    """A tokenizer that `tokenizers` trained, with a token that was added afterwards."""
    models, trainers, splitters = tokenizers.models, tokenizers.trainers, tokenizers.pre_tokenizers
    options = {"vocab_size": 150, "special_tokens": SPECIAL, "show_progress": False}
    fallback = [f"<0x{byte:02X}>" for byte in range(256)]
    model, splitter, trainer = {
        "wordpiece": (models.WordPiece(), splitters.BertPreTokenizer(), trainers.WordPieceTrainer(**options)),
        "unigram": (models.Unigram(), splitters.Metaspace(), trainers.UnigramTrainer(**options, unk_token="[UNK]")),
        "byte-level": (  # As ModernBERT's and Ettin's.
            models.BPE(),
            splitters.ByteLevel(add_prefix_space=False),
            trainers.BpeTrainer(**options | {"vocab_size": 400}, initial_alphabet=splitters.ByteLevel.alphabet()),
        ),
        "byte fallback": (  # As mmBERT's.
            models.BPE(unk_token="[UNK]", byte_fallback=True),
            splitters.Metaspace(),
            trainers.BpeTrainer(vocab_size=400, special_tokens=SPECIAL + fallback, show_progress=False),
        ),
    }[kind]
    backend = tokenizers.Tokenizer(model)
    backend.pre_tokenizer = splitter
    backend.train_from_iterator([text_of(0, OLD).replace("\n", " ")], trainer)
    backend.add_tokens(["|||ADDRESS|||"])
    definition = json.loads(backend.to_str())
    definition["added_tokens"] = [token for token in definition["added_tokens"] if token["content"] not in fallback]
    (folder / "tokenizer.json").write_text(json.dumps(definition))
    return tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))


@pytest.mark.parametrize("kind", ["wordpiece", "unigram", "byte-level", "byte fallback"])
def test_old_ids_stay_no_word_gets_longer_and_new_text_gets_shorter(make, tmp_path, kind):
    old = base_of(kind, tmp_path)
    (corpus := tmp_path / "corpus.txt").write_text(text_of(1, NEW * 5 + OLD[:100]))
    info = train_vocab(VocabSpec(inputs=[corpus], extend=tmp_path / "tokenizer.json", size=30, out=tmp_path / "new"))
    new = transformers.AutoTokenizer.from_pretrained(tmp_path / "new")
    assert old.get_vocab().items() < new.get_vocab().items()
    assert sorted(new.get_vocab().values()) == list(range(old.get_vocab_size() + 30))

    def lengths(text):
        return len(old.encode(text)), len(new.tokenize(text))

    pieces = [token for token in old.get_vocab() if token.strip("#▁Ġ").isalpha() and token.isascii()]
    pairs = (f" {a}{b.removeprefix('##')}" for a, b in itertools.product(pieces, pieces) if "#" not in a)
    for word in [*(f" {word}" for word in OLD[:100] + NEW[:-1]), *itertools.islice(pairs, 0, None, 5)]:
        before, after = lengths(word)
        assert after <= before or (kind == "wordpiece" and before > 2 and word[1:] not in OLD[:100] + NEW), word
    before, after = lengths(unseen := text_of(2, NEW * 5 + OLD[:100], 1))
    assert after < 0.9 * before
    assert "[UNK]" not in new.tokenize("żaba")
    assert (info.added, info.is_held_out) == (30, True)
    assert info.tokens_after / info.tokens_before == pytest.approx(after / before, abs=0.1)

    corpus.write_text(unseen)
    dataset = make(corpus, tokenizer=tmp_path / "new", recipe="roberta", eval_fraction=0)
    assert whole_split(dataset, "train").input_ids[1:-1].tolist() == new.encode(unseen, add_special_tokens=False)


def test_a_piece_that_would_split_an_old_word_worse_is_passed_over(tmp_path, cli):
    pieces = ["a", "##void", *(f"##{letter}" for letter in "vodix"), "x"]
    (tmp_path / "vocab.txt").write_text("\n".join(SPECIAL + pieces))
    (tmp_path / "corpus.txt").write_text("av av av av xox xox")
    result = cli(
        "vocab", tmp_path / "corpus.txt", "--extend", tmp_path / "vocab.txt", "--size", 1, "--out", tmp_path / "new"
    )
    assert "takes 10 tokens in place of 14, which is 28.6% fewer" in result.err
    new = load_tokenizer(str(tmp_path / "new"))
    assert (new.tokens[-1], new.backend.encode("avoid").tokens[1:-1]) == ("xox", ["a", "##void"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "needs the number"),
        ({"size": 9, "algorithm": "bpe"}, "own kind"),
        ({"size": 9, "extend": "dna3"}, "cannot be"),
    ],
)
def test_what_cannot_be_extended_is_refused(corpus, vocab, tmp_path, settings, message):
    with refused(message):
        train_vocab(VocabSpec.parse({"inputs": [corpus], "extend": vocab, "out": tmp_path, **settings}))
