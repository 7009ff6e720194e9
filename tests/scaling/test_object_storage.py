import gzip
import io
import json
import os
import random
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from maskmill import PrepareSpec, TrainSpec
from maskmill.data.remote_dataset import RemoteFiles
from maskmill.errors import StoppedError, UnreachableError
from maskmill.events import ignore
from maskmill.specs.data import CorpusSettings
from maskmill.storage import folder_at, object_store
from maskmill.storage.heartbeat import Beat, Pulse
from maskmill_pipeline import prepare
from maskmill_pipeline.corpus.files import find_inputs
from maskmill_pipeline.for_judging import sample_text
from maskmill_trainer import train
from tests import stores
from tests.corpus_files import as_bytes, in_every_format, write
from tests.refusals import refused
from tests.runs import QUICK, SHAPE, at_step, metrics_of, started, trained
from tests.samples import files_of
from tests.stages import running_on, this_process
from tests.stores import objects_of, upload


def in_three_formats(corpus):
    documents = corpus.read_text().strip().split("\n\n")
    pq.write_table(pa.table({"text": documents[200:]}), table := io.BytesIO(), row_group_size=20)
    return {
        "a [1].txt": "\n\n".join(documents[:150]).encode(),
        "more/b é.jsonl.gz": gzip.compress(
            "\n".join(json.dumps({"text": text}) for text in documents[150:200]).encode()
        ),
        "more/c.parquet": table.getvalue(),
        "README.md": b"Not part of the corpus.",
        ".hidden/d.txt": b"Nor this.",
    }


def test_a_folder_in_a_bucket_acts_as_one_on_a_disk(bucket, tmp_path):
    content = random.Random(0).randbytes(700_000)

    def observed(folder):
        folder.put("a/b/large", content[:5], content[5:])
        upload({"a/empty": b"", "ab": b"1", "c": b"22"}, str(folder))
        with pytest.raises(ZeroDivisionError), folder.writer("never") as file:
            file.write(b"%d" % (1 // 0))
        with folder.open("a/b/large") as file:
            parts = [file.read(10), file.seek(-5, 2), file.read(), file.seek(3), file.read(600_000), file.tell()]
        with pytest.raises(FileNotFoundError):
            folder.read("missing")
        seen = [
            folder.names(),
            (folder / "a").names(),
            (folder / "x").names(),
            folder.size("c"),
            folder.read("a/empty"),
        ]
        seen += [
            list(map(folder.exists, ["a", "a/b", "a/b/large", "a/empty", "a/b/l", "x"])),
            folder.sha256("a/b/large"),
        ]
        folder.remove("a"), folder.remove("missing")
        return [parts, seen, folder.names(), folder.exists("a")]

    assert observed(folder_at(bucket)) == observed(folder_at(tmp_path))


def test_line_breaks_at_either_end_of_a_file_reach_a_bucket(bucket, monkeypatch):
    monkeypatch.setenv("MASKMILL_RETRY_SECONDS", "0.2")
    contents = [b"\r", b"a\r", b"a\n", b"a\r\n", b"\r\na\n\r", b"\na\r\r", bytes(5 << 20) + b"\r"]
    folder = folder_at(bucket)
    for content in contents:
        folder.put("put", content)
        with folder.writer("staged") as file:
            file.write(content)
        assert objects_of(bucket) == {"put": content, "staged": content}


def test_a_second_command_is_refused_and_a_dead_ones_claim_is_taken_over(gs):
    folder = folder_at(gs)
    with folder.claim():
        with refused("Another command is writing"), folder.claim():
            pass
        beat = Beat.model_validate_json(folder.read(".maskmill-claim"))
    with started("-c", "") as dead:
        dead.wait()
    folder.put(".maskmill-claim", beat.model_copy(update={"pid": dead.pid}).model_dump_json().encode())
    with folder.claim():
        assert folder.names() == []
    assert objects_of(gs) == {}


def test_a_heartbeat_that_is_replaced_between_two_requests_is_read_whole(gs, monkeypatch):
    folder_at(gs).put("beat", b'{"count": 9}')
    ask = object_store.size_and_encoding
    monkeypatch.setattr(
        object_store, "size_and_encoding", lambda url: (ask(url), folder_at(gs).put("beat", b'{"count": 10}'))[0]
    )
    assert json.loads(RemoteFiles(gs).read("beat"))["count"] in (9, 10)


def test_a_heartbeat_on_another_machine_counts_for_as_long_as_it_changes():
    beats = (Beat(space="elsewhere", count=count).model_dump_json().encode() for count in range(10**9))
    assert Pulse(beats.__next__).is_beating()
    still = next(beats)
    assert not Pulse(lambda: still, patience=0.3).is_beating()


@pytest.mark.parametrize(
    "bucket",
    [pytest.param("s3", marks=pytest.mark.servers), pytest.param("gs", marks=pytest.mark.acceptance)],
    indirect=True,
)
def test_from_text_to_a_model_in_a_bucket_that_fails_now_and_then(
    bucket, reference, corpus, vocab, cli, tmp_path, monkeypatch, request
):
    text, data, run = upload(in_three_formats(corpus), f"{bucket}/text"), f"{bucket}/data", f"{bucket}/run"
    upload({"vocab.txt": vocab.read_bytes(), "config.json": json.dumps(SHAPE).encode()}, bucket)
    is_s3 = bucket.startswith("s3")
    faults = stores.Faults(request.getfixturevalue("seaweedfs" if is_s3 else "storage_emulator"), every=11)
    with stores.serving(faults) as port:
        stores.use_endpoint(monkeypatch, "AWS_ENDPOINT_URL" if is_s3 else "STORAGE_EMULATOR_HOST", port)
        spec = PrepareSpec(inputs=[text], out=data, **{**reference.settings, "tokenizer": f"{bucket}/vocab.txt"})
        prepare(spec)
        reference.assert_same(objects_of(data))

        settings = {**QUICK, "steps": 6, "log_every": 1, "model": f"{bucket}/config.json", "save_every": 2}
        training = TrainSpec(dataset=data, out=run, **settings)
        with pytest.raises(StoppedError, match="goes on from step 3"):
            train(training, at_step(3, lambda: os.kill(os.getpid(), 15)))
        result, stored = train(training), objects_of(run)
        scores = cli("eval", data, "--checkpoint", run, "--json").json
        assert cli("verify", data).status == 0
    local = train(TrainSpec(dataset=reference.folder, out=tmp_path / "run", **settings | {"model": _config(tmp_path)}))
    assert stored["model/model.safetensors"] == (tmp_path / "run/model/model.safetensors").read_bytes()
    assert (result.model, scores["masked_lm_loss"]) == (f"{run}/model", pytest.approx(local.after.masked_lm_loss))
    steps = [
        line["step"] for line in map(json.loads, stored["metrics.jsonl"].splitlines()) if line["split"] == "train"
    ]
    assert steps == [line["step"] for line in metrics_of(tmp_path / "run")] == [1, 2, 3, 4, 5, 6]
    assert sorted({name.split("/")[1] for name in stored if name.startswith("checkpoints")})[-1] == "step-00000006"
    assert faults.spoiled > 40
    assert not [path for _, path, headers in faults.requests if "x-amz-copy-source" in headers or "/rewriteTo" in path]


def _config(folder):
    (folder / "config.json").write_text(json.dumps(SHAPE))
    return folder / "config.json"


def test_a_run_in_a_bucket_is_branched_from_and_protected(gs, dataset, tmp_path):
    trained(dataset, gs, model=_config(tmp_path), schedule="wsd", decay_steps=0)
    assert trained(dataset, tmp_path / "branch", branch_from=gs, steps=1).steps == 1
    with refused("which the run starts from"):
        trained(dataset, gs, init_checkpoint=f"{gs}/model/", overwrite=True)


@pytest.mark.servers
def test_a_listing_of_many_pages_is_whole_and_patterns_pick_from_it(s3):
    names = [f"{int(number == 1)}/{number:04}.txt" for number in range(1100)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: folder_at(s3).put(name, b"x"), names))

    def found(pattern):
        (item,) = find_inputs([f"{s3}/{pattern}"], [], "out", ignore)
        return [path.removeprefix(f"{s3}/") for path in item.files]

    assert (found(""), len((folder_at(s3) / "0").names())) == (sorted(names), 1099)
    assert (found("**/000[12].txt"), found("1/0001.txt"), len(found("[0]"))) == (
        ["0/0002.txt", "1/0001.txt"],
        ["1/0001.txt"],
        1099,
    )


@pytest.mark.servers
def test_a_wrong_key_a_missing_bucket_and_a_dead_store_are_named(s3, seaweedfs, cli, vocab, tmp_path, monkeypatch):
    def error(text, out=tmp_path / "out"):
        outcome = cli("prepare", text, "--tokenizer", vocab, "--out", out)
        return outcome.status, outcome.err.splitlines()[-1]

    upload({"bad.txt": b"Fine.\nNot \xff fine.\n"}, s3)
    assert f"{s3}/bad.txt, line 2" in error(s3)[1]
    assert error("s3://no-such-bucket/a")[0] == 2
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    stores.use_endpoint(monkeypatch, "AWS_ENDPOINT_URL", seaweedfs)
    assert "your AWS credentials" in error(s3)[1]
    monkeypatch.setenv("MASKMILL_RETRY_SECONDS", "0.2")
    with stores.serving(lambda request: request.reply(b"", 503)) as port:
        stores.use_endpoint(monkeypatch, "AWS_ENDPOINT_URL", port)
        with pytest.raises(UnreachableError, match="cannot be reached"):
            object_store.describe(s3)


def test_a_changed_object_is_named_and_the_finished_shards_of_an_unchanged_one_stay(gs, reference, corpus):
    spec = PrepareSpec(
        inputs=[upload({"a.txt": corpus.read_bytes()}, f"{gs}/text")], out=f"{gs}/data", **reference.settings
    )
    notices = []

    def stop(event):
        if getattr(event, "stage", "") == "Building" and event.done > 2:
            raise KeyboardInterrupt

    with running_on(this_process), pytest.raises(KeyboardInterrupt):
        prepare(spec, stop)
    receipts = object_store.objects_under(f"{gs}/data/.maskmill-work/receipts")
    before = {name: object_store.describe(f"{gs}/data/{name.removesuffix('.json')}") for name in receipts}
    upload({"a.txt": corpus.read_bytes() + b"\n"}, f"{gs}/text")
    prepare(spec, lambda event: notices.append(getattr(event, "message", "")))
    assert f"{gs}/text/a.txt has changed" in "".join(notices)
    assert len(before) > 2
    assert before == {name: object_store.describe(f"{gs}/data/{name.removesuffix('.json')}") for name in receipts}
    reference.assert_same(objects_of(f"{gs}/data"))


def test_a_dataset_on_the_hub_is_read_and_never_written(reference, corpus, tmp_path):
    with stores.serving(stores.hub_of(in_three_formats(corpus))) as port:
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{port}", "HF_HOME": str(tmp_path / "hub"), "HF_TOKEN": ""}

        def run(out):
            command = ["-m", "maskmill_cli", "prepare", "hf://datasets/team/notes", "--out", out, *reference.flags]
            with started(*command, env={**os.environ, **hub}) as process:
                return process.communicate()[1]

        assert "Error" not in run(tmp_path / "out")
        assert "which is only read" in run("hf://datasets/team/notes/out")
    reference.assert_same(files_of(tmp_path / "out"))


def test_pages_and_archives_are_read_from_a_bucket_as_from_a_disk(bucket, tmp_path):
    files = in_every_format()
    upload({name: as_bytes(content) for name, content in files.items()}, bucket)
    settings = {"exclude": ["drafts"], "strip_markup": True}
    expected = sample_text(CorpusSettings(inputs=write(tmp_path, files), **settings), "text", "out", ignore).documents
    assert sample_text(CorpusSettings(inputs=bucket, **settings), "text", "out", ignore).documents == expected
    assert len(expected) == len(files) - 2
