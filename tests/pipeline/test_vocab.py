import re

from maskmill import VocabSpec
from maskmill.tokenizer.loading import load_tokenizer
from maskmill_pipeline import train_vocab
from maskmill_pipeline.vocab import _without_long_runs
from tests.refusals import refused
from tests.samples import files_of, write_corpus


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


def test_a_run_without_spaces_reaches_the_trainer_in_short_parts():
    """Its time grows with the square of a word's length."""
    text = f"short words\n{'ab字' * 1000} end{' ' * 300}x"
    parts = _without_long_runs(text)
    assert "".join(parts) == text
    assert max(len(run) for part in parts for run in re.findall(r"\s+|\S+", part)) == 128
    assert _without_long_runs("short words\n" * 1000) == ["short words\n" * 1000]


def test_byte_level_bpe_learns_indentation(tmp_path):
    (tmp_path / "a.txt").write_text("".join(f"if a{n}:\n        return b\n\n" for n in range(50)))
    train_vocab(VocabSpec(inputs=[tmp_path / "a.txt"], out=tmp_path / "out", algorithm="bpe", size=300))
    assert (
        len(load_tokenizer(str(tmp_path / "out")).backend.encode(":\n        return", add_special_tokens=False)) == 3
    )
