"""`run` from trained weights with other tokens, and on proteins and DNA, up to `compare`."""

import json
import random

import pytest
import tokenizers
import transformers

from maskmill.storage import folder_at
from maskmill_trainer.checkpoint.saving import save_model
from tests.runs import SHAPE, random_model
from tests.samples import VOCABULARY, random_dna, random_proteins

QUICK = ["--steps", 2, "--batch-size", 2, "--max-seq-length", 32, "--dupe-factor", 1, "--device", "cpu", "--json"]


def test_run_extends_a_vocabulary_once_and_resumes_with_it(cli, tokenizer, tmp_path):
    save_model(random_model(False), tokenizer, folder_at(tmp_path / "base"))
    (tmp_path / "a.txt").write_text("".join(f"red cats.\nd{number} dogs running.\n\n" for number in range(20)))
    command = ["run", tmp_path / "a.txt", "--init-checkpoint", tmp_path / "base", "--out", tmp_path / "run", *QUICK]
    for _ in range(2):
        result = cli(*command, "--extend-vocab", 2).json
        assert result["training"]["vocabulary"] == {"copied": len(VOCABULARY), "composed": 2}
    assert "vocabulary was made with --extend-vocab 2" in cli(*command, "--extend-vocab", 3).err


@pytest.mark.parametrize(
    ("records", "flags", "recipe"),
    [
        (random_proteins(20), [], "protein"),
        ({seed: random_dna(random.Random(seed), 200) for seed in range(9)}, ["--algorithm", "bpe"], "dnabert2"),
    ],
)
def test_fasta_becomes_a_model_that_takes_raw_sequences(cli, tmp_path, records, flags, recipe):
    (fasta := tmp_path / "a.fasta").write_text("".join(f">{name}\n{text}\n" for name, text in records.items()))
    result = cli("run", fasta, "--out", tmp_path / "run", *flags, *QUICK).json
    assert result["dataset"]["spec"]["recipe"] == recipe
    first = next(iter(records.values()))[:20]
    assert "".join(transformers.AutoTokenizer.from_pretrained(tmp_path / "run/model").tokenize(first.lower())) == first
    (score,) = cli("compare", tmp_path / "run", "--text", fasta, "--words", 20, "--json").json["results"]
    assert (score["bits_per_byte"] > 1, score["unknown_share"]) == (True, 0)


def test_a_model_with_mmberts_kind_of_tokenizer_trains_and_keeps_its_ids(cli, corpus, tmp_path):
    """It is Gemma's: BPE with a marker for spaces and bytes to fall back on, in which <s> is an ordinary token."""
    roles = {"pad": "<pad>", "sep": "<eos>", "cls": "<bos>", "unk": "<unk>", "mask": "<mask>"}
    backend = tokenizers.Tokenizer(tokenizers.models.BPE(unk_token="<unk>", byte_fallback=True, fuse_unk=True))
    backend.normalizer, backend.pre_tokenizer = (
        tokenizers.normalizers.Replace(" ", "▁"),
        tokenizers.pre_tokenizers.Metaspace(),
    )
    first = [*roles.values(), "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    backend.train(
        [str(corpus)], tokenizers.trainers.BpeTrainer(vocab_size=320, special_tokens=first, show_progress=False)
    )
    backend.post_processor = tokenizers.processors.TemplateProcessing(
        "<bos> $A <eos>", None, [("<bos>", 2), ("<eos>", 1)]
    )
    definition = json.loads(backend.to_str())
    backend = tokenizers.Tokenizer.from_str(json.dumps({**definition, "added_tokens": definition["added_tokens"][:5]}))
    names = {f"{role}_token": token for role, token in roles.items()}
    (theirs := transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **names)).save_pretrained(
        tmp_path / "base"
    )
    ids = {"pad_token_id": 0, "cls_token_id": 1, "sep_token_id": 1, "bos_token_id": 2, "eos_token_id": 1}
    config = transformers.ModernBertConfig(vocab_size=320, position_embedding_type="sans_pos", **SHAPE, **ids)
    transformers.ModernBertForMaskedLM(config).save_pretrained(tmp_path / "base")

    result = cli("run", corpus, "--init-checkpoint", tmp_path / "base", "--out", tmp_path / "run", *QUICK).json
    assert result["dataset"]["tokenizer"]["special_ids"] == {"pad": 0, "sep": 1, "cls": 2, "unk": 3, "mask": 4}
    ours, text = transformers.AutoTokenizer.from_pretrained(tmp_path / "run/model"), "red жук\ncats <mask>"
    assert ours(text).input_ids == theirs(text).input_ids
