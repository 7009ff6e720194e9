"""The claim on a folder in a bucket, against stores that have conditional writes."""

import contextlib
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from maskmill import CleanSpec, PrepareSpec, RunSpec, TrainSpec
from maskmill.storage import claim, folder_at, object_store
from maskmill.storage.claim import CLAIM, Claim, ClaimLostError
from maskmill.storage.heartbeat import Beat, Pulse
from maskmill_cli.end_to_end.run import run
from maskmill_pipeline import clean, prepare
from maskmill_pipeline.execution.supervisor import runner_process
from maskmill_trainer import train
from tests import stores
from tests.cloud_storage import CloudStorage, Relay
from tests.runs import QUICK, SHAPE, at_step
from tests.services import until
from tests.stages import running_on, this_process
from tests.stores import objects_of

RIVAL = Beat(holder="rival", space="another machine").model_dump_json().encode()
on_google = pytest.mark.parametrize("bucket", ["gs"], indirect=True)


@pytest.fixture
def relay(bucket, request, monkeypatch):
    is_s3 = bucket.startswith("s3")
    port = request.getfixturevalue("seaweedfs" if is_s3 else "storage_emulator")
    relay = Relay(port) if is_s3 else CloudStorage(port)
    with stores.serving(relay) as own_port:
        stores.use_endpoint(monkeypatch, "AWS_ENDPOINT_URL" if is_s3 else "STORAGE_EMULATOR_HOST", own_port)
        yield relay


@pytest.fixture
def pace(monkeypatch):
    def set_to(between_beats, stale):
        monkeypatch.setattr(claim, "SECONDS_BETWEEN_BEATS", between_beats)
        monkeypatch.setattr(claim, "STALE_SECONDS", stale)

    return set_to


def lose(url):
    """Put another machine's claim in place of ours, as it would after our long silence."""
    object_store.call(f"{url}/{CLAIM}", lambda filesystem, path: filesystem.pipe_file(path, RIVAL))


@pytest.mark.parametrize("is_stale", [False, True])
def test_of_several_that_find_a_folder_free_at_once_one_gets_it(bucket, relay, monkeypatch, is_stale):
    if is_stale:
        lose(bucket)
    together = threading.Barrier(4)
    monkeypatch.setattr(Pulse, "is_beating", lambda _: together.wait(60) < 0)
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(Claim.take, [Claim(bucket) for _ in range(4)])) == [False, False, False, True]


def test_a_command_that_was_silent_changes_nothing_once_another_has_the_folder(bucket, relay, pace):
    pace(between_beats=1000, stale=0.3)
    folder, rival = folder_at(bucket), Claim(bucket)

    def stream():
        with folder.writer("streamed") as file:
            file.write(b"late")

    with folder.claim() as holder:
        log, workers_folder = (folder / "logs").log("log", b"early"), folder.held_by(holder) / "inner"
        workers_folder.put("kept", b"early")
        assert rival.take()
        before = objects_of(bucket)
        for change in (stream, lambda: folder.put("a", b""), lambda: folder.remove("inner"), lambda: log.append(b"a")):
            with pytest.raises(ClaimLostError, match=f"lost its claim on {bucket},"):
                change()
    with pytest.raises(ClaimLostError):
        workers_folder.put("kept", b"late")
    assert objects_of(bucket) == before


def test_a_renewal_that_arrives_late_does_not_take_the_claim_back(bucket, relay, pace):
    pace(between_beats=1000, stale=0)

    def let_a_rival_in_first(request, body):
        if b'"holder"' in body:
            relay.before = lambda *_: None
            lose(bucket)

    with folder_at(bucket).claim():
        relay.before = let_a_rival_in_first
        with pytest.raises(ClaimLostError):
            folder_at(bucket).put("a", b"late")
    assert objects_of(bucket) == {CLAIM: RIVAL}


def test_a_write_that_failed_is_not_repeated_once_the_claim_is_lost(bucket, relay):
    def fail_and_lose(request, body):
        if b"too late" in body:
            relay.before = lambda *_: None
            lose(bucket)
            return 503
        return None

    with folder_at(bucket).claim() as holder:
        relay.before = fail_and_lose
        with pytest.raises(ClaimLostError):
            folder_at(bucket).held_by(holder).put("a", b"too late")
    assert objects_of(bucket) == {CLAIM: RIVAL}


def test_after_a_long_outage_without_a_rival_the_command_goes_on(bucket, relay, pace):
    pace(between_beats=0.1, stale=0.3)
    with folder_at(bucket).claim():
        back_at = time.monotonic() + 0.5
        relay.before = lambda *_: 503 if time.monotonic() < back_at else None
        folder_at(bucket).put("a", b"1")
    assert objects_of(bucket) == {"a": b"1"}


def test_a_claim_whose_answer_was_lost_is_ours(bucket, relay):
    def write_and_fail(request, body):
        if b'"holder"' in body:
            relay.before = lambda *_: None
            relay.ask(request.command, request.path, body, dict(request.headers))
            return 503
        return None

    relay.before = write_and_fail
    with folder_at(bucket).claim():
        folder_at(bucket).put("a", b"1")
    assert objects_of(bucket) == {"a": b"1"}


@pytest.mark.servers
@pytest.mark.parametrize("bucket", ["s3"], indirect=True)
def test_a_store_without_conditional_writes_still_has_claims(bucket, relay, pace):
    pace(between_beats=1000, stale=0)
    relay.before = lambda request, _: 501 if "If-Match" in request.headers or "If-None-Match" in request.headers else 0
    with folder_at(bucket).claim():
        folder_at(bucket).put("a", b"1")
        lose(bucket)
        with pytest.raises(ClaimLostError):
            folder_at(bucket).put("b", b"2")
    assert objects_of(bucket) == {"a": b"1", CLAIM: RIVAL}


@contextlib.contextmanager
def losing_before_the_pipeline(url, runner, then=lambda: None):
    """Yields a dictionary that gets the folder's objects as the rival finds them."""
    found = {}

    @contextlib.contextmanager
    def start(*arguments, **options):
        def lose_and_run(workload, listener):
            lose(url)
            then()
            found.update(objects_of(url))
            run_pipeline(workload, listener)

        with runner(*arguments, **options) as run_pipeline:
            yield lose_and_run

    with running_on(start), pytest.raises(ClaimLostError):
        yield found


def without_heartbeat(objects):
    return {name: content for name, content in objects.items() if not name.endswith("heartbeat.json")}


@on_google
@pytest.mark.parametrize(
    ("command", "runner"),
    [
        ("prepare", "direct"),
        pytest.param("clean", "direct", marks=pytest.mark.acceptance),
        pytest.param("prepare", "dask", marks=pytest.mark.acceptance),
    ],
)
def test_workers_stop_by_themselves_while_their_command_knows_nothing(
    bucket, relay, pace, reference, corpus, command, runner
):
    pace(between_beats=1000, stale=1000)
    settings = {"inputs": [corpus], "out": bucket, "runner": runner, "workers": 1}
    with losing_before_the_pipeline(bucket, runner_process) as found:
        prepare(PrepareSpec(**settings, **reference.settings)) if command == "prepare" else clean(
            CleanSpec(**settings)
        )
    assert without_heartbeat(objects_of(bucket)) == without_heartbeat(found)


def has_noticed(url):
    return lambda: until(lambda: any(each._is_lost for each in claim.claims_on(url)), 30)


@on_google
def test_prepare_stops_before_it_next_needs_the_bucket(bucket, relay, pace, reference, corpus):
    pace(between_beats=0.1, stale=30)
    events = []
    with losing_before_the_pipeline(bucket, this_process, has_noticed(bucket)) as found:
        prepare(PrepareSpec(inputs=[corpus], out=bucket, **reference.settings), events.append)
    assert ([event for event in events if hasattr(event, "stage")], objects_of(bucket)) == ([], found)


@on_google
@pytest.mark.parametrize("command", ["train", pytest.param("run", marks=pytest.mark.acceptance)])
def test_training_stops_and_saves_nothing(bucket, relay, pace, reference, corpus, tmp_path, command):
    pace(between_beats=0.1, stale=30)
    (tmp_path / "config.json").write_text(json.dumps(SHAPE))
    settings = {**QUICK, "out": bucket, "model": tmp_path / "config.json", "steps": 50, "log_every": 1}
    found, steps = {}, []

    def lose_and_look():
        lose(bucket)
        has_noticed(bucket)()
        found.update(objects_of(bucket))

    def listen(event, at_second_step=at_step(2, lose_and_look)):  # noqa: B008
        steps.extend([event.done] if getattr(event, "stage", "") == "Training" else [])
        at_second_step(event)

    with pytest.raises(ClaimLostError):  # noqa: PT012
        if command == "train":
            train(TrainSpec(dataset=reference.folder, **settings), listen)
        else:
            run(RunSpec(inputs=[corpus], **reference.settings, **settings), listen)
    outside_the_data = {name for name in objects_of(bucket) if not name.startswith("data/")}
    assert all(objects_of(bucket)[name] == found[name] for name in outside_the_data)
    assert max(steps) <= 3
