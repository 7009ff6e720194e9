import re

import pytest

from maskmill_api import Client, limits
from tests.refusals import refused
from tests.services import VOCAB_JOB, Claimer


def routes_of(service, **ids):
    for path, methods in service.http.get("openapi.json").json()["paths"].items():
        for method, operation in methods.items():
            yield method, re.sub(r"\{(\w+)\}", lambda name: ids.get(name[1], "1"), path), operation["tags"][0]


def test_another_address_is_refused_until_there_are_tokens(start, monkeypatch):
    monkeypatch.setattr("maskmill_api.service.server._bind", lambda *_: pytest.fail("It listened."))
    with refused("there are no tokens"):
        start(host="0.0.0.0")


def test_tokens_are_stored_hashed_and_revoking_the_last_does_not_open_the_service(service, cli):
    secret = cli("tokens", "create", "alice", "--data-dir", service.data).out.strip()
    alice = service.http_as(secret)
    assert alice.post("v1/jobs", json=VOCAB_JOB).json()["owner"] == "alice"
    assert not any(secret.encode() in path.read_bytes() for path in service.data.rglob("*") if path.is_file())
    assert cli("tokens", "create", "alice", "--data-dir", service.data).status == 2
    cli("tokens", "revoke", "alice", "--data-dir", service.data)
    assert (alice.get("v1/jobs").status_code, service.http.get("v1/jobs").status_code) == (401, 401)
    listed = cli("tokens", "list", "--data-dir", service.data, "--json").json
    assert listed == [{"name": "alice", "role": "user", "revoked": True}]
    assert len(list(Client(service.url, service.token("alice")).jobs())) == 1


def test_a_token_from_the_environment_stays_revoked_after_a_restart(start, cli, monkeypatch):
    monkeypatch.setenv("MASKMILL_ADMIN_TOKEN", "short")
    with refused("too short"):
        start()
    monkeypatch.setenv("MASKMILL_ADMIN_TOKEN", secret := "a" * 24)
    service = start()
    assert service.http_as(secret).get("v1/jobs").status_code == 200
    cli("tokens", "revoke", "env-admin", "--data-dir", service.data)
    assert start().http_as(secret).get("v1/jobs").status_code == 401


def test_every_route_but_the_health_check_needs_a_token_of_the_right_role(service):
    user, worker = service.http_as(service.token("alice")), service.http_as(service.token("node", "worker"))
    routes = [route for route in routes_of(service) if route[1] != "/healthz"]
    assert len(routes) > 25
    for method, path, tag in routes:
        assert service.http.request(method, path).status_code == 401, path
        if path != "/metrics":
            assert (user if "workers" in tag else worker).request(method, path).status_code == 403, path


def test_only_the_owner_or_an_admin_reads_or_changes_anything(service):
    roles = {"alice": "user", "bob": "user", "root": "admin", "node": "worker", "other-node": "worker"}
    alice, bob, admin, node, other_node = (service.http_as(service.token(*each)) for each in roles.items())
    upload = alice.post("v1/uploads?name=private.txt", content=b"private").json()
    spec = {"inputs": [upload["ref"]], "tokenizer": "dna6"}
    job = alice.post("v1/jobs", json={"kind": "prepare", "spec": spec}).json()["id"]
    (claimer := Claimer(node)).claim()
    assert [worker["job"] for http in (alice, bob) for worker in http.get("v1/workers").json()] == [job, None]
    assert node.get(f"{claimer.path}/inputs/{upload['ref']}/private.txt").content == b"private"
    assert node.get(f"{claimer.path}/inputs/data/corpus.txt").status_code == 404
    assert other_node.get(f"{claimer.path}/inputs/{upload['ref']}/private.txt").status_code == 409
    claimer.put("1", b"output"), claimer.end()

    for method, path, _ in routes_of(service, job_id=job, dataset_id=job, upload_id=upload["id"]):
        if "attempts" not in path and (job in path or upload["id"] in path):
            assert "of yours" in bob.request(method, path).json()["detail"], path
    for listing in ("jobs", "uploads", "datasets"):
        counts = [len(http.get(f"v1/{listing}?owner=alice").json()["items"]) for http in (alice, bob, admin)]
        assert counts == [1, 0, 1]
    for kind, stolen in (("prepare", spec), ("train", {"dataset": f"job:{job}"})):
        assert "of yours" in bob.post("v1/jobs", json={"kind": kind, "spec": stolen}).json()["detail"]
    assert "of yours" in bob.post("v1/previews", json={"spec": {"inputs": [upload["ref"]]}}).json()["detail"]
    for path in (f"v1/jobs?reads={upload['ref']}", "v1/expired?days=0"):
        assert [bool(http.get(path).json()["items"]) for http in (alice, bob, admin)] == [True, False, True]
    assert admin.delete(f"v1/jobs/{job}").status_code == 204


def test_a_page_of_another_origin_cannot_drive_a_local_service(service):
    cases = [
        {"Origin": "https://example.com"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "rebound.example.com", "Origin": "http://rebound.example.com"},
        {"Host": "127.0.0.1.example.com"},
    ]
    for headers in cases:
        assert service.http.post("v1/uploads?name=a", content=b"text", headers=headers).status_code == 403, headers
        assert service.http.get("v1/jobs", headers=headers).status_code == 403, headers
    assert service.http.get("v1/jobs", headers={"Origin": service.url, "Sec-Fetch-Site": "same-origin"}).is_success


def test_bodies_and_uploads_have_limits_also_when_they_state_no_length(start):
    service = start(max_upload=1000)
    assert service.http.post("v1/uploads?name=a", content=bytes(1000)).status_code == 201
    for path, size in (("v1/uploads?name=a", 1001), ("v1/jobs", limits.JSON_BYTES + 1)):
        for content in (bytes(size), iter([bytes(size)])):
            response = service.http.post(path, content=content)
            assert (response.status_code, "over its limit" in response.text) == (413, True)
    assert not list((service.context.data.own / "incoming").iterdir())
