"""Tokens that `transformers` keeps in files beside a vocabulary."""

import shutil

import numpy as np
import pytest
import sentencepiece
import transformers

from maskmill.storage.local_folder import LocalFolder
from maskmill.tokenizer.loading import load_tokenizer, tokenizer_files_of
from maskmill_pipeline.tokenizing import make_engine
from tests.refusals import refused
from tests.samples import VOCABULARY
from tests.slow_tokenizers import CLASSES, TEXT, folder_with_added_tokens, make_slow_folders, write_json


@pytest.fixture(scope="module")
def slow_folders(tmp_path_factory, tokenizer_paths, corpus):
    return make_slow_folders(tmp_path_factory.mktemp("slow"), tokenizer_paths, corpus)


def ids_in_shards(tokenizer, line):
    text = np.frombuffer(line.encode(), np.uint8).copy()
    return make_engine(tokenizer).encode(text, np.array([0, len(text)]))[0].tolist()


@pytest.mark.parametrize("layout", ["own file", "config", "beside tokenizer.json"])
@pytest.mark.parametrize("kind", CLASSES)
def test_added_tokens_have_transformers_ids_and_keep_them_when_saved(slow_folders, tmp_path, kind, layout):
    first = folder_with_added_tokens(slow_folders, kind, layout, tmp_path / "theirs")
    ours = load_tokenizer(str(tmp_path / "theirs"))
    assert ours.tokens[first:] == ["zorvatinib", "[E1]", "quelmab"]
    assert first + 1 in ours.control_ids
    assert first + 1 not in ids_in_shards(ours, "[E1]")
    ours.save(LocalFolder(tmp_path / "saved"))
    assert load_tokenizer(str(tmp_path / "saved")).info == ours.info
    # `transformers` needs a newer protobuf than ours for a SentencePiece model. The acceptance tests compare those.
    is_readable = kind in ("wordpiece", "bpe") or layout == "beside tokenizer.json"
    for name in ("theirs", "saved") if is_readable else ("saved",):
        theirs = transformers.AutoTokenizer.from_pretrained(tmp_path / name)
        assert ids_in_shards(ours, TEXT) == theirs.encode(TEXT, add_special_tokens=False)
        assert theirs.get_vocab() == ours.vocabulary


def test_slow_and_fast_files_of_one_tokenizer_have_one_hash(slow_folders, tmp_path):
    folder_with_added_tokens(slow_folders, "wordpiece", "config", tmp_path / "slow")
    transformers.AutoTokenizer.from_pretrained(tmp_path / "slow").save_pretrained(tmp_path / "fast")
    (slow := load_tokenizer(str(tmp_path / "slow/vocab.txt"))).save(LocalFolder(tmp_path / "ours"))
    for name in ("fast/tokenizer.json", "ours/vocab.txt"):
        assert load_tokenizer(str(tmp_path / name)).info == slow.info
    sent = {path.name for path in tokenizer_files_of(tmp_path / "slow/vocab.txt") if path.exists()}
    assert sent == {path.name for path in (tmp_path / "slow").iterdir()}


def test_special_tokens_may_be_added_ones_and_have_the_spelling_of_their_map(tmp_path):
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\ncat\n")
    write_json(tmp_path / "added_tokens.json", {"<blank>": 5})
    write_json(tmp_path / "special_tokens_map.json", {"mask_token": {"content": "<blank>", "lstrip": True}})
    tokenizer = load_tokenizer(str(tmp_path))
    assert (tokenizer.special_ids.mask, tokenizer.vocab_size) == (5, 6)
    assert ids_in_shards(tokenizer, "cat <blank>") == [4, 1, 1, 1]


def test_a_sentencepiece_model_with_added_special_tokens_is_not_renumbered_as_xlm_r(slow_folders, tmp_path):
    shutil.copy(slow_folders["xlm-r"] / "sentencepiece.bpe.model", path := tmp_path / "spiece.model")
    theirs = sentencepiece.SentencePieceProcessor(model_file=str(path))
    added = {text: len(theirs) + number for number, text in enumerate(["[CLS]", "[SEP]", "<pad>", "[MASK]"])}
    write_json(tmp_path / "added_tokens.json", added)
    ours = load_tokenizer(str(tmp_path), lowercase=False, strip_accents=False)
    assert ours.special_ids.mask == added["[MASK]"]
    assert ids_in_shards(ours, "cat dog") == theirs.encode("cat dog")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("added_tokens.json", {"new": 9000}, f"gives 'new' the id 9000, .* is {len(VOCABULARY)}"),
        ("added_tokens.json", {"new": 9000, "other": 9000}, "gives the id 9000 to two tokens"),
        ("added_tokens.json", {"new": None}, "does not list added tokens"),
        ("added_tokens.json", ["new"], "must hold a JSON object"),
        ("tokenizer_config.json", {"added_tokens_decoder": ["new"]}, "does not list added tokens"),
        ("tokenizer_config.json", {"added_tokens_decoder": {"7": {"content": 7}}}, "does not list added tokens"),
    ],
)
def test_added_tokens_that_do_not_fit_their_vocabulary_are_refused(vocab, tmp_path, name, content, message):
    shutil.copy(vocab, tmp_path)
    write_json(tmp_path / name, content)
    with refused(f"{name} {message}"):
        load_tokenizer(str(tmp_path))


def test_a_tokenizer_that_is_saved_over_another_takes_nothing_from_it(slow_folders, tokenizer_paths, tmp_path):
    folder_with_added_tokens(slow_folders, "wordpiece", "own file", folder := tmp_path / "folder")
    (new := load_tokenizer(str(tokenizer_paths["bpe"]))).save(LocalFolder(folder))
    assert load_tokenizer(str(folder)).info == new.info
    assert transformers.AutoTokenizer.from_pretrained(folder).get_vocab() == new.vocabulary
    assert not (folder / "vocab.txt").exists()
