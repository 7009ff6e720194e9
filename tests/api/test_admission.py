import glob
import json
import os
import shutil

import pytest

from maskmill.phrases import Phrase
from maskmill_api import ApiError
from maskmill_api.errors import in_keys, without_paths
from maskmill_api.kinds import KINDS
from tests.runs import edit_json, trained
from tests.services import Claimer
from tests.tasks import write_task

PREPARE = {"inputs": ["corpus.txt"], "tokenizer": "vocab.txt"}


def refusal(service, kind, spec):
    with pytest.raises(ApiError) as caught:
        service.client.submit(kind, spec)
    assert caught.value.status == 422
    assert str(service.data) not in str(caught.value) or str(service.data) in json.dumps(spec)
    return caught.value


def test_what_a_spec_or_its_files_show_to_be_wrong_is_refused_with_the_field_and_the_fix(stocked):
    (stocked.data / "no-mask.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\nword\n")
    (stocked.data / "short.json").write_text('{"max_position_embeddings": 16}')
    shutil.copytree(stocked.data / "dataset", stocked.data / "cut")
    next((stocked.data / "cut/train").iterdir()).write_bytes(b"")
    (stocked.data / os.fsdecode(b"caf\xe9.md")).write_text("text")
    vocab = stocked.queue()
    no_eval = stocked.client.submit("prepare", {**PREPARE, "eval_fraction": 0, "max_seq_length": 64}).id
    cases = [
        ("prepare", {**PREPARE, "max_seq_length": 2}, "max_seq_length", "It must be at least 5."),
        ("prepare", {**PREPARE, "max_predictions": 200}, "max_predictions", "than max_seq_length: 128. Lower it"),
        ("prepare", {**PREPARE, "max_seq_len": 64}, "max_seq_len", "Did you mean max_seq_length?"),
        ("prepare", {**PREPARE, "out": "here"}, "out", "The service picks"),
        ("prepare", {"inputs": ["corpus.txt"]}, "tokenizer", "required"),
        ("prepare", {**PREPARE, "tokenizer": "no-mask.txt"}, "tokenizer", "data/no-mask.txt has no [MASK]"),
        ("prepare", {**PREPARE, "recipe": "dnabert"}, "tokenizer", "Use tokenizer: dna6"),
        ("prepare", {**PREPARE, "inputs": ["*.jsonl"]}, "inputs", "is not there"),
        ("prepare", {**PREPARE, "inputs": ["*.md"]}, "inputs", "Give it a plain one"),
        ("prepare", {**PREPARE, "inputs": ["upload:0123"]}, "inputs", "no upload 0123"),
        ("vocab", {"inputs": ["corpus.txt"], "algorithm": "bpe", "size": 100}, "size", "at least 261"),
        ("train", {"dataset": f"job:{vocab}"}, "dataset", "Name a run or prepare job"),
        ("train", {"dataset": "cut"}, "dataset", "missing or has the wrong size"),
        ("train", {"dataset": "dataset", "model": "short.json"}, "model", "16 positions and the data has length 48"),
        ("train", {"dataset": f"job:{no_eval}", "model": "short.json"}, "model", "the data has length 64"),
        ("train", {"dataset": f"job:{no_eval}", "model": "roberta-tiny"}, "model", "recipe: roberta"),
        ("train", {"dataset": f"job:{no_eval}", "target_accuracy": 0.5}, "target_accuracy", "eval_fraction"),
        ("train", {"dataset": "dataset", "epochs": 0.1, "warmup_steps": 900}, "epochs", "warm-up needs 900"),
        ("train", {"dataset": "dataset", "processes": 4, "batch_size": 2}, "processes", "Raise it"),
        ("eval", {"dataset": f"job:{no_eval}", "checkpoint": "short.json"}, "split", "no eval split"),
    ]
    for kind, spec, field, words in cases:
        error = refusal(stocked, kind, spec)
        assert (error.field, words in str(error)) == (f"spec.{field}", True), error
        assert "--" not in str(error)
    assert len(list(stocked.client.jobs())) == 2


def test_a_refusal_has_keys_for_rest_and_flags_for_the_shell_and_leaves_users_text_alone(stocked, cli):
    def printed(*flags):
        outcome = cli("jobs", "submit", *flags, "--server", stocked.url)
        assert outcome.status == 2
        return outcome.err.removeprefix("Error: ").strip()

    no_eval = stocked.client.submit("prepare", {**PREPARE, "eval_fraction": 0}).id
    error = refusal(stocked, "eval", {"dataset": f"job:{no_eval}", "checkpoint": "vocab.txt"})
    assert str(error) == f"spec.split: job:{no_eval} has no eval split. Use split: train."
    assert (
        printed("eval", f"job:{no_eval}", "--checkpoint=vocab.txt")
        == f"job:{no_eval} has no eval split. Use --split train."
    )

    missing = "--steps.txt holds no corpus, or is not there. Check it."
    assert str(refusal(stocked, "prepare", {**PREPARE, "eval_input": "--steps.txt"})) == f"spec.eval_input: {missing}"
    assert (
        printed("prepare", "corpus.txt", "--tokenizer=dna6", "--eval-input=--steps.txt") == f"--eval-input: {missing}"
    )
    assert printed("vocab", "corpus.txt", "--priority=5000").startswith("--priority: ")


def test_a_private_path_is_hidden_in_a_settings_value_too():
    message = Phrase("{} does not fit {model}. Pass {grow_vocab}.", "/srv/a/run", model="/srv/b.json", grow_vocab=True)
    hidden = without_paths(message, {"/srv": "data", "/srv/a": "job:1"})
    assert in_keys(hidden) == "job:1/run does not fit model: data/b.json. Pass grow_vocab: true."


def test_a_checkpoint_that_does_not_fit_the_data_is_refused(stocked, dataset):
    trained(dataset, stocked.data / "run", steps=1)
    for checkpoint in ("run", "run/model/model.safetensors", "run/checkpoints/step-00000001"):
        assert stocked.client.submit("eval", {"dataset": "dataset/manifest.json", "checkpoint": checkpoint})
    edit_json(stocked.data / "run/model/config.json", max_position_embeddings=32)
    error = refusal(stocked, "train", {"dataset": "dataset", "init_checkpoint": "run"})
    assert (error.field, "train with grow_positions" in str(error)) == ("spec.init_checkpoint", True)
    error = refusal(stocked, "train", {"dataset": "dataset", "init_checkpoint": "run", "model": "base"})
    assert (error.field, "already fixes the model" in str(error)) == ("spec.model", True)


def test_no_path_leads_out_of_the_roots(service, tmp_path):
    (outside := tmp_path / "secret.txt").write_text("secret")
    (service.data / "link.txt").symlink_to(outside)
    (service.data / "linked").symlink_to(tmp_path)
    (service.data / "mixed").mkdir()
    (service.data / "mixed/database").symlink_to(service.context.data.own / "jobs.db")
    cases = [
        "../secret.txt",
        "{outside}",
        "link.txt",
        "*.txt",
        "linked/*",
        "mixed",
        "**/*",
        "*/../../*",
        ".maskmill/*",
    ]
    for name in cases:
        assert "outside the folders" in str(refusal(service, "vocab", {"inputs": [name.format(outside=outside)]}))


def test_the_files_beside_a_tokenizer_must_be_inside_too(stocked, tmp_path):
    (tmp_path / "secret.json").write_text("secret")
    (stocked.data / "tokenizer_config.json").symlink_to(tmp_path / "secret.json")
    assert "outside the folders" in str(refusal(stocked, "prepare", PREPARE))


def test_a_link_that_is_turned_outwards_after_submission_is_not_followed(service, tmp_path):
    service.queue()
    (tmp_path / "secret.txt").write_text("secret")
    (service.data / "corpus.txt").unlink()
    (service.data / "corpus.txt").symlink_to(tmp_path / "secret.txt")
    (claimer := Claimer(service.http)).claim()
    for path in ("inputs", "inputs/data/corpus.txt", "inputs/data/.maskmill/jobs.db"):
        assert "outside the folders" in service.http.get(f"{claimer.path}/{path}").json()["detail"]


def test_patterns_find_what_the_command_line_finds_and_workers_learn_no_path(start, tmp_path):
    root = tmp_path / "root"
    for name in ("a.txt", "b[1].txt", ".hidden.txt", "x/c.txt", "x/y/d.txt", "x/y/e.md", ".git/f.txt"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("text")
    service = start(root=[root])
    for pattern in ("*.txt", "**/*.txt", "x/*/?.md", "[ab]*", "x/../*/c.txt"):
        service.client.submit("vocab", {"inputs": [f"{root}/{pattern}"]})
        (claimer := Claimer(service.http)).claim()
        inputs = service.http.get(f"{claimer.path}/inputs")
        expected = glob.glob(pattern.removeprefix("x/../"), root_dir=root, recursive=True)  # noqa: PTH207
        assert {file["name"] for file in inputs.json()["files"]} == {f"root-1/{name}" for name in expected}
        assert str(tmp_path) not in inputs.text


def test_a_spec_names_no_host_and_no_runner_but_those_allowed(start):
    service = start(allow_hub=["google-bert/*"])
    assert service.client.submit("prepare", {**PREPARE, "tokenizer": "google-bert/bert-base-cased"})
    assert "--allow-hub someone/model" in str(refusal(service, "prepare", {**PREPARE, "tokenizer": "someone/model"}))
    assert "may not name a host" in str(refusal(service, "train", {"dataset": "http://127.0.0.1:9/data"}))
    assert refusal(service, "prepare", {**PREPARE, "tokenizer": "dna6", "runner": "os.system"}).field == "spec.runner"


def test_every_field_that_takes_free_text_is_a_checked_path_or_known_to_be_harmless():
    def is_free_text(schema):
        options = [*schema.get("anyOf", []), *([schema["items"]] if "items" in schema else [])]
        is_bound = {"enum", "const", "pattern"} & schema.keys()
        return any(map(is_free_text, options)) or (schema.get("type") == "string" and not is_bound)

    harmless = {"text_field", "separator", "split_by", "encoding", "eval_records", "runner_options"}
    harmless |= {"license", "language", "base_model", "probe_options", "exclude", "rules", "keep_fields"}
    harmless |= {"label_field", "sentence"}
    for kind in KINDS.values():
        fields = kind.spec.model_json_schema()["properties"]
        assert {name for name, schema in fields.items() if is_free_text(schema)} - harmless == set(kind.inputs)
        assert set(kind.main_fields) <= set(fields)
        assert kind.spec.parse(kind.example)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_request_is_read_as_people_save_it(service, encoding):
    body = '{"kind": "vocab",\r\n "spec": {"inputs": "corpus.txt", "algorithm": "BPE"}}'.encode(encoding)
    response = service.http.post("v1/jobs", content=body, headers={"Content-Type": "application/json"})
    assert response.json()["spec"] == {"inputs": ["corpus.txt"], "algorithm": "bpe"}


def test_a_malformed_request_gets_a_sentence(service):
    cases = [
        ('{"kind": "vocab"', "not JSON"),
        ('{"kind": "bake", "spec": {}}', "kind: Give one of run, clean, vocab"),
        ('{"kind": "vocab", "spec": {"inputs": ["\\u0000"]}}', "NUL"),
        ('{"kind": "vocab", "name": "\\ud800", "spec": {"inputs": ["corpus.txt"]}}', "surrogate"),
        ('{"kind": "vocab", "spec": {"inputs": ["corpus.txt"], "size": NaN}}', "not finite"),
        ('{"kind": "vocab", "spec": {"inputs": ["%s"]}}' % ("x" * 5000), "is not there"),
    ]
    for body, words in cases:
        response = service.http.post("v1/jobs", content=body, headers={"Content-Type": "application/json"})
        assert (response.status_code, words in response.json()["detail"]) == (422, True), response.text
        assert "Content-Type: application/json" in service.http.post("v1/jobs", content=body).json()["detail"]


def test_a_body_that_is_deep_or_long_gets_a_short_refusal(service):
    long = json.dumps("x" * 500_000)
    bodies = [f'{{"kind": {long}}}', f'{{"kind": "vocab", "spec": {{"inputs": ["corpus.txt"], "encoding": {long}}}}}']
    bodies += [f'{{"kind": "vocab", "spec": {{"inputs": [{long}]}}}}', f'{{"kind": "vocab", "spec": {{{long}: 1}}}}']
    for value in ["9" * 5000, *("[" * depth + "]" * depth for depth in (100, 900, 2000))]:
        bodies += [f'{{"kind": {value}}}', f'{{"kind": "vocab", "spec": {{"inputs": {value}}}}}']
    for body in bodies:
        response = service.http.post("v1/jobs", content=body, headers={"Content-Type": "application/json"})
        assert (response.status_code in (400, 422), len(response.content) < 16_000) == (True, True), body[:80]


def test_a_probe_reads_no_file_outside_the_roots(stocked, tmp_path):
    (outside := tmp_path / "secret.csv").write_text("text,label")
    spec = {"dataset": "dataset", "probe": write_task(stocked.data, "classification")[0].name}
    assert stocked.client.submit("train", spec)
    assert "outside the folders" in str(refusal(stocked, "train", {**spec, "probe": str(outside)}))
    assert "test is not a setting" in str(refusal(stocked, "train", {**spec, "probe_options": ["test=secret.csv"]}))
