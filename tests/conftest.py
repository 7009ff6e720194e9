import contextlib
import itertools
import json
import os
import signal
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from maskmill import PrepareSpec, VocabSpec
from maskmill.data.dataset import Dataset
from maskmill.tokenizer.loading import load_tokenizer
from maskmill_cli.main import main
from maskmill_pipeline import prepare, train_vocab
from maskmill_pipeline.execution.supervisor import runner_process
from tests.samples import VOCABULARY, numbered_documents, write_corpus
from tests.stages import running_on, this_process

for name in [name for name in os.environ if name.startswith("MASKMILL_") and name != "MASKMILL_TEST_DATA"]:
    del os.environ[name]  # No test may reach the user's own service or database.
for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "FSSPEC_", "DASK_"))]:
    del os.environ[name]
# Nor their cloud. Left to themselves, these clients would also look for a metadata server.
_NOWHERE = "http://127.0.0.1:9"
os.environ |= {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test-secret", "AWS_DEFAULT_REGION": "us-east-1"}
os.environ |= {"AWS_CONFIG_FILE": os.devnull, "AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}
os.environ |= {"AWS_ENDPOINT_URL": _NOWHERE, "STORAGE_EMULATOR_HOST": _NOWHERE}
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # The other cores have tests of their own.
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
os.environ["HF_UPDATE_DOWNLOAD_COUNTS"] = "0"  # Or `datasets` calls home, even for local files.
# A shell that starts the tests with `&` has them ignore Ctrl-C, and so would the commands that they send it to.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["MASKMILL_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def _stages_without_beam():
    with running_on(this_process):
        yield


@pytest.fixture(autouse=True)
def _beam_where_marked(request):
    """Starting Beam takes seconds, so only the tests of how jobs run, and the slow tests, pay for it."""
    is_marked = (
        any(map(request.node.get_closest_marker, ("beam", "acceptance"))) or request.path.parent.name == "scaling"
    )
    with running_on(runner_process) if is_marked else contextlib.nullcontext():
        yield


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capfd):
    def run(*arguments):
        capfd.readouterr()
        status = main([str(argument) for argument in arguments])
        return Outcome(status, *capfd.readouterr())

    return run


@pytest.fixture(scope="session")
def postgresql():
    from benchmarks.postgresql import PostgreSQL

    with contextlib.closing(PostgreSQL()) as server:
        yield server


@pytest.fixture
def cluster(tmp_path):
    from tests.services import Cluster

    with Cluster(tmp_path) as processes:
        yield processes


@pytest.fixture(scope="session")
def vocab(tmp_path_factory):
    path = tmp_path_factory.mktemp("tokenizer") / "vocab.txt"
    path.write_text("\n".join(VOCABULARY) + "\n")
    return path


@pytest.fixture(scope="session")
def tokenizer(vocab):
    return load_tokenizer(str(vocab))


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpus") / "corpus.txt", numbered_documents(300))


@pytest.fixture(scope="session")
def tokenizer_paths(tmp_path_factory, corpus, vocab):
    """One of each kind. The SentencePiece model is trained by that library, as ALBERT's was."""
    import sentencepiece

    folder = tmp_path_factory.mktemp("tokenizers")
    train_vocab(VocabSpec(inputs=[corpus], out=folder / "bpe", algorithm="bpe", size=320))
    options = {"pad_id": 0, "unk_id": 1, "bos_id": -1, "eos_id": -1, "control_symbols": "[CLS],[SEP],[MASK]"}
    sentencepiece.SentencePieceTrainer.train(
        input=corpus, model_prefix=folder / "spiece", vocab_size=70, hard_vocab_limit=False, minloglevel=2, **options
    )
    return {"wordpiece": vocab, "bpe": folder / "bpe", "sentencepiece": folder / "spiece.model"}


@pytest.fixture
def make(tmp_path, vocab):
    """Prepare a dataset."""
    folders = (tmp_path / f"out{number}" for number in itertools.count())

    def run(*inputs, **settings):
        out = next(folders)
        prepare(PrepareSpec(**{"inputs": inputs, "tokenizer": vocab, "out": out, **settings}))
        return Dataset(str(out))

    return run


@pytest.fixture(scope="session")
def datasets(tmp_path_factory, corpus, vocab):
    """The same examples in both formats. Tests must not change them."""
    made = {}
    for name in ("parquet", "tfrecord"):
        out = tmp_path_factory.mktemp("dataset") / name
        options = {"max_seq_length": 48, "dupe_factor": 3, "whole_word": True, "eval_fraction": 0.1}
        prepare(PrepareSpec(inputs=[corpus], tokenizer=vocab, out=out, format=name, **options))
        made[name] = Dataset(str(out))
    return made


@pytest.fixture(scope="session")
def dataset(datasets):
    return datasets["parquet"]


@pytest.fixture(scope="session")
def dynamic(tmp_path_factory, vocab):
    """Pairs with dynamic masks, so few that a short run passes an epoch's end. Tests must not change it."""
    folder = tmp_path_factory.mktemp("dynamic")
    inputs = [write_corpus(folder / "corpus.txt", numbered_documents(40))]
    options = {"max_seq_length": 48, "dupe_factor": 1, "masking": "dynamic", "eval_fraction": 0.1}
    prepare(PrepareSpec(inputs=inputs, tokenizer=vocab, out=folder / "data", **options))
    return Dataset(str(folder / "data"))


@pytest.fixture(scope="session")
def packed(tmp_path_factory, corpus, vocab):
    """ModernBERT's rows. Tests must not change it."""
    out = tmp_path_factory.mktemp("packed") / "packed"
    prepare(
        PrepareSpec(
            inputs=[corpus], tokenizer=vocab, out=out, recipe="modernbert", max_seq_length=128, eval_fraction=0.1
        )
    )
    return Dataset(str(out))
