"""Several owners on one service: turns, quotas, retention and webhooks."""

import concurrent.futures
import json
import time

import pytest

from maskmill.events import ignore
from maskmill_api import ApiError, Client
from maskmill_api.service.upkeep import disk, webhooks
from maskmill_api.store.tables import jobs, uploads
from tests.services import VOCAB_JOB, Claimer, until
from tests.stores import serving


def clients_of(service, *names):
    return [service._stack.enter_context(Client(service.url, service.token(name))) for name in names]


def workers_of(service, count):
    http = service.http_as(service.token("node", "worker"))
    return [Claimer(http) for _ in range(count)]


def test_owners_take_turns_whatever_their_priorities_and_the_one_with_fewer_running_goes_first(store):
    ann, bob, eve = clients_of(store, "ann", "bob", "eve")
    first, second, third = workers_of(store, 3)
    anns = [ann.submit(**VOCAB_JOB, priority=1000 - number % 2).id for number in range(6)]
    bobs, eves = ([client.submit(**VOCAB_JOB, priority=-5).id for _ in range(4)] for client in (bob, eve))
    assert [first.run() for _ in range(4)] == [anns[0], bobs[0], eves[0], anns[2]]
    assert [first.claim(), second.claim()] == [bobs[1], eves[1]]
    assert [third.run() for _ in range(5)] == [anns[4], anns[1], anns[3], anns[5], bobs[2]]


def test_the_quota_of_running_jobs_holds_when_workers_ask_at_once(start, database_url):
    service = start(database_url=database_url, max_running=2)
    (ann, bob), workers = clients_of(service, "ann", "bob"), workers_of(service, 8)
    anns = [ann.submit(**VOCAB_JOB).id for _ in range(8)]
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        taken = list(pool.map(Claimer.claim, workers))
    assert (len(set(taken) - {None}), ann.me().running.model_dump()) == (2, {"used": 2, "limit": 2})
    idle = workers[taken.index(None)]
    assert (bob.submit(**VOCAB_JOB).id, None) == (idle.run(), idle.run())
    next(worker for worker, job in zip(workers, taken, strict=True) if job).end()
    assert idle.claim() in anns


def test_the_quota_of_queued_jobs_refuses_a_submission_and_a_retry_but_no_repeat(start, database_url):
    ann, bob = clients_of(start(database_url=database_url, max_queued=2), "ann", "bob")
    cancelled = ann.cancel(ann.submit(**VOCAB_JOB).id).id
    ann.submit(**VOCAB_JOB), (last := ann.submit(**VOCAB_JOB, idempotency_key="k"))
    for action in (lambda: ann.submit(**VOCAB_JOB), lambda: ann.retry(cancelled)):
        with pytest.raises(ApiError, match="as many queued jobs as the quota allows: 2") as caught:
            action()
        assert caught.value.status == 403
    assert (ann.submit(**VOCAB_JOB, idempotency_key="k").id, bob.submit(**VOCAB_JOB).state) == (last.id, "queued")


def test_the_disk_quota_counts_uploads_and_outputs_and_what_is_deleted_is_free_again(start, database_url, cli):
    service = start(database_url=database_url, max_disk=1000)
    ann, (worker,) = service.http_as(token := service.token("ann")), workers_of(service, 1)

    def used():
        return ann.get("v1/me").json()["disk"]["used"]

    upload = ann.post("v1/uploads?name=a.txt", content=bytes(600)).json()["id"]
    for content in (bytes(401), iter([bytes(401)])):
        response = ann.post("v1/uploads?name=a.txt", content=content)
        assert (response.status_code, "past the quota of 1.0 kB" in response.text) == (403, True)
    assert service.http_as(service.token("bob")).post("v1/uploads?name=a.txt", content=bytes(1000)).is_success
    job = ann.post("v1/jobs", json=VOCAB_JOB).json()["id"]
    worker.claim()
    puts = [("a/1", 300), ("a/1", 350), ("a/2", 51), ("a/2", 50)]
    assert [worker.put(name, bytes(size)).status_code for name, size in puts] == [204, 204, 403, 204]
    assert (used(), ann.post("v1/jobs", json=VOCAB_JOB).status_code) == (1000, 403)
    worker.http.delete(f"{worker.path}/files/a"), worker.put("b", bytes(7)), worker.end()
    assert (used(), ann.get(f"v1/jobs/{job}").json()["bytes"]) == (607, 7)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MASKMILL_TOKEN", token)
        assert "ann (user) uses 607 B of 1.0 kB." in cli("jobs", "me", "--server", service.url).out
    ann.delete(f"v1/jobs/{job}"), ann.delete(f"v1/uploads/{upload}")
    assert (used(), list((service.context.data.own / "incoming").iterdir())) == (0, [])


def test_retention_deletes_just_what_its_preview_lists_and_nothing_that_is_in_use(start, database_url, cli):
    service = start(database_url=database_url, keep_days=30)
    client, worker = service.client, Claimer(service.http)

    def upload():
        return service.http.post("v1/uploads?name=a.txt", content=b"Some text.").json()["ref"]

    def finished(kind, text):
        client.submit(kind, {"inputs": [text]})
        return f"job:{worker.run(files={'a.txt': b'Its output.'})}"

    forgotten, read_long_ago, read_lately, awaited = (upload() for _ in range(4))
    old, used_lately = finished("clean", read_long_ago), finished("clean", "corpus.txt")
    client.submit("vocab", {"inputs": [awaited]}, priority=-1)
    with service.context.database.write() as connection:
        connection.execute(jobs.update().values(finished_at=jobs.c.finished_at - 31 * 86_400))
        connection.execute(uploads.update().values(created_at=uploads.c.created_at - 40 * 86_400))
    recent = [finished("vocab", read_lately), finished("vocab", used_lately), upload()]

    expired = client.expired()
    assert ({each.ref for each in expired.items}, expired.bytes) == ({forgotten, read_long_ago, old}, 31)
    assert [each.ref for each in client.expired(35).items] == [forgotten]
    assert "Unused for 30 days: 3, with 31 B." in cli("jobs", "expired", "--server", service.url).out
    disk.delete_expired(service.context, ignore)
    left = {f"job:{job.id}" for job in client.jobs(state="succeeded")} | {each.ref for each in client.uploads()}
    assert left == {read_lately, awaited, used_lately, *recent}
    assert {f"{path.parent.name[:-1]}:{path.name}" for path in service.context.data.own.glob("[ju]*s/*")} == left


def test_the_service_deletes_by_itself_only_when_told_how_long_to_keep(start):
    service = start()
    service.http.post("v1/uploads?name=a.txt", content=b"Some text.")
    assert service.http.get("v1/expired").json()["errors"][0]["field"] == "days"
    disk.delete_expired(service.context, ignore)
    assert service.client.expired(0).count == 1
    time.sleep(0.01)
    start(keep_days=1e-9)
    until(lambda: not list(service.client.uploads()))


def test_a_webhook_must_lie_under_an_allowed_address(start):
    """No job here ends, so nothing is called."""
    base = "http://127.0.0.1:9"
    service = start(allow_webhook=[f"{base}/hooks"])
    refused = [f"{base}/hooks-2", f"{base}/hooks/../x", f"{base}/hooks/%2e%2e/x", f"{base}/", "", "file:///hooks"]
    refused += [f"{base}0/hooks", "https://127.0.0.1:9/hooks", "http://127.0.0.1:9@127.0.0.2/hooks", "http://[/hooks"]
    for address in refused:
        response = service.http.post("v1/jobs", json={**VOCAB_JOB, "webhook": address})
        assert (response.status_code, response.json()["errors"][0]["field"]) == (422, "webhook"), address
    for address in (f"{base}/hooks", f"{base}/hooks/team?key=1"):
        assert service.client.submit(**VOCAB_JOB, webhook=address).webhook == address


def test_a_webhook_is_told_of_each_end_until_it_answers_and_no_redirect_is_followed(start, database_url, monkeypatch):
    monkeypatch.setattr(webhooks, "PAUSES", (0.2, 0.2))
    calls = []

    def answer(request):
        calls.append((request.path, json.loads(request.body()), request.headers.get("Authorization")))
        is_first = [path for path, *_ in calls].count(request.path) == 1
        request.reply(b"", 307 if request.path == "/moved" else 500 if is_first else 200, Location="/elsewhere")

    with serving(answer) as port:
        service = start(database_url=database_url, allow_webhook=[base := f"http://127.0.0.1:{port}"])
        told, moved = service.queue(webhook=f"{base}/team", name="<!all>"), service.queue(webhook=f"{base}/moved")
        Claimer(service.http).run("failed", error="No text."), service.client.cancel(moved)
        until(lambda: len(calls) == 4 and "answers 307. That was the last try." in service.log(moved))
        until(lambda: service.client.expired(0).count == 2)  # Nothing more is due.
    assert sorted(path for path, *_ in calls) == ["/moved", "/moved", "/team", "/team"]
    _, body, token = next(call for call in calls if call[0] == "/team")
    assert (body["job"]["id"], body["job"]["error"], token) == (told, "No text.", None)
    assert body["text"] == f"Job {told}, vocab ' !all ', failed: No text."
    assert "it answers 500. It will be tried again." in service.log(told)
