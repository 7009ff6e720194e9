"""The manual's examples. Every command is checked against its settings, and those that can run here are run.

They run with few steps and the smallest models, and a hub name is a local folder of that name.
"""

import contextlib
import gzip
import json
import random
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest

from maskmill import PrepareSpec
from maskmill.storage import folder_at
from maskmill.tokenizer import kinds
from maskmill_cli.flags import parse_spec
from maskmill_cli.main import _parse
from maskmill_pipeline import prepare
from maskmill_trainer.checkpoint.saving import save_model
from tests.runs import SHAPE, random_model, started, trained
from tests.samples import numbered_documents, random_dna, random_proteins, write_corpus
from tests.services import Service

PROJECT = Path(__file__).parents[1]
PAGES = {path: path.read_text() for path in (PROJECT / "README.md", *sorted((PROJECT / "docs").glob("*.md")))}
BLOCKS = {
    f"{path.name}-{number}": found.groups()
    for path, text in PAGES.items()
    for number, found in enumerate(re.finditer(r"```(sh|python)\n(.*?)```", text, re.S), 1)
}
NEEDS_MORE = re.compile(
    r"^(make|docker|find|#SBATCH)|benchmarks|(s3|gs|tcp)://|maskmill (serve|worker)|//service:|\.ckpt", re.M
)
NEEDS_SERVICE = re.compile(r"maskmill jobs|curl |maskmill_api")
RUNNABLE = {name: block for name, block in BLOCKS.items() if not NEEDS_MORE.search(block[1])}
LENGTHS = {"--budget", "--steps", "--epochs", "--tokens"}
SMALLER = {
    r"(steps[\"=: ]+)[1-9]\d*": r"\g<1>2",
    r"--tokens (\d+)[BM]": lambda found: f"--tokens {int(found[1]) * 10 % 999 + 1}0",
    r"--budget \w+": "--budget 1s",
    r"--epochs 1": "--epochs 0.01",
    r"(--model (modernbert-|esm-)?)(mini|base)": r"\1tiny",
    r"(batch.size[= ])\d+": r"\g<1>4",
    r"range\(1000\)": "range(2)",
    r"--max-seq-length \d+": "--max-seq-length 64",
}


def commands_of(script):
    """The words of each of ours, and whether it runs in the background."""
    for line in script.replace("\\\n", " ").splitlines():
        if found := re.search(r"(?:^|[ (])(?:maskmill|maskmill_cli) (.*?)(( \| .*)?\)?\s*(#.*)?| &)$", line):
            yield shlex.split(found[1]), found[2] == " &"


def shrunk(script):
    for pattern, replacement in SMALLER.items():
        script = re.sub(pattern, replacement, script)
    return script


def test_every_command_has_valid_settings():
    commands = [words for kind, script in BLOCKS.values() if kind == "sh" for words, _ in commands_of(script)]
    assert len(commands) > 30
    for words in commands:
        command, arguments = _parse(words)
        assert parse_spec(command.spec, arguments), words


def test_every_link_has_its_page_and_its_heading():
    for path, text in PAGES.items():
        for name, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = path.parent / name if name else path
            assert target.exists(), (path.name, name)
            titles = re.findall(r"^#+ (.*)", PAGES[target], re.M) if heading else []
            assert not heading or heading in [
                re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles
            ]


def test_dataflows_image_has_the_locked_beam():
    locked = re.search(r"apache-beam==(\S+)", (PROJECT / "requirements.lock").read_text())[1]
    assert f"ARG BEAM={locked}\n" in (PROJECT / "docker/Dockerfile.dataflow").read_text()


@pytest.fixture(scope="module")
def files(tmp_path_factory, vocab, datasets, dynamic, packed):
    """All that the examples name."""
    folder = tmp_path_factory.mktemp("examples")
    for name in ("corpus", "notes", "crawl/2026", "records"):
        (folder / name).mkdir(parents=True)
    shutil.copy(vocab, folder)
    text = shutil.copy(write_corpus(folder / "corpus.txt", numbered_documents(40)), folder / "corpus")
    lines = "".join(json.dumps({"text": part}) + "\n" for part in Path(text).read_text().split("\n\n")).encode()
    (folder / "notes.jsonl").write_bytes(lines)
    (folder / "notes/a.jsonl.gz").write_bytes(gzip.compress(lines))
    (folder / "crawl/2026/a.jsonl.zst").write_bytes(pa.compress(lines, "zstd", asbytes=True))
    reviews = [f"{['red', 'blue'][number % 2]} d{number},{['good', 'bad'][number % 2]}\n" for number in range(20)]
    (folder / "reviews.csv").write_text("".join(["text,label\n", *reviews]))
    genome = "".join(f">chr{number}\n{random_dna(random.Random(number), 2000)}\n" for number in (1, 2, 8, 21))
    for name in ("genome.fna.gz", "hg38.fa.gz"):
        (folder / name).write_bytes(gzip.compress(genome.encode()))
    proteins = random_proteins(40)
    (folder / "proteins.fasta").write_text("".join(f">{name}\n{text}\n" for name, text in proteins.items()))
    (folder / "clusters.tsv").write_text("".join(f"{number // 4}\t{name}\n" for number, name in enumerate(proteins)))
    esm = random_model(False, "esm", vocab_size=33, position_embedding_type="rotary")
    save_model(esm, kinds.residues(), folder_at(folder / "facebook/esm2_t6_8M_UR50D"))
    records = datasets["tfrecord"].folder.path
    shutil.copy(next(records.glob("train/*")), folder / "records/part-0")
    shutil.copy(next(records.glob("eval/*")), folder / "eval_10k")

    for name, dataset in {"data-128": dynamic, "data-512": datasets["parquet"], "long-data": packed}.items():
        shutil.copytree(dataset.folder.path, folder / name)
    shutil.copytree(folder / "long-data", folder / "clinical")
    for seed, name in enumerate(("general", "legal")):
        prepare(
            PrepareSpec(
                inputs=[text], tokenizer=vocab, out=folder / name, recipe="roberta", max_seq_length=64, seed=seed
            )
        )
    (folder / "config.json").write_text(json.dumps({**SHAPE, "max_position_embeddings": 512}))
    for name, dataset, model in (
        ("google-bert/bert-base-cased", dynamic, folder / "config.json"),
        ("answerdotai/ModernBERT-base", packed, "modernbert-tiny"),
    ):
        shutil.copytree(
            trained(dataset, folder / "scratch", model=model, steps=1, overwrite=True).model, folder / name
        )
    return folder


def enter(files, folder, script, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, folder))
    if not re.search(r"out[ =]\"?data", script):
        shutil.copytree("long-data" if "modernbert" in script else "data-128", "data")


def run_python(script):
    import datasets
    import transformers

    names = {name: getattr(transformers, name) for name in ("Trainer", "TrainingArguments") if name in script}
    model = transformers.BertForPreTraining.from_pretrained("google-bert/bert-base-cased")
    exec(f"from maskmill_trainer import Batches\n{script}", {**names, "datasets": datasets, "model": model})


def test_the_examples_that_need_no_service_run(files, tmp_path, cli, monkeypatch, subtests):
    monkeypatch.setenv("HF_DATASETS_CACHE", str(tmp_path / "cache"))
    for name, (kind, script) in RUNNABLE.items():
        if NEEDS_SERVICE.search(script):
            continue
        with subtests.test(name):
            enter(files, tmp_path / name, script := shrunk(script), monkeypatch)
            if kind == "python":
                run_python(script)
                continue
            behind = []
            for words, is_behind in commands_of(script):
                if is_behind:
                    behind.append(started("-m", "maskmill_cli", *words))
                else:
                    has_length = words[0] not in ("train", "run") or LENGTHS & set(words)
                    outcome = cli(
                        *words, *[] if has_length else ["--steps=2"], *["--batch-size=4"] * (words[0] == "run")
                    )
                    assert outcome.status == 0, outcome.err
            assert [process.communicate() and process.returncode for process in behind] == [0] * len(behind)


def test_the_examples_for_the_service_run(files, tmp_path, monkeypatch):
    """They run at once, as each spends most of its time waiting for jobs."""
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with contextlib.ExitStack() as stack:
        service, running = Service(stack, data_dir=tmp_path / "service"), {}
        monkeypatch.setenv("MASKMILL_SERVER", service.url)
        for name, (kind, script) in RUNNABLE.items():
            if NEEDS_SERVICE.search(script):
                enter(files, tmp_path / name, script, monkeypatch)
                script = shrunk(script).replace("http://127.0.0.1:8000", service.url).replace("sleep 2", "sleep 0.3")
                running[name] = subprocess.Popen(
                    ["bash", "-ec", script] if kind == "sh" else [sys.executable, "-c", script]
                )
                stack.callback(running[name].kill)
        service.work_until(lambda: all(process.poll() is not None for process in running.values()))
    assert len(running) >= 3
    for name, process in running.items():
        assert (process.returncode, (tmp_path / name / "model/model.safetensors").exists()) == (0, True), name


@pytest.mark.parametrize(
    ("status", "seconds", "has_model", "expected"),
    [
        (0, 100, True, (0, False)),
        (0, 13_600, False, (0, True)),
        (1, 14_200, False, (0, True)),
        (1, 100, False, (1, False)),
    ],
    ids=["finished", "at max-time", "signalled", "failed"],
)
def test_the_slurm_script_queues_itself_again_only_when_time_was_up(tmp_path, status, seconds, has_model, expected):
    """Slurm's commands are stand-ins. torchrun's own parser reads its flags."""
    from torch.distributed.run import parse_args

    script = next(script for _, script in BLOCKS.values() if "#SBATCH" in script)
    stand_ins = f'scontrol() {{ echo "$1"; }}; srun() {{ echo "$@" >words; SECONDS={seconds}; return {status}; }}\n'
    if has_model:
        (tmp_path / "run/model").mkdir(parents=True)
        (tmp_path / "run/model/config.json").touch()
    variables = "SLURM_CPUS_PER_TASK=32 SLURM_JOB_ID=7\n"
    ended = subprocess.run(
        ["bash", "-c", variables + stand_ins + script], cwd=tmp_path, capture_output=True, text=True
    )
    assert (ended.returncode, "requeue" in ended.stdout) == expected
    of_srun, _, of_torchrun = (tmp_path / "words").read_text().partition(" torchrun ")
    assert of_srun == "--cpus-per-task=32"
    assert 30 < parse_args(of_torchrun.split()).shutdown_timeout < int(re.search(r"--signal=TERM@(\d+)", script)[1])
