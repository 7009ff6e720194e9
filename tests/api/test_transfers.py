import io
import socket
import tarfile

import pytest

from maskmill.data.dataset import Dataset
from maskmill.data.inspection.verify import verify
from maskmill.errors import UnreachableError
from maskmill_api import ApiError
from tests.refusals import refused
from tests.samples import files_of, plain, whole_split
from tests.services import Claimer, until


def published(service, dataset):
    service.client.submit("prepare", {"inputs": ["corpus.txt"], "tokenizer": "dna6"})
    return Claimer(service.http).run(files=files_of(dataset.folder.path))


def test_a_folder_is_uploaded_whole_whatever_its_names_and_bytes(service, tmp_path):
    content = {
        'a "b"; <i>.txt': b"\r\n--\r\n",
        "sub/данные.txt": b"x" * 2_300_000,
        "all.bin": bytes(range(256)) * 9,
        "empty": b"",
    }
    for name, data in {**content, ".hidden": b"x"}.items():
        (tmp_path / "up" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "up" / name).write_bytes(data)
    upload = service.client.upload(tmp_path / "up")
    assert files_of(service.context.data.of_upload(upload.id)) == content
    job = service.client.submit("vocab", {"inputs": [upload.ref]})
    with pytest.raises(ApiError, match="still needs"):
        service.client.delete_upload(upload.ref)
    service.client.cancel(job.id), service.client.delete_upload(upload.ref)
    assert not service.context.data.of_upload(upload.id).exists()
    with pytest.raises(ApiError, match="has been deleted"):
        service.client.retry(job.id)


def test_a_name_that_would_leave_the_upload_is_refused(service):
    cases = ["../a", "/a", "a//b", "a\nb", "..", "x" * 201]
    for name in cases:
        assert service.http.post("v1/uploads", params={"name": name}, content=b"text").status_code == 422, name
        if "\n" not in name:
            assert service.http.post("v1/uploads", files={"file": (name, b"text")}).status_code == 422, name


def test_a_form_that_is_cut_short_is_not_kept(service):
    body = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.txt"\r\n\r\nhalf of the te'
    response = service.http.post(
        "v1/uploads", content=body, headers={"Content-Type": "multipart/form-data; boundary=b"}
    )
    assert (response.status_code, list(service.client.uploads())) == (400, [])


def test_a_dataset_gives_its_manifest_shards_examples_and_lengths(service, dataset, tmp_path):
    job, train = published(service, dataset), dataset.split("train")
    assert [found.id for found in service.client.datasets()] == [job]
    assert service.client.manifest(job) == dataset.manifest
    part = service.http.get(f"v1/datasets/{job}/{train.shards[0].path}", headers={"Range": "bytes=2-9"})
    assert (part.status_code, part.content) == (206, dataset.folder.read(train.shards[0].path)[2:10])
    assert service.http.get(f"v1/datasets/{job}/..%2F..%2Fjobs.db").status_code == 404
    examples = whole_split(dataset)
    assert [len(example.tokens) for example in service.client.examples(job, count=3)] == examples.lengths[:3].tolist()
    histogram = service.client.lengths(job)
    assert (histogram.bin_width, sum(histogram.counts), histogram.examples) == (2, train.rows, train.rows)
    assert histogram.counts[-1] == (examples.lengths >= 47).sum()
    assert files_of(service.client.download(job, tmp_path / "copy")) == files_of(dataset.folder.path)


def test_the_model_is_a_tar_and_only_of_a_finished_job(stocked):
    job = stocked.client.submit("train", {"dataset": "dataset"}).id
    assert stocked.http.get(f"v1/jobs/{job}/model").status_code == 409
    model = {"model/config.json": b"{}", "model/model.safetensors": bytes(range(256)) * 5000}
    Claimer(stocked.http).run(files={**model, "run.json": b"{}"})
    with tarfile.open(fileobj=io.BytesIO(stocked.http.get(f"v1/jobs/{job}/model").content)) as archive:
        assert {member.name: archive.extractfile(member).read() for member in archive} == model


@pytest.mark.parametrize("name", ["parquet", "tfrecord"])
def test_a_dataset_reads_the_same_from_its_url_through_a_cache_that_stays_bounded(
    service, datasets, tmp_path, monkeypatch, name
):
    local = datasets[name]
    limit = max(shard.bytes for shard in local.split("train").shards) * 3 // 2
    monkeypatch.setenv("MASKMILL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("MASKMILL_CACHE_SIZE", str(limit))
    remote = Dataset(f"{service.url}/v1/datasets/{published(service, local)}")
    assert plain(whole_split(remote)) == plain(whole_split(local))
    assert [path.stat().st_size <= limit for path in (tmp_path / "cache").rglob(f"*.{name}")] == [True]
    assert verify(remote) == []


def test_a_fetched_shard_is_checked_and_the_token_goes_only_to_its_server(service, dataset, tmp_path, monkeypatch):
    monkeypatch.setenv("MASKMILL_CACHE", str(tmp_path / "cache"))
    job, shard = published(service, dataset), dataset.split("train").shards[0]
    url = f"{service.url}/v1/datasets/{job}"
    (service.context.data.of_job(job) / shard.path).write_bytes(bytes(shard.bytes))
    monkeypatch.setenv("MASKMILL_TOKEN", service.token("root", "admin"))
    monkeypatch.setenv("MASKMILL_SERVER", service.url[:-1])
    with refused("401 Unauthorized"):
        Dataset(url)
    monkeypatch.setenv("MASKMILL_SERVER", service.url)
    with refused(f"{url}/{shard.path} does not match its checksum"):
        whole_split(Dataset(url))
    with refused(f"{url}0 has no manifest.json"):
        Dataset(f"{url}0")


def test_a_server_that_is_not_there_is_named(cli, monkeypatch):
    monkeypatch.setenv("MASKMILL_RETRY_SECONDS", "0.1")
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(UnreachableError, match="does not answer"):
            Dataset(url)
        outcome = cli("jobs", "list", "--server", url)
    assert (outcome.status, outcome.err.startswith(f"Error: {url} does not answer")) == (1, True)


def test_lengths_that_are_a_sample_say_of_how_many(service, dataset, monkeypatch):
    monkeypatch.setattr("maskmill_api.service.routes.datasets._HISTOGRAM_ROWS", 50)
    histogram = service.client.lengths(published(service, dataset))
    assert (sum(histogram.counts), histogram.examples) == (50, dataset.split("train").rows)


def test_what_a_killed_service_was_receiving_goes_at_start_up_and_a_live_replicas_stays(cluster, start):
    def half_sent(port, name):
        sender = cluster.enter_context(socket.create_connection(("127.0.0.1", port)))
        sender.sendall(f"POST /v1/uploads?name={name} HTTP/1.1\r\nHost: localhost\r\n".encode())
        sender.sendall(b"Content-Length: 8\r\n\r\nhalf")
        until(lambda: list(cluster.data.rglob(name)))
        return sender

    killed, replica = cluster.serve("--no-worker"), start(data_dir=cluster.data)
    half_sent(cluster.port, "lost.txt")
    sender = half_sent(int(replica.url.rpartition(":")[2]), "kept.txt")
    killed.kill(), killed.wait()
    start(data_dir=cluster.data)
    assert not list(cluster.data.rglob("lost.txt"))
    sender.sendall(b"more")
    assert sender.recv(12) == b"HTTP/1.1 201"
