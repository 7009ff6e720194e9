"""Jobs whose inputs lie in a bucket and on the hub. SeaweedFS and a stand-in play those, on loopback."""

import hashlib
import json
import re

import pytest

from maskmill.storage import object_store
from maskmill_api import ApiError
from tests import stores
from tests.runs import QUICK, SHAPE, trained
from tests.samples import as_text, files_of, numbered_documents

pytestmark = pytest.mark.acceptance


def hub_with(model, texts):
    of_datasets = stores.hub_of(texts)

    def answer(request):
        if not (found := re.fullmatch(r"/team/model/resolve/\w+/(.+)", request.path)):
            return of_datasets(request)
        if found[1] not in model:
            return request.reply(b"", 404, **{"X-Error-Code": "EntryNotFound", "X-Repo-Commit": "0" * 40})
        content = model[found[1]]
        return request.reply(content, ETag=hashlib.sha1(content).hexdigest(), **{"X-Repo-Commit": "0" * 40})

    return answer


def test_a_run_reads_text_from_a_bucket_and_the_hub_and_starts_from_a_hub_model(
    cluster, dynamic, tmp_path, monkeypatch
):
    (tmp_path / "config.json").write_text(json.dumps(SHAPE))
    trained(dynamic, tmp_path / "start", model=tmp_path / "config.json", steps=1)
    in_bucket, on_hub = ({"a.txt": as_text(numbered_documents(30 + n, first=100 * n)).encode()} for n in range(2))
    (tmp_path / "seaweedfs").mkdir()
    stores.use_endpoint(
        monkeypatch, "AWS_ENDPOINT_URL", cluster.enter_context(stores.seaweedfs(tmp_path / "seaweedfs"))
    )
    object_store.call("s3://bucket", lambda filesystem, path: filesystem.mkdir(path))
    inputs = [stores.upload(in_bucket, "s3://bucket/text"), "hf://datasets/team/notes"]
    port = cluster.enter_context(stores.serving(hub_with(files_of(tmp_path / "start/model"), on_hub)))
    hub = {"HF_ENDPOINT": f"http://127.0.0.1:{port}", "HF_HOME": str(tmp_path / "hub"), "HF_TOKEN": ""}
    cluster.serve("--allow-hub", "team/*", "--allow-url", *inputs, environment=hub)

    spec = {**QUICK, "inputs": inputs, "init_checkpoint": "team/model", "max_seq_length": 32, "dupe_factor": 1}
    for field, value in {"inputs": "s3://bucket/other", "init_checkpoint": "other/model"}.items():
        with pytest.raises(ApiError) as caught:
            cluster.client.submit("run", {**spec, field: value})
        assert caught.value.field == f"spec.{field}"
    job = cluster.succeeded(cluster.client.submit("run", spec).id)
    assert [(each["name"], each["documents"]) for each in job.result["dataset"]["sources"]] == [
        (inputs[0], 30),
        (inputs[1], 31),
    ]
    assert "base_model: team/model" in (cluster.client.download(job.id, tmp_path / "model") / "README.md").read_text()
