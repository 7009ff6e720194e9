import functools
import http.server
import shutil
import threading

import pytest
import tokenizers
from playwright.sync_api import expect, sync_playwright

from maskmill.events import ignore
from maskmill_api import Client
from maskmill_api.kinds import KINDS
from maskmill_cli.service.uploading import upload_inputs
from tests.samples import as_text, numbered_documents
from tests.services import VOCAB_JOB, Claimer

pytestmark = pytest.mark.servers
HTML = '<img src=x onerror="document.title=1"><script>document.title=1</script>'
expect.set_options(timeout=60_000)


@pytest.fixture
def page():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert path, "Chromium is not installed. On Debian: apt-get install chromium"
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        page = playwright.chromium.launch(executable_path=path, args=[only_loopback, "--no-proxy-server"]).new_page()
        faults = []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        page.on("request", lambda request: "//127.0.0.1:" in request.url or faults.append(request.url))
        yield page
        assert (faults, page.title(), page.locator("main img, main script").count()) == ([], "maskmill", 0)


def test_a_corpus_and_a_name_with_html_go_from_the_form_to_curves_and_a_model(cluster, page, tmp_path):
    tag = "<img/src=x/onerror=document.title=1>"
    (tmp_path / "<b>.txt").write_text(as_text([[f"{tag} cat", f"dog {tag}"], *numbered_documents(1)] * 30))
    # A vocabulary of whole words keeps the markup in one token.
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(set((tmp_path / "<b>.txt").read_text().split()))]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: n for n, word in enumerate(words)}, "[UNK]"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    cluster.serve()
    page.goto(cluster.url)
    page.get_by_role("link", name="New job").click()
    page.set_input_files("[name=inputs-files]", tmp_path / "<b>.txt")
    page.set_input_files("[name=tokenizer-files]", tmp_path / "tokenizer.json")
    page.fill("[name=name]", HTML)
    page.fill("[name=max_seq_length]", "2")
    page.get_by_role("button", name="Submit").click()
    expect(page.locator("[name=max_seq_length] + .fault")).to_contain_text("It must be at least 5.")
    expect(page.locator("[name=max_seq_length]")).to_have_attribute("aria-invalid", "true")
    page.fill("[name=max_seq_length]", "48")
    page.locator("[name=max_predictions]").evaluate("input => input.value = 99")  # It is folded away.
    page.get_by_role("button", name="Submit").click()
    expect(page.locator(".fault")).to_contain_text("max_predictions: 99 is more than max_seq_length: 48.")
    expect(page.locator("[name=max_predictions]")).to_be_focused()
    page.fill("[name=max_predictions]", "")
    page.select_option("[name=recipe]", "roberta")
    page.get_by_role("button", name="Submit").click()

    expect(page.locator("h1")).to_have_text(HTML)
    expect(page.locator(".example mark").first).to_be_visible()
    assert tag in " ".join(page.locator(".example").all_inner_texts())
    assert page.locator("svg rect").count() == 24
    assert page.locator("main img").count() == 0
    dataset = page.url.rpartition("/")[2]

    page.get_by_role("link", name="New job").click()
    page.get_by_label("Kind", exact=True).select_option("train")
    assert page.locator("#for-dataset option").get_attribute("value") == f"job:{dataset}"
    page.fill("[name=dataset]", f"job:{dataset}")
    page.fill("[name=steps]", "30")
    page.get_by_role("button", name="Submit").click()
    with page.expect_download(timeout=60_000) as download:
        page.get_by_role("button", name="Download model").click(timeout=60_000)
    assert download.value.path().stat().st_size > 1e6
    expect(page.locator("svg .train polyline")).to_have_count(2)
    expect(page.locator(".log")).to_contain_text("Succeeded.")
    page.get_by_role("link", name="Workers").click()
    expect(page.locator("tbody")).to_contain_text("built-in")


def test_byte_level_examples_are_shown_as_their_text(cluster, page, tokenizer_paths, tmp_path):
    text = "Кот спит.\n猫は寝ている。"
    (tmp_path / "a.txt").write_text(f"{text}\n\n" * 30)
    cluster.serve()
    with Client(cluster.url) as client:
        paths = {"inputs": [str(tmp_path / "a.txt")], "tokenizer": str(tokenizer_paths["bpe"])}
        spec = upload_inputs(client, KINDS["prepare"], paths, ignore)
        job = client.submit("prepare", {**spec, "recipe": "modernbert", "eval_fraction": 0})
    page.goto(f"{cluster.url}/#/jobs/{job.id}")
    expect(page.locator(".example mark").first).to_be_visible()
    page.evaluate("document.querySelectorAll('.example mark').forEach((mark) => mark.firstChild.remove())")
    assert text.replace("\n", "↵\n") in page.locator(".example").first.inner_text()


def test_a_corpus_is_cleaned_from_the_form_and_its_job_is_offered_as_an_input(service, page, tmp_path):
    (tmp_path / "pages.txt").write_text("One page.\n\nAnother page.\n\nOne page.\n\nA last page.\n")
    page.goto(service.url)
    page.get_by_role("link", name="New job").click()
    page.get_by_label("Kind", exact=True).select_option("clean")
    page.set_input_files("[name=inputs-files]", tmp_path / "pages.txt")
    page.select_option("[name=mask_pii]", "true")
    page.get_by_role("button", name="Submit").click()
    page.wait_for_url("**/#/jobs/*")
    job = page.url.rpartition("/")[2]
    service.work_until(lambda: service.client.job(job).finished_at)
    for words in ("Documents kept", "exact_duplicate", "1 (25"):
        expect(page.locator("main")).to_contain_text(words)
    page.get_by_role("link", name="New job").click()
    expect(page.locator(f"#for-inputs option[value='job:{job}']")).to_have_count(1)


def test_signing_in_live_progress_cancel_and_retry(service, page):
    token = service.token("root", "admin")
    http = service.http_as(token)
    job = http.post("v1/jobs", json={**VOCAB_JOB, "name": HTML}).json()["id"]
    page.goto(service.url)
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Sign in").click()
    row = page.locator(f"tr[data-job='{job}']")
    expect(row).to_contain_text(HTML)

    (claimer := Claimer(http, name=HTML)).claim()
    progress = {"stage": "Training", "done": 250, "total": 1000, "unit": "steps", "seconds_left": 90}
    claimer.report(1, progress=progress, logs=[{"level": "warning", "message": HTML}])
    expect(row.locator(".words")).to_have_text("Training · 250 of 1,000 steps1 min 30 s left")
    row.get_by_role("button", name="Cancel").click()
    expect(row.locator(".state")).to_have_text("cancelled")
    row.get_by_role("button", name="Retry").click()
    expect(row.locator(".state")).to_have_text("queued")
    claimer.run("failed", error=HTML)
    row.get_by_role("link").click()
    expect(page.locator(".error")).to_have_text(HTML)
    expect(page.locator(".log .level-warning").first).to_contain_text(HTML)


def test_a_page_of_another_origin_changes_nothing(start, page, tmp_path):
    service = start()
    (tmp_path / "index.html").write_text("<title>maskmill</title>")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{other.server_port}")
        page.evaluate(
            "url => fetch(url, {method: 'POST', mode: 'no-cors', body: 'x'}).then(() => 0, () => 0)",
            f"{service.url}/v1/uploads?name=a",
        )
        other.shutdown()
    assert 'route="upload_files",status="403"' in service.http.get("metrics").text
    assert not list(service.client.uploads())
