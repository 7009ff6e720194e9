import json
import random
from collections import Counter

import pytest
import tokenizers

from maskmill import VocabSpec
from maskmill.events import Progress, ignore
from maskmill.tokenizer.kinds import BERT_SPECIAL_TOKENS, ROBERTA_SPECIAL_TOKENS, byte_level_bpe, wordpiece
from maskmill.tokenizer.loading import load_tokenizer
from maskmill_pipeline import train_vocab
from maskmill_pipeline.vocab import counting, sampling
from maskmill_pipeline.vocab.words import bert_words, byte_level_words, unspaced_runs
from tests.refusals import refused
from tests.samples import files_of, numbered_documents, random_dna, write_corpus

# Scripts, marks, characters that grow or vanish when normalised, contractions, and runs that overlap themselves.
WORDS = "a a b ab aa The DON'T it's 're 12 7 Möchte e\u0301 İ ΟΔΟΣ при вет Ёж كِتَاب ال ﷺ हिन्दी 中 文 字 の カタ ガ 한글"
SIGNS = "😀 ﬁ ´ ## # , . ! -- « ， [MASK] <s> \u00ad \u200b \ufffd \x01 \U0002f800"
PARTS = [*WORDS.split(), *SIGNS.split(), *" " * 25, "  ", "\t", "\u00a0", "\u3000", "a\nb"]
CASINGS = [(False, False), (True, False), (False, True), (True, True)]


def mixed_text(seed, parts=16_000):
    return f"a{''.join(random.Random(seed).choices(PARTS, k=parts))}a\n"


def trained(corpus, out, **settings):
    train_vocab(VocabSpec(inputs=[corpus], out=out, **settings))
    return load_tokenizer(str(out))


def tokens(tokenizer, text):
    return tokenizer.backend.encode(text, add_special_tokens=False).tokens


def test_case_and_combining_marks_are_kept_by_default(tmp_path):
    corpus = write_corpus(tmp_path / "a.txt", [["Möchte mochte हिन्दी"] * 3])
    assert tokens(trained(corpus, tmp_path / "kept"), "Möchte mochte हिन्दी") == ["Möchte", "mochte", "हिन्दी"]
    assert tokens(trained(corpus, tmp_path / "lower", lowercase=True), "Möchte") == ["möchte"]
    assert tokens(trained(corpus, tmp_path / "bare", strip_accents=True), "Möchte") == ["Mochte"]


def test_the_same_text_gives_the_same_files_and_the_size_asked_for(corpus, tmp_path):
    first = trained(corpus, tmp_path / "first", size=200)
    trained(corpus, tmp_path / "second", size=200)
    assert files_of(tmp_path / "first") == files_of(tmp_path / "second")
    assert first.vocab_size == len(first.vocabulary) == 200
    assert first.tokens[:5] == ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    assert len(first.ordinary_ids) == 195
    assert "[UNK]" not in tokens(first, corpus.read_text())


def test_a_large_alphabet_does_not_overrun_the_size(tmp_path):
    corpus = write_corpus(tmp_path / "a.txt", [["".join(map(chr, range(0x4E00, 0x5000))), "龙" * 9]])
    tokenizer = trained(corpus, tmp_path / "out", size=100)
    assert tokenizer.vocab_size <= 100
    assert tokens(tokenizer, "龙") == ["龙"]


def test_the_sample_is_bounded_and_comes_from_all_of_the_corpus(tmp_path):
    corpus = write_corpus(tmp_path / "a.txt", [[chr(0x4E00 + number) * 100] for number in range(2000)])
    seen = [ord(token) - 0x4E00 for token in trained(corpus, tmp_path / "out", sample_size=30_000).tokens[5:]]
    assert 50 < len(seen) <= 100
    assert {number // 500 for number in seen} == {0, 1, 2, 3}


def test_an_occupied_folder_is_refused(corpus, tmp_path):
    (tmp_path / "vocab.txt").write_text("mine")
    with refused("already holds files"):
        trained(corpus, tmp_path)
    assert files_of(tmp_path) == {"vocab.txt": b"mine"}


def test_byte_level_bpe_has_robertas_special_ids_and_spells_anything(corpus, tmp_path):
    tokenizer = trained(corpus, tmp_path / "first", algorithm="bpe", size=300)
    trained(corpus, tmp_path / "second", algorithm="bpe", size=300)
    assert files_of(tmp_path / "first") == files_of(tmp_path / "second")
    assert (tokenizer.vocab_size, tokenizer.tokens[:4]) == (300, ["<s>", "<pad>", "</s>", "<unk>"])
    assert tokenizer.backend.decode(tokenizer.backend.encode("Möchte 字 😀").ids) == "Möchte 字 😀"
    with refused("at least 261"):
        VocabSpec.parse({"inputs": [corpus], "out": tmp_path / "third", "algorithm": "bpe", "size": 100})


@pytest.mark.parametrize("algorithm", ["wordpiece", "bpe"])
def test_a_long_run_that_repeats_gives_tokens_of_bounded_length(tmp_path, algorithm):
    run = "".join(random.Random(0).choices("abcdefgh", k=1000))
    corpus = write_corpus(tmp_path / "a.txt", [[f"{run} {run} {'z' * 300_000}"]])
    assert 64 < max(map(len, trained(corpus, tmp_path / "out", algorithm=algorithm).tokens)) <= 128


def test_text_without_a_word_is_refused(tmp_path):
    with refused("the corpus is empty"):
        trained(write_corpus(tmp_path / "a.txt", [["\x01\x02 \u200b"]]), tmp_path / "out")


def test_byte_level_bpe_learns_indentation(tmp_path):
    (tmp_path / "a.txt").write_text("".join(f"if a{n}:\n        return b\n\n" for n in range(50)))
    train_vocab(VocabSpec(inputs=[tmp_path / "a.txt"], out=tmp_path / "out", algorithm="bpe", size=300))
    assert (
        len(load_tokenizer(str(tmp_path / "out")).backend.encode(":\n        return", add_special_tokens=False)) == 3
    )


@pytest.mark.parametrize("casing", CASINGS)
def test_words_are_counted_as_the_tokenizer_cuts_them(monkeypatch, casing):
    monkeypatch.setattr(counting, "_BATCH_BYTES", 3000)
    texts = [mixed_text(seed, 500) for seed in range(12)]
    sample = [text.encode() for text in texts]

    specials = {token: index for index, token in enumerate(BERT_SPECIAL_TOKENS.values())}
    bert = wordpiece(specials, BERT_SPECIAL_TOKENS, *casing)
    counted = [(word.decode(), count) for word, count in bert_words(sample, bert.backend, ignore).items()]
    assert counted == list(Counter(bert.words("".join(texts))).items())

    roberta = byte_level_bpe(tokenizers.models.BPE(), ROBERTA_SPECIAL_TOKENS, *casing)
    words = byte_level_words(sample, roberta.backend.normalizer, ignore)
    spelled = Counter(roberta.words("".join(texts))).items()
    assert list(words.items()) == [(roberta.backend.decoder.decode([w]).encode(), count) for w, count in spelled]


def test_a_run_takes_along_one_space_but_no_other_white_space():
    runs = unspaced_runs([b"a  b\tb b\n", "é a".encode()], ignore)
    assert dict(runs.items()) == {b"a": 1, b" b": 2, b"b": 1, "é".encode(): 1, b" a": 1}


def retrained(tokenizer, texts, trainer):
    """The model that `tokenizers` trains behind the same normalizer and pre-tokenizer."""
    backend = tokenizers.Tokenizer(type(tokenizer.backend.model)())
    backend.normalizer, backend.pre_tokenizer = tokenizer.backend.normalizer, tokenizer.backend.pre_tokenizer
    backend.train_from_iterator(texts, trainer)
    return json.loads(backend.to_str())["model"]


@pytest.mark.parametrize(("seed", "size"), [(0, 600), (1, 30_000), (2, 30_000), (3, 900)])
def test_the_tokens_and_their_ids_are_those_of_the_librarys_trainers(tmp_path, seed, size):
    (corpus := tmp_path / "a.txt").write_text(text := mixed_text(seed))
    casing = dict(zip(("lowercase", "strip_accents"), CASINGS[seed], strict=True))
    options = {"vocab_size": size, "min_frequency": 2, "show_progress": False}

    ours = trained(corpus, tmp_path / "bpe", algorithm="bpe", size=size, **casing)
    alphabet = tokenizers.pre_tokenizers.ByteLevel.alphabet()
    trainer = tokenizers.trainers.BpeTrainer(special_tokens=ours.tokens[:5], initial_alphabet=alphabet, **options)
    theirs = retrained(ours, [text], trainer)
    assert len(theirs["merges"]) > 300
    assert (ours.vocabulary, ours.definition["model"]["merges"]) == (theirs["vocab"], theirs["merges"])

    ours = trained(corpus, tmp_path / "wordpiece", size=size, **casing)
    # The library would number the characters in the order of a hash, and it breaks ties by number.
    characters = [token for token in ours.tokens if len(token.removeprefix("##")) == 1]
    trainer = tokenizers.trainers.WordPieceTrainer(special_tokens=[*ours.tokens[:5], *characters], **options)
    assert ours.vocabulary == retrained(ours, [text], trainer)["vocab"]
    assert ours.vocab_size > len(characters) + 300


def test_dna_is_merged_as_the_library_merges_it(tmp_path):
    runs = [random_dna(random.Random(seed), 900).upper() + "A" * seed + "AC" * seed for seed in range(20)]
    (genome := tmp_path / "a.fna").write_text("".join(f">{at}\n{run}NN\n" for at, run in enumerate(runs)))
    ours = trained(genome, tmp_path / "out", algorithm="bpe", size=500)
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=500, special_tokens=ours.tokens[:5], show_progress=False)
    theirs = retrained(ours, runs, trainer)
    assert (ours.vocabulary, ours.definition["model"]["merges"]) == (theirs["vocab"], theirs["merges"])
    assert tokens(ours, "N") == ["[UNK]"]


def use_threads(monkeypatch, threads, unit_bytes):
    monkeypatch.setattr(sampling, "usable_workers", lambda _: threads)
    monkeypatch.setattr(sampling, "_UNIT_BYTES", unit_bytes)
    monkeypatch.setattr(counting, "usable_cores", lambda: threads)
    monkeypatch.setattr(counting, "_BATCH_BYTES", 2000)


@pytest.mark.parametrize("algorithm", ["wordpiece", "bpe"])
def test_the_cores_and_the_division_into_files_change_nothing(tmp_path, monkeypatch, algorithm):
    documents = numbered_documents(300)
    settings = {"algorithm": algorithm, "size": 400, "sample_size": 20_000}
    use_threads(monkeypatch, 1, 1 << 30)
    trained(whole := write_corpus(tmp_path / "a.txt", documents), tmp_path / "one", **settings)
    assert whole.stat().st_size > 2 * settings["sample_size"]

    use_threads(monkeypatch, 7, 5000)
    (tmp_path / "parts").mkdir()
    for part in range(3):
        write_corpus(tmp_path / f"parts/{part}.txt", documents[::-1][part::3])
    trained(tmp_path / "parts", tmp_path / "seven", **settings)
    assert files_of(tmp_path / "one") == files_of(tmp_path / "seven")


def test_threads_name_the_first_fault_and_add_up_what_they_skip(tmp_path, monkeypatch):
    use_threads(monkeypatch, 4, 5000)
    lines = [json.dumps({"text": f"The word number {number} is here."}) for number in range(8000)]
    lines[4000::1000] = ["{broken"] * 4
    (corpus := tmp_path / "a.jsonl").write_text("\n".join(lines))
    with refused("line 4,?001"):
        trained(corpus, tmp_path / "out")

    events = []
    train_vocab(VocabSpec(inputs=[corpus], out=tmp_path / "out", size=50, on_error="skip"), events.append)
    assert any("4 broken records" in getattr(event, "message", "") for event in events)
    last = {event.stage: (event.done, event.total) for event in events if isinstance(event, Progress)}
    assert list(last) == ["Sampling", "Counting words", "Merging"]
    assert all(done == total > 0 for done, total in last.values())
