"""A job's page: its progress, what it made, and the steps that follow it."""

import dataclasses
import re
import time

import pytest
import tokenizers
from playwright.sync_api import expect

from maskmill.events import ignore
from maskmill.runs.scores import Scores, verdict_on
from maskmill_api.kinds import KINDS
from maskmill_cli.service.uploading import upload_inputs
from tests.api.dashboard.steps import (
    PHONE,
    card,
    choose_file,
    expect_no_sideways_scrolling,
    fact,
    field,
    find_setting,
    finish,
    follow,
    losses,
    pick,
    press,
    submit,
)
from tests.samples import as_text, numbered_documents
from tests.services import Claimer, until

pytestmark = pytest.mark.servers


def prepared(service, folder, text, tokenizer=None, name=None, **settings):
    """Return the id of a dataset. Without a tokenizer, each word is a token."""
    (folder / "a.txt").write_text(text)
    if not tokenizer:
        words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(set(text.split()))]
        made = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: n for n, word in enumerate(words)}, "[UNK]"))
        made.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
        made.save(str(tokenizer := folder / "tokenizer.json"))
    paths = {"inputs": [str(folder / "a.txt")], "tokenizer": str(tokenizer)}
    spec = {**upload_inputs(service.client, KINDS["prepare"], paths, ignore), "eval_fraction": 0, **settings}
    return finish(service, service.client.submit("prepare", spec, name=name).id).id


def test_files_become_a_model_that_is_tried_compared_and_probed(service, page):
    corpus = as_text(numbered_documents(200)).encode()
    page.goto(f"{service.url}/#/new")
    choose_file(field(page, "inputs"), "corpus.txt", corpus)
    page.get_by_label("Time budget").fill("1s")
    page.get_by_label("Name", exact=True).fill("First")
    page.keyboard.press("Tab")
    expect(page.locator("[name=batch_size]")).to_have_attribute("placeholder", "by the budget")
    script = "all => all.filter((one) => /by the budget/.test(one.placeholder ?? one[0].label)).map((one) => one.name)"
    left_to_budget = page.locator("[data-field] [name]").evaluate_all(script)
    training = finish(service, submit(page)).result["training"]
    assert set(training["chosen"]) <= {*left_to_budget, "model"}

    scores = card(page, "Held-out scores")
    expect(fact(scores, "Loss")).to_contain_text(f"{training['after']['masked_lm_loss']:.3f}")
    expect(fact(scores, "Loss by token frequencies")).to_contain_text(f"{training['after']['frequency_loss']:.3f}")
    expect(scores.locator(".verdict")).to_contain_text("token frequencies")
    expect(page.locator(".example mark").first).to_be_visible()
    with page.expect_download() as download:
        press(page, "Download model")
    assert download.value.path().stat().st_size > 1e5

    expect(page.get_by_label("A sentence")).to_have_value(re.compile(r"^[^[]*\[MASK][^[]*$"))
    page.get_by_label("A sentence").fill("red cat")
    press(page, "Guess")
    expect(card(page, "Try it").get_by_role("alert")).to_contain_text("[MASK]")
    page.get_by_label("A sentence").fill("red [MASK] .")
    press(page, "Guess")
    until(lambda: list(service.client.jobs(kind="fill")))
    service.work_until(lambda: not list(service.client.jobs(kind="fill")))
    expect(page.locator(".guesses progress")).to_have_count(5)

    follow(page, "Compare with another model")
    pick(page.get_by_label("Models", exact=True), "First at step")
    pick(page.get_by_label("Held-out text", exact=True), "corpus.txt")
    find_setting(page, "words").fill("100")
    first = finish(service, submit(page)).result["results"][0]
    expect(card(page, "Comparison").locator("tbody tr").first).to_contain_text(f"First{first['score']:.3f}")

    card(page, "Settings").get_by_role("link", name="First").first.click()
    follow(page, "Probe with labelled data")
    rows = "".join(f"{['red', 'blue'][n % 2]} d{n},{['good', 'bad'][n % 2]}\n" for n in range(20))
    choose_file(field(page, "task"), "reviews.csv", f"text,label\n{rows}".encode())
    expect(page.locator(".column-list strong")).to_have_text(["text", "label"])
    result = finish(service, submit(page)).result
    shown = [f"First{100 * result['results'][0]['score']:.1f}", *(each["name"] for each in result["baselines"])]
    expect(card(page, "Frozen probe").locator("tbody tr")).to_contain_text(shown)


def test_the_verdict_is_that_of_the_command_line(service, page):
    page.goto(service.url)
    script = """async (scores) => (await import("/dashboard/results/scores.js"))
        .heldOutCard("", scores).querySelector(".verdict").textContent"""
    for loss, hidden_low in [(5.0, 0.1), (5.0, -0.1), (5.0, None), (5.9, -0.1), (7.0, -2.0)]:
        gains = {"gain_low": 5.8 - loss, "gain_high": 6.2 - loss, "hidden_gain_low": hidden_low}
        scores = Scores(loss, 0.1, 1000, None, None, 100, frequency_loss=6.0, num_documents=50, **gains)
        assert page.evaluate(script, dataclasses.asdict(scores)) == verdict_on(scores, with_advice=False)[0]


@pytest.mark.acceptance
def test_each_finished_job_offers_the_next(service, page):
    page.goto(f"{service.url}/#/new/clean")
    choose_file(
        field(page, "inputs"), "pages.txt", as_text([*numbered_documents(30), *numbered_documents(10)]).encode()
    )
    finish(service, submit(page))
    expect(fact(page, "exact_duplicate")).to_have_text("10 (25.0%)")
    follow(page, "Learn a vocabulary")
    finish(service, submit(page))
    expect(card(page, "Files")).to_contain_text("tokenizer.json")
    follow(page, "Make a dataset with it")
    dataset = finish(service, submit(page))
    assert dataset.name == "pages.txt · dataset"
    follow(page, "Train on it")
    assert service.client.job(submit(page)).spec == {"dataset": f"job:{dataset.id}"}


@pytest.mark.acceptance
def test_examples_are_shown_as_their_text(service, page, tokenizer_paths, tmp_path):
    tag, text = "<img/src=x/onerror=document.title=1>", "Кот спит.\n猫は寝ている。"
    page.goto(f"{service.url}/#/jobs/{prepared(service, tmp_path, f'{tag} cat {tag} ' * 99, recipe='roberta')}")
    expect(page.locator(".example").first).to_contain_text(tag)

    job = prepared(service, tmp_path, f"{text}\n\n" * 30, tokenizer_paths["bpe"], recipe="modernbert")
    page.goto(f"{service.url}/#/jobs/{job}")
    expect(page.locator(".example").first).to_contain_text("↵")
    page.evaluate("document.querySelectorAll('.example mark').forEach((mark) => mark.firstChild.remove())")
    assert text.replace("\n", "↵\n") in page.locator(".example").first.inner_text()


def test_in_arabic_each_mask_is_beside_its_word_from_right_to_left(service, page, tmp_path):
    job = prepared(service, tmp_path, "هذا كتاب جديد عن نظام التشغيل\n\n" * 5, recipe="roberta", mask_prob=0.5)
    page.goto(f"{service.url}/#/jobs/{job}")
    marks = page.locator(".example").first.locator("mark")
    expect(marks.nth(1)).to_be_visible()
    boxes = [part.bounding_box() for part in marks.locator("> *").all()][:4]
    assert [box["x"] for box in boxes] == sorted((box["x"] for box in boxes), reverse=True)
    for shown, word in (boxes[:2], boxes[2:]):
        assert shown["x"] == pytest.approx(word["x"] + word["width"], abs=1)


def test_the_chart_of_lengths_says_what_it_counts(service, page, tmp_path, vocab):
    job = prepared(service, tmp_path, as_text(numbered_documents(2000)), vocab, max_seq_length=16, dupe_factor=3)
    examples = service.client.job(job).result["splits"]["train"]["examples"]
    assert examples > 20_000
    page.goto(f"{service.url}/#/jobs/{job}")
    lengths = card(page, "Examples by length")
    expect(lengths).to_contain_text(f"All {examples:,} examples.")
    bars = lengths.locator("rect title").all_text_contents()
    assert sum(int(bar.split()[-1].replace(",", "")) for bar in bars) == examples

    page.route("**/lengths", lambda route: route.fulfill(json={**route.fetch().json(), "examples": 10**6}))
    page.reload()
    expect(lengths).to_contain_text(f"A sample of {examples:,} of the 1,000,000 examples.")


def test_a_retried_run_shows_its_own_progress_and_the_time_worked(stocked, page):
    job = stocked.client.submit("train", {"dataset": "dataset"}).id
    (claimer := Claimer(stocked.http)).claim()
    steps = {"stage": "Training", "done": 250, "total": 1000, "unit": "steps", "seconds_left": 90}
    scoring = {"stage": "Evaluating", "done": 13, "total": 14, "unit": "examples", "seconds_left": 1}
    claimer.report(1, progress=scoring, run_progress=steps).raise_for_status()
    page.goto(f"{stocked.url}/#/jobs/{job}")
    expect(page.locator(".words")).to_have_text("Evaluating · 250 of 1,000 steps1 min 30 s left")
    press(page, "Cancel")
    expect(page.locator("main")).to_contain_text("Saving a last checkpoint")
    claimer.end("returned").raise_for_status()
    expect(page.locator("main")).to_contain_text("Stopped at 250 of 1,000 steps")

    worked = stocked.client.job(job).seconds_worked
    time.sleep(2)
    press(page, "Retry")
    expect(page.locator("main")).to_contain_text("Waiting for a worker that fits, at 250 of 1,000 steps")
    claimer.run("failed", error="No.")
    expect(fact(page, "Took")).to_have_text(re.compile(f"^({round(worked)}|{round(worked) + 1}) s$"))


@pytest.mark.acceptance
def test_curves_name_their_datasets_and_runs_and_read_on_a_phone(service, page, tmp_path, vocab):
    names = ["Clinical notes " * 8, "Law"]
    texts = {name: as_text(numbered_documents(30 + number)) for number, name in enumerate(names)}
    refs = [f"job:{prepared(service, tmp_path, text, vocab, name)}" for name, text in texts.items()]
    runs = {}
    for name, datasets, last in [("Mix", refs, 3.0), ("Plain", refs[:1], 4.0)]:
        runs[name] = service.client.submit("train", {"dataset": datasets, "batch_size": 2}, name=name).id
        (claimer := Claimer(service.http)).claim()
        lines = losses("train", {50_000: 9, 250_000: 1}) + losses("eval", {0: 9, 250_000: last}, frequency_loss=6)
        lines += [line for ref in datasets for line in losses(f"eval/{ref}", {0: 9, 250_000: 5})]
        claimer.report(1, metrics=lines).raise_for_status()

    page.set_viewport_size(PHONE)
    page.goto(f"{service.url}/#/jobs/{runs['Mix']}")
    expect(fact(card(page, "Held-out scores at step 250,000"), "Loss")).to_have_text("3.000")
    chart = card(page, "Masked-LM loss")
    expect(chart.locator(".legend li")).to_have_text(["training", "held out, the mix", *names, "token frequencies"])
    labels = [label.bounding_box() for label in chart.locator("text").all()]
    assert all(box["height"] >= 12 and 0 < box["x"] < PHONE["width"] - box["width"] for box in labels)
    expect_no_sideways_scrolling(page)

    follow(page, "Curves")
    for name in runs:
        pick(page.get_by_label("Add a run"), name)
    page.get_by_label("Across").select_option("tokens")
    page.reload()
    chart = card(page, "Held-out loss")
    expect(chart.locator(".legend li")).to_have_text(["Mix", "Plain"])
    expect(chart.locator("circle title")).to_contain_text(["3 at 25,000,000 tokens", "4 at 25,000,000 tokens"])
    expect_no_sideways_scrolling(page)
