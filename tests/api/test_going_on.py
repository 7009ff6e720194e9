"""After a job has stopped: saving it, retrying it with changes, its checkpoints, and the advice that it gives."""

import ast
import re
import time
from pathlib import Path

import pytest

from maskmill.phrases import Phrase
from maskmill_api import ApiError
from maskmill_api.errors import in_keys
from tests.services import Claimer, until

STEPS = {"stage": "Training", "done": 40, "total": 100, "unit": "steps", "seconds_left": 60}
SAVED = "checkpoints/step-00000040"


def training(service, claimer, **spec):
    """A run that has taken some steps."""
    service.client.submit("run", {"inputs": ["corpus.txt"], **spec})
    job = claimer.claim()
    claimer.report(1, progress=STEPS, run_progress=STEPS).raise_for_status()
    return job


def test_a_cancelled_run_is_saved_before_it_can_start_again(store):
    job, other = training(store, claimer := Claimer(store.http)), Claimer(store.http)
    cancelled = store.client.cancel(job)
    assert (cancelled.state, cancelled.saving, claimer.report(2).json()) == ("cancelled", True, {"is_cancelled": True})
    assert (store.client.retry(job).state, other.claim()) == ("queued", None)
    assert store.client.cancel(job).saving
    store.client.retry(job)
    assert (claimer.put(f"{SAVED}/state.json", b"{}").status_code, claimer.end("returned").status_code) == (204, 204)
    assert (claimer.report(3).status_code, other.claim()) == (409, job)
    assert other.http.get(f"{other.path}/files").json() == [f"{SAVED}/state.json"]
    assert other.report(1).json() == {"is_cancelled": False}


def test_a_worker_that_dies_while_it_saves_or_works_is_lost_with_its_last_reports_time(start, database_url):
    service = start(database_url=database_url, lease_seconds=1)
    saved, lost = training(service, saver := Claimer(service.http)), training(service, worker := Claimer(service.http))
    service.client.cancel(saved)
    time.sleep(0.3)
    before, _, _, after = time.time(), saver.report(2), worker.report(2), time.time()
    until(lambda: service.client.job(lost).state == "queued" and not service.client.job(saved).saving)
    assert service.client.job(saved).state == "cancelled"
    assert [(each.state, before <= each.seen_at.timestamp() <= after) for each in service.client.workers()] == [
        ("lost", True)
    ] * 2
    job = service.client.job(lost)
    assert 0.3 <= job.seconds_worked <= after - job.started_at.timestamp()  # Without the second of silence.
    assert (job.progress, job.run_progress.done, job.run_progress.seconds_left) == (None, 40, None)
    worker.offer["id"], started = "0" * 12, time.time()
    worker.run()
    assert 0 < service.client.job(lost).seconds_worked - job.seconds_worked <= time.time() - started


def test_a_retry_takes_changes_and_checks_them_as_a_submission_is_checked(store, cli):
    upload = store.http.post("v1/uploads?name=a.txt", content=b"Other text.").json()["ref"]
    job = store.client.submit("run", {"inputs": ["corpus.txt"], "recipe": "roberta", "max_time": 5, "steps": 9}).id
    store.client.cancel(job)
    before = store.client.job(job)
    cases = [
        ({"steps": 0}, "steps: It must be at least 1."),
        ({"steps": "many"}, "steps: Give a whole number."),
        ({"stpes": 3}, "stpes: stpes is not a setting. Did you mean steps?"),
        ({"budget": "1m"}, "budget: budget and steps both set the length."),
        ({"inputs": ["../corpus.txt"]}, "inputs: ../corpus.txt leads outside"),
        ({"inputs": None}, "inputs: It is required."),
        ({"split_by": "patient"}, "split_by: The inputs have no fields"),
    ]
    for changes, start in cases:
        with pytest.raises(ApiError, match=f"^spec.{re.escape(start)}"):
            store.client.retry(job, changes)
    assert store.client.job(job) == before
    flags = ["--set", f"inputs={upload}", "recipe=bert", "max_time=", "device=cuda", "--server", store.url, "--json"]
    assert cli("jobs", "retry", job, *flags).json["spec"] == {
        "inputs": [upload],
        "recipe": "bert",
        "steps": 9,
        "device": "cuda",
    }
    assert [each.id for each in store.client.jobs(reads=upload)] == [job]
    assert (Claimer(store.http).claim(), Claimer(store.http, can=["train"], gpus=["T4"]).claim()) == (None, None)
    assert Claimer(store.http, gpus=["T4"]).claim() == job


def test_a_run_with_a_checkpoint_takes_only_the_changes_that_it_can_go_on_with(service):
    job = training(service, claimer := Claimer(service.http), batch_size=8)
    claimer.put(f"{SAVED}/state.json", b"{}"), claimer.end("failed", error="It diverged.", error_field="learning_rate")
    assert service.client.job(job).error_field == "spec.learning_rate"
    for name, value in {"batch_size": 16, "model": "mini", "max_seq_length": 64, "lowercase": True}.items():
        with pytest.raises(
            ApiError, match=f"spec.{name}: The run has a checkpoint, so {name} cannot change. Submit a"
        ):
            service.client.retry(job, {name: value})
    retried = service.client.retry(job, {"batch_size": "8", "learning_rate": 1e-5, "workers": 1})
    assert (retried.spec["allow_changes"], retried.error_field) == (True, None)


def test_a_checkpoint_that_a_job_names_outlasts_its_runs_pruning_and_deletion(store, monkeypatch, cli):
    monkeypatch.setattr("maskmill_api.service.admission.models.admit_readers_of_text", lambda *_: None)
    job, client = training(store, claimer := Claimer(store.http)), store.client
    claimer.put(f"{SAVED}/state.json", b"{}"), claimer.put("checkpoints/step-00000050/config.json", b"{}")
    claimer.end("failed", error="It diverged.")
    (checkpoint,) = client.job(job).checkpoints
    for unfinished in (f"job:{job}", f"job:{job}/checkpoints/step-00000050"):
        with pytest.raises(ApiError, match=f"or name one of its checkpoints, such as job:{job}/{SAVED}"):
            client.submit("compare", {"checkpoints": [unfinished], "text": ["corpus.txt"]})
    reader = client.submit("compare", {"checkpoints": [checkpoint], "text": ["corpus.txt"]}, priority=-1)
    assert reader.waiting_for == []
    with pytest.raises(ApiError, match=f"Job {reader.id} still needs job:{job}"):
        client.delete(job)
    client.retry(job), claimer.claim(), claimer.http.delete(f"{claimer.path}/files/{SAVED}"), claimer.end("failed")
    assert (client.job(job).checkpoints, client.job(reader.id).state) == ([checkpoint], "queued")
    client.cancel(reader.id)
    assert f"It was an input of {reader.id}" in cli("jobs", "delete", job, "--server", store.url).err
    with pytest.raises(ApiError, match=f"Its input job:{job} has been deleted"):
        client.retry(reader.id)


def test_no_advice_in_the_source_tells_a_job_to_use_a_folder_or_the_shell():
    """Of a message's template, only the settings are filled in."""
    project, seen = Path(__file__).parents[2], 0
    for path in (path for part in ("core", "pipeline", "trainer", "cli") for path in (project / part).rglob("*.py")):
        if re.search(r"\{(out|overwrite)\}|same command", source := path.read_text()):
            for call in (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)):
                texts = [each.value for each in call.args if isinstance(getattr(each, "value", None), str)]
                for text in (text for text in texts if re.search(r"\{(out|overwrite)\}|same command", text)):
                    seen += 1
                    advice = in_keys(Phrase(text.replace("{:,}", "{}"), *["x"] * 9, overwrite=True, out="FOLDER"))
                    assert not re.search("overwrite|FOLDER|same command", advice), (path, advice)
    assert seen > 25


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (
            Phrase("{} is damaged. {}", "a. b", Phrase("Restore one, or start again with {overwrite}.")),
            "a. b is damaged. Make it again, as a new job.",
        ),
        (
            Phrase("No. To go on, give another {out} and this one as {init_checkpoint}. Or lower {steps}."),
            "No. Submit a new job, with one of this job's checkpoints as init_checkpoint. Or lower steps.",
        ),
        (
            "a: No space. " + Phrase("Free some space, or put {out} on another disk."),
            "a: No space. Have some space freed on the worker, then retry the job.",
        ),
        ("It is saved, and the same command goes on.", "It is saved, and the job, when retried, goes on."),
        ("Use `maskmill vocab --algorithm bpe`.", "Use a vocab job with algorithm: bpe."),
    ],
)
def test_advice_is_put_in_a_jobs_terms(message, expected):
    assert in_keys(message) == expected
