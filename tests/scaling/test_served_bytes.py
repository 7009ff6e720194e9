"""What a store really sends: Cloud Storage's gzip-encoded objects, and the hub's ranges."""

import gzip
import json
import os
import random
import subprocess
import sys

import pytest

from maskmill import PrepareSpec
from maskmill.data.dataset import Dataset
from maskmill.storage import folder_at, object_store, open_file
from maskmill_pipeline import prepare
from tests import stores
from tests.cloud_storage import CloudStorage
from tests.refusals import refused
from tests.samples import files_of
from tests.stages import running_on, this_process


@pytest.fixture
def upload_encoded(gs, storage_emulator, monkeypatch):
    """Uploads as `gsutil cp -Z` does."""

    def upload(files, folder, pack=gzip.compress):
        for name, content in files.items():
            object_store.call(
                f"{gs}/{folder}/{name}",
                lambda filesystem, path, content=content: filesystem.pipe_file(
                    path, pack(content), fixed_key_metadata={"content_encoding": "gzip"}
                ),
            )
        return f"{gs}/{folder}"

    with stores.serving(CloudStorage(storage_emulator)) as port:
        stores.use_endpoint(monkeypatch, "STORAGE_EMULATOR_HOST", port)
        yield upload


def test_a_gzip_encoded_corpus_and_vocabulary_give_the_same_dataset(
    upload_encoded, reference, corpus, vocab, tmp_path
):
    url = upload_encoded({"corpus.txt": corpus.read_bytes(), "vocab.txt": vocab.read_bytes()}, "text")
    settings = {**reference.settings, "tokenizer": f"{url}/vocab.txt", "split_size": "4kB"}
    with running_on(this_process):
        prepare(PrepareSpec(inputs=[f"{url}/corpus.txt"], out=tmp_path, **settings))
    reference.assert_same(files_of(tmp_path))


def test_a_gzip_encoded_dataset_is_whole(upload_encoded, reference, cli):
    url = upload_encoded(files_of(reference.folder), "data")
    assert (cli("verify", url).status, Dataset(url).manifest) == (0, reference.manifest)


def test_a_gzip_encoded_object_of_many_ranges_is_read_whole(upload_encoded):
    content = random.Random(0).randbytes(900_000)
    folder = folder_at(upload_encoded({"large": content}, "files"))
    with open_file(folder.shown("large")) as stored, folder.open("large") as file:
        assert gzip.decompress(stored.read()) == content == folder.read("large")
        assert (file.seek(700_000), file.read(9), folder.size("large")) == (700_000, content[700_000:700_009], 900_000)


def test_a_file_that_was_packed_already_keeps_its_own_packing(upload_encoded):
    packed = gzip.compress(b"Some text.")
    marked, twice = upload_encoded({"a.gz": packed}, "marked", bytes), upload_encoded({"a.gz": packed}, "twice")
    for file in (folder_at(marked).open("a.gz"), folder_at(twice).open("a.gz"), open_file(f"{marked}/a.gz")):
        with file:
            assert file.read() == packed
    with refused("twice/a.gz was packed already, .* Upload it without"):
        open_file(f"{twice}/a.gz")


_READER = """
import json, sys
from maskmill.storage import open_file
with open_file("hf://datasets/team/notes/large") as file:
    print(json.dumps([(file.seek(start), len(file.read(size))) for start, size in json.loads(sys.argv[1])]))
"""


def test_a_read_on_the_hub_fetches_about_what_it_asks_for(tmp_path):
    """The hub's address is read as its library loads, and so this takes a process."""
    size, ranges = 24 << 20, []
    hub = stores.hub_of({"large": bytes(size)})

    def answer(request):
        if "/resolve/" in request.path:
            first, _, last = request.headers["Range"].removeprefix("bytes=").partition("-")
            ranges.append(int(last) + 1 - int(first))
        hub(request)

    reads = [[12 << 20, 1000], [0, size]]
    with stores.serving(answer) as port:
        own = {"HF_ENDPOINT": f"http://127.0.0.1:{port}", "HF_HOME": str(tmp_path), "HF_TOKEN": ""}
        printed = subprocess.check_output([sys.executable, "-c", _READER, json.dumps(reads)], env=os.environ | own)
    assert json.loads(printed) == reads
    assert (ranges[0] < 150_000, sum(ranges[1:])) == (True, size), ranges
