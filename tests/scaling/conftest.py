import contextlib
import secrets

import pytest

from maskmill import PrepareSpec
from maskmill.phrases import flag_of
from maskmill.storage import object_store
from maskmill_pipeline import prepare
from tests import stores
from tests.samples import files_of


@pytest.fixture(scope="session")
def seaweedfs(tmp_path_factory):
    with stores.seaweedfs(tmp_path_factory.mktemp("seaweedfs")) as port:
        yield port


@pytest.fixture(scope="session")
def storage_emulator(tmp_path_factory):
    with stores.storage_emulator(tmp_path_factory.mktemp("emulator")) as port:
        yield port


@pytest.fixture
def s3(seaweedfs, monkeypatch):
    """A new folder in a bucket."""
    stores.use_endpoint(monkeypatch, "AWS_ENDPOINT_URL", seaweedfs)
    with contextlib.suppress(FileExistsError):
        object_store.call("s3://bucket", lambda filesystem, path: filesystem.mkdir(path))
    return f"s3://bucket/{secrets.token_hex(4)}"


@pytest.fixture
def gs(storage_emulator, monkeypatch):
    stores.use_endpoint(monkeypatch, "STORAGE_EMULATOR_HOST", storage_emulator)
    return f"gs://bucket/{secrets.token_hex(4)}"


@pytest.fixture(params=[pytest.param("s3", marks=pytest.mark.servers), "gs"])
def bucket(request):
    return request.getfixturevalue(request.param)


class Reference:
    """A dataset of several splits and shards, as the spill files give it."""

    def __init__(self, folder, corpus, vocab):
        self.settings = {"tokenizer": str(vocab), "max_seq_length": 48, "dupe_factor": 2, "eval_fraction": 0.1}
        self.settings |= {"split_size": "16kB", "shard_size": "24kB"}
        self.flags = [f"{flag_of(name)}={value}" for name, value in self.settings.items()]
        self.folder, self.manifest = folder, prepare(PrepareSpec(inputs=[corpus], out=folder, **self.settings))

    def assert_same(self, files):
        """The manifest names its inputs, and so is compared by its shards."""
        expected = files_of(self.folder)
        assert {**files, "manifest.json": b""} == {**expected, "manifest.json": b""}
        made = type(self.manifest).model_validate_json(files["manifest.json"])
        assert (made.fingerprint, made.splits) == (self.manifest.fingerprint, self.manifest.splits)


@pytest.fixture(scope="session")
def reference(tmp_path_factory, corpus, vocab):
    return Reference(tmp_path_factory.mktemp("reference") / "data", corpus, vocab)
