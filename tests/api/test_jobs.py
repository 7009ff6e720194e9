import concurrent.futures
import contextlib
import shutil
import sqlite3
from pathlib import Path
from unittest import mock

import pytest
from alembic.autogenerate import compare_metadata
from alembic.command import upgrade
from alembic.runtime.migration import MigrationContext
from sqlalchemy import MetaData, Table

from maskmill_api import ApiError, limits
from maskmill_api.settings import StoreSettings
from maskmill_api.store.database import Database
from maskmill_api.store.tables import metadata, workers
from tests.refusals import refused
from tests.services import VOCAB_JOB, Claimer, until


def chain(service):
    vocab = service.queue()
    prepare = service.client.submit("prepare", {"inputs": ["corpus.txt"], "tokenizer": f"job:{vocab}"}).id
    return vocab, prepare, service.client.submit("train", {"dataset": f"job:{prepare}"}).id


def test_a_job_is_created_shown_and_deleted_with_its_files(store):
    response = store.http.post("v1/jobs", json={**VOCAB_JOB, "name": "первый"})
    assert (response.status_code, response.json()["state"]) == (201, "queued")
    assert store.http.get(response.headers["location"]).json() == response.json()
    job = Claimer(store.http).run(files={"a/b.txt": b"content"}, result={"vocab_size": 7})
    assert (store.client.job(job).result, store.client.job(job).name) == ({"vocab_size": 7}, "первый")
    assert repr(store.client.job(job)) == f"<Job {job}, vocab 'первый', succeeded>"
    assert store.http.get(f"v1/jobs/{job}/files/a/b.txt").content == b"content"
    store.client.delete(job)
    assert store.http.get(f"v1/jobs/{job}").status_code == 404
    assert not list(store.data.rglob("b.txt"))


def test_an_idempotency_key_gives_one_job_however_often_and_however_at_once(store):
    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        assert len(set(pool.map(lambda _: store.queue(idempotency_key="k"), range(12)))) == 1
    with pytest.raises(ApiError, match="from another request"):
        store.queue(idempotency_key="k", priority=1)
    assert len(list(store.client.jobs())) == 1


def test_pages_are_newest_first_and_hold_while_jobs_come_and_go(store):
    jobs = [store.queue() for _ in range(7)]
    store.client.cancel(jobs[1])
    first = store.http.get("v1/jobs?limit=3").json()
    store.queue(), store.client.delete(jobs[4])
    rest = store.http.get(f"v1/jobs?limit=4&cursor={first['next_cursor']}").json()
    assert [job["id"] for job in first["items"] + rest["items"]] == jobs[::-1]
    assert rest["next_cursor"] is None
    assert [job.id for job in store.client.jobs(state="cancelled", kind="vocab")] == [jobs[1]]
    assert not list(store.client.jobs(kind="train"))
    assert store.http.get(f"v1/jobs?limit={limits.PAGE + 1}").status_code == 422


def test_a_worker_gets_what_fits_by_priority_and_then_by_age(store, dataset):
    shutil.copytree(dataset.folder.path, store.data / "dataset")

    def train(priority=0, **spec):
        return store.client.submit("train", {"dataset": "dataset", **spec}, priority=priority).id

    on_gpu, wide, pair = train(9, device="cuda"), train(8, processes=4), train(1, processes=2)
    old, vocab, new, urgent = train(), store.queue(), train(), store.queue(priority=2)
    on_four_gpus = train(device="cuda", processes=4)
    assert list(iter(Claimer(store.http).run, None)) == [urgent, pair, old, vocab, new]
    assert Claimer(store.http, can=["prepare"], gpus=["A100"] * 4).run() is None
    assert list(iter(Claimer(store.http, gpus=["A100"], cores=64).run, None)) == [on_gpu]
    assert list(iter(Claimer(store.http, gpus=["A100"] * 4).run, None)) == [wide, on_four_gpus]


def test_a_cpu_worker_leaves_auto_jobs_while_a_live_gpu_worker_could_take_them(store, dataset):
    shutil.copytree(dataset.folder.path, store.data / "dataset")

    def train(**spec):
        return store.client.submit("train", {"dataset": "dataset", **spec}).id

    def fall_silent():
        with store.context.database.write() as connection:
            connection.execute(workers.update().values(seen_at=workers.c.seen_at - 61))

    cpu, gpu = Claimer(store.http), Claimer(store.http, gpus=["H100"])
    assert gpu.claim() is None
    first, second, on_cpu, too_wide, vocab = train(), train(), train(device="CPU"), train(processes=2), store.queue()
    assert list(iter(cpu.run, None)) == [on_cpu, too_wide, vocab]
    fall_silent()
    assert cpu.claim() is None  # The service has only just started, so nobody could have called it.
    store.context.started -= 61
    assert gpu.claim() == first
    fall_silent()
    assert cpu.claim() is None  # The other is busy, and holds its lease.
    gpu.end().raise_for_status()
    fall_silent()
    assert cpu.run() == second
    assert gpu.claim() is None
    third = train()
    assert cpu.claim() is None
    store.http.delete(f"v1/workers/{gpu.offer['id']}").raise_for_status()
    assert cpu.run() == third


@pytest.mark.parametrize("count", [48, pytest.param(1000, marks=pytest.mark.acceptance)])
def test_eight_claimers_take_each_job_exactly_once(start, database_url, count):
    replicas = [start(database_url=database_url) for _ in range(2 if database_url else 1)]
    claimers = [Claimer(replicas[number % len(replicas)].http_as(None)) for number in range(8)]
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        jobs = list(pool.map(lambda number: replicas[number % len(replicas)].queue(), range(count)))
        taken = list(pool.map(lambda claimer: list(iter(claimer.run, None)), claimers))
    assert sorted(job for own in taken for job in own) == sorted(jobs)
    assert all(taken)
    assert {(job.state, job.attempt) for job in replicas[0].client.jobs()} == {("succeeded", 1)}


def test_a_job_waits_for_its_input_and_says_when_that_failed(store):
    vocab, prepare, train = chain(store)
    assert store.client.job(train).waiting_for == [prepare]
    assert list(iter(lambda: Claimer(store.http).run("failed", error="No text."), None)) == [vocab]
    assert store.client.job(train).error == f"Its input job:{prepare} failed: Its input job:{vocab} failed: No text."
    with pytest.raises(ApiError, match="Retry that job first"):
        store.client.retry(train)
    for job in (vocab, prepare, train):
        assert store.client.retry(job).error is None
    with pytest.raises(ApiError, match=f"Job {prepare} still needs"):
        store.client.delete(vocab)
    assert list(iter(Claimer(store.http).run, None)) == [vocab, prepare, train]


def test_cancelling_ends_the_lease_and_fails_what_waited(store):
    vocab, prepare, _ = chain(store)
    (claimer := Claimer(store.http)).claim()
    assert store.http.delete(f"v1/jobs/{vocab}").status_code == 409
    assert store.client.cancel(vocab).state == store.client.cancel(vocab).state == "cancelled"
    assert claimer.report(1).status_code == 409
    assert store.client.job(prepare).error == f"Its input job:{vocab} was cancelled."
    assert store.http.post(f"v1/jobs/{prepare}/cancel").status_code == 409


def test_a_worker_that_lost_its_lease_changes_nothing(start, database_url):
    service = start(database_url=database_url, lease_seconds=1)
    job, frozen, other = service.queue(), Claimer(service.http), Claimer(service.http, name="other")
    frozen.claim()
    until(lambda: service.client.job(job).state == "queued")
    assert {worker.state for worker in service.client.workers()} == {"lost"}
    service = start(database_url=database_url)
    frozen.http = other.http = service.http
    assert other.claim() == job
    other.put("vocab.txt", b"good").raise_for_status()
    before = service.client.job(job), service.log(job)
    late = [
        frozen.report(9, logs=[{"level": "info", "message": "late"}]),
        frozen.put("vocab.txt", b"stale"),
        frozen.http.delete(f"{frozen.path}/files/vocab.txt"),
        frozen.http.get(f"{frozen.path}/inputs"),
        frozen.end("failed", error="late"),
    ]
    assert {response.status_code for response in late} == {409}
    assert (service.client.job(job), service.log(job)) == before
    assert service.http.get(f"v1/jobs/{job}/files/vocab.txt").content == b"good"


def test_a_file_whose_lease_ends_while_it_is_sent_does_not_count(service):
    job = service.queue()
    (claimer := Claimer(service.http)).claim()

    def body():
        yield b"first"
        until(lambda: list((service.context.data.own / "incoming").iterdir()))
        service.client.cancel(job)

    digest = "a7937b64b8caa58f03721bb6bacf5c78cb235febe0e70b1b84cd99541461a08e"
    assert service.http.put(f"{claimer.path}/files/f?sha256={digest}", content=body()).status_code == 409
    assert not list(service.client.files(job))


def test_losses_are_bounded_and_giving_back_is_not_one(start, database_url):
    service = start(database_url=database_url, max_retries=2)
    job = service.queue()
    for outcome in ("returned", "interrupted", "returned", "interrupted", "returned", "interrupted"):
        assert Claimer(service.http).run(outcome) == job
    assert "ended 3 of its attempts" in service.client.job(job).error
    service.client.retry(job)
    Claimer(service.http).run("interrupted")
    assert (service.client.job(job).state, service.client.job(job).attempt) == ("queued", 7)


def test_calls_that_a_worker_repeats_count_once(store):
    job, _ = store.queue(), store.queue()
    claimer = Claimer(store.http)
    assert claimer.claim() == claimer.claim() == job
    for _ in range(2):
        claimer.report(1, logs=[{"level": "info", "message": "once"}]).raise_for_status()
    assert store.log(job).count("once") == 1


def test_logs_are_bounded_and_steps_that_are_taken_again_replace_their_metrics(store, monkeypatch):
    monkeypatch.setattr(limits, "LOG_LINES", 5)
    job, claimer = store.queue(), Claimer(store.http)

    def steps(*numbers):
        return [{"step": step, "split": "train", "figures": {"masked_lm_loss": 1 / step}} for step in numbers]

    claimer.claim()
    claimer.report(1, metrics=steps(1, 2, 3, 4), logs=[{"level": "info", "message": str(n)} for n in range(9)])
    assert store.log(job).split() == list("45678")
    cursor = store.http.get(f"v1/jobs/{job}/metrics").json()["next_cursor"]
    claimer.end("interrupted"), claimer.claim(), claimer.report(1, metrics=steps(3))
    assert [(line.step, line.attempt) for line in store.client.metrics(job)] == [(1, 1), (2, 1), (3, 2)]
    assert [line["step"] for line in store.http.get(f"v1/jobs/{job}/metrics?cursor={cursor}").json()["items"]] == [3]


def test_health_and_prometheus(store):
    from prometheus_client.parser import text_string_to_metric_families

    store.queue(), store.queue(), Claimer(store.http).claim()
    families = text_string_to_metric_families(store.http.get("metrics").text)
    values = {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}
    assert values["maskmill_jobs", "vocab", "queued"] == values["maskmill_workers", "busy"] == 1
    assert values["maskmill_request_seconds_count", "submit_job", "201"] == 2
    assert store.http.get("healthz").json()["status"] == "ok"


def test_the_migrations_make_the_tables(store):
    with store.context.database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_database_of_the_last_release_is_brought_up_to_date_with_its_queue(start, database_url, tmp_path):
    with mock.patch("alembic.command.upgrade", lambda config, _: upgrade(config, "2")):
        database = Database(StoreSettings(data_dir=tmp_path / "data", database_url=database_url))
    with contextlib.closing(database), database.write() as connection:
        old = Table("jobs", MetaData(), autoload_with=connection)
        common = dict.fromkeys(("priority", "attempt", "losses", "last_report", "log_lines", "metric_lines"), 0)
        common |= {**VOCAB_JOB, "needs": "prepare", "processes": 1, "waiting_for": [], "created_at": 1}
        for own in (
            {"id": "a" * 12, "owner": "ann", "state": "failed", "started_at": 2, "finished_at": 9},
            {"id": "b" * 12, "owner": "ann", "state": "queued", "queue": "prepare"},
            {
                "id": "c" * 12,
                "owner": "bob",
                "state": "running",
                "started_at": 2,
                "worker_id": "d" * 12,
                "lease_ends": 3,
            },
        ):
            connection.execute(old.insert().values(**common, **own))
    service = start(database_url=database_url, lease_seconds=1)
    until(lambda: service.client.job("c" * 12).state == "queued")
    assert list(iter(Claimer(service.http).run, None)) == ["b" * 12, "c" * 12]
    assert service.client.job("a" * 12).seconds_worked == 7


def test_a_stored_database_opens_whole_and_a_newer_one_is_refused(start, tmp_path):
    with sqlite3.connect(path := tmp_path / "jobs.db") as connection:
        connection.executescript((Path(__file__).parents[1] / "stored/1/jobs.sql").read_text())
    (oldest,) = connection.execute("SELECT id FROM jobs ORDER BY number").fetchone()
    (output := tmp_path / "data/.maskmill/jobs" / oldest).mkdir(parents=True)
    (output / "vocab.txt").write_text("[PAD]")
    service = start(database_url=f"sqlite:///{path}")
    admin = service.http_as("mm_a-token-for-the-stored-database")
    train, prepare, vocab = admin.get("v1/jobs").json()["items"]
    assert (vocab["state"], vocab["result"], train["waiting_for"]) == ("succeeded", {"vocab_size": 7}, [prepare["id"]])
    assert len(admin.get(f"v1/jobs/{vocab['id']}/logs").json()["items"]) == 2
    assert admin.get(f"v1/jobs/{vocab['id']}/metrics").json()["items"][0]["figures"] == {"masked_lm_loss": 2.5}
    assert (vocab["bytes"], vocab["seconds_worked"] > 0) == (5, True)
    assert list(iter(Claimer(admin).run, None)) == [prepare["id"], train["id"]]
    with connection:
        connection.execute("UPDATE alembic_version SET version_num = '999'")
    with refused("format 999, which is newer"):
        start(database_url=f"sqlite:///{path}")
