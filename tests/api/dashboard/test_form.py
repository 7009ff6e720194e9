"""The form for a job: its files, its faults, and all that must not lose or double what was entered."""

import re

import pytest
from playwright.sync_api import expect

from maskmill_api.kinds import KINDS
from tests.api.dashboard.steps import (
    HTML,
    PHONE,
    choose_file,
    drop_file,
    expect_fault,
    expect_no_sideways_scrolling,
    field,
    find_setting,
    follow,
    opened_job,
    pick,
    press,
    submit,
    type_input,
)
from tests.services import Claimer

pytestmark = pytest.mark.servers
IMAGE = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256))
TWO_TEXTS = "id,question,answer\n" + "".join(f"{n},Why is it {n} today?,Because it was not {n}.\n" for n in range(30))


def test_a_refused_file_is_replaced_by_the_next_and_its_column_is_picked(service, page):
    page.set_viewport_size(PHONE)
    page.goto(service.url)
    follow(page, "Train a model")
    expect(page).to_have_title("New job · maskmill")
    choose_file(field(page, "inputs"), "photo.png", IMAGE)
    expect_fault(page, "inputs", "photo.png")
    press(page, "Submit")
    expect(field(page, "inputs").locator("select")).to_be_focused()

    drop_file(page.locator(".drop-zone"), f"<b>{'long' * 30}.csv", TWO_TEXTS)
    expect(page.locator(".column-list button")).to_have_text(["id", "question", "answer"])
    expect(field(page, "inputs").locator(".fault")).to_be_empty()
    page.get_by_label("Column of the text").fill("anser")
    page.keyboard.press("Enter")
    expect_fault(page, "text_field", "anser")
    press(page, "answer")
    expect(page.locator(".preview blockquote")).to_contain_text("Because it was not 0.")
    expect(page.locator(".preview")).to_contain_text("CSV")
    expect_no_sideways_scrolling(page)
    press(page, "1 hour")

    job = service.client.job(submit(page))
    table = next(iter(service.client.uploads()))
    assert (job.kind, job.spec) == ("run", {"inputs": [table.ref], "text_field": "answer", "budget": 3600})
    assert job.name == f"{table.name} · model"


def test_a_held_enter_and_a_lost_reply_make_one_job(service, page):
    page.goto(f"{service.url}/#/new/vocab")
    type_input(page, "inputs", "corpus.txt")
    page.route("**/v1/jobs", lambda route: (route.fetch(), route.abort()), times=1)
    press(page, "Submit")
    expect(page.locator(".submit-bar .error")).to_contain_text("Submit again")
    (made,) = service.client.jobs()

    page.reload()
    page.get_by_label("Name", exact=True).focus()
    for _ in range(20):
        page.keyboard.down("Enter")
    assert opened_job(page) == made.id
    assert len(list(service.client.jobs())) == 1


def test_faults_stand_beside_their_fields_in_view(service, page, vocab):
    page.set_viewport_size(PHONE)
    page.goto(f"{service.url}/#/new/prepare")
    press(page, "Submit")
    expect_fault(page, "inputs", "required")
    type_input(page, "inputs", "corpus.txt")
    choose_file(field(page, "tokenizer"), "vocab.txt", vocab.read_bytes())
    page.fill("[name=max_seq_length]", "2")
    press(page, "Submit")
    expect_fault(page, "max_seq_length", "5")

    page.fill("[name=max_seq_length]", "48")
    find_setting(page, "max_predictions").fill("99")
    page.get_by_label("Find a setting").fill("seed")
    page.get_by_text("More settings").click()
    press(page, "Submit")
    expect_fault(page, "max_predictions", "max_predictions: 99 is more than max_seq_length: 48.")
    expect(page.locator("[name=max_predictions]")).to_be_focused()
    expect(page.locator("[aria-invalid]")).to_have_count(1)


def test_the_defaults_that_are_shown_are_those_that_the_job_gets(service, page):
    page.goto(f"{service.url}/#/new/prepare")
    type_input(page, "inputs", "corpus.txt")
    for recipe, tokenizer in {"bert": "a", "roberta": "a", "mlperf": "a", "": "protein"}.items():
        type_input(page, "tokenizer", tokenizer)
        page.select_option("[name=recipe]", recipe)
        spec = KINDS["prepare"].spec(inputs=["a"], tokenizer=tokenizer, **({"recipe": recipe} if recipe else {}))
        for name in ("max_seq_length", "dupe_factor", "max_predictions"):
            expect(page.locator(f"[name={name}]")).to_have_attribute("placeholder", str(getattr(spec, name) or ""))
        expect(page.locator("[name=masking] option").first).to_have_attribute("label", f"default ({spec.masking})")


def test_what_was_entered_outlives_a_change_of_kind_back_and_a_reload(service, page):
    (service.data / "genome.fa").write_text("".join(f">chr{n}\n{'ACGTTGCA' * 50}\n" for n in (1, 8, 21)))
    page.goto(service.url)
    follow(page, "New job")
    follow(page, "Dataset")
    type_input(page, "inputs", "genome.fa")
    pick(page.get_by_label("Tokenizer", exact=True), "dna6")
    find_setting(page, "eval_records").fill("chr8 chr21")
    find_setting(page, "exclude").fill('*.pdf, "my notes/*"')
    page.get_by_label("Name", exact=True).fill("Genome")
    follow(page, "Train")
    expect(page.get_by_label("Name", exact=True)).to_have_value("Genome")
    follow(page, "Jobs")
    page.go_back()
    page.go_back()
    page.reload()
    expect(page.locator("[name=eval_records]")).to_be_visible()

    job = service.client.job(submit(page))
    assert (job.name, job.spec["inputs"], job.spec["tokenizer"]) == ("Genome", ["genome.fa"], "dna6")
    assert (job.spec["eval_records"], job.spec["exclude"]) == (["chr8", "chr21"], ["*.pdf", "my notes/*"])
    follow(page, "Copy to a new job")
    assert service.client.job(submit(page)).spec == job.spec
    page.go_back()
    expect(page.get_by_label("Name", exact=True)).to_have_value("Genome (copy)")
    follow(page, "New job")
    expect(page.get_by_label("Name", exact=True)).to_have_value("")


def test_every_kind_has_a_form_with_labels_and_without_the_shells_words(service, page):
    unlabelled = "all => all.filter((one) => !one.labels.length && !one.ariaLabel).map((one) => one.outerHTML)"
    for name, kind in KINDS.items():
        page.goto(f"{service.url}/#/new/{name}")
        expect(page.locator(".tabs [aria-current]")).to_have_attribute("href", f"#/new/{name}")
        shown = page.locator("[data-field]").evaluate_all("all => all.map((one) => one.dataset.field)")
        assert set(kind.spec.model_fields) < set(shown)
        assert page.locator("select, input:not([hidden])").evaluate_all(unlabelled) == []
        assert not re.findall(r"--[a-z]+|maskmill \w+", page.locator("form").text_content())


@pytest.mark.acceptance
def test_inputs_are_picked_by_name_from_beyond_the_first_page(service, page):
    oldest = service.queue(name=HTML)
    for _ in range(3):
        service.queue()
    page.route(re.compile("limit=1000"), lambda route: route.continue_(url=route.request.url.replace("=1000", "=2")))
    page.goto(f"{service.url}/#/new/prepare")
    type_input(page, "inputs", "corpus.txt")
    pick(page.get_by_label("Tokenizer", exact=True), HTML)
    expect(field(page, "tokenizer").locator("li bdi")).to_have_text(HTML)
    assert service.client.job(submit(page)).spec["tokenizer"] == f"job:{oldest}"
    expect(page.locator("main")).to_contain_text(f"Waiting for {HTML}")


def test_a_failed_job_is_retried_with_changed_settings(service, page):
    job = service.client.submit("vocab", {"inputs": ["corpus.txt"], "size": 500, "lowercase": True}).id
    Claimer(service.http).run("failed", error="Raise max_skipped.", error_field="max_skipped")
    page.goto(f"{service.url}/#/jobs/{job}")
    follow(page, "Change settings and retry")
    expect(page.locator(".error")).to_have_text("Raise max_skipped.")
    page.fill("[name=max_skipped]", "2")
    press(page, "Retry")
    expect_fault(page, "max_skipped", "1")
    page.fill("[name=max_skipped]", "0.5")
    page.select_option("[name=lowercase]", "")
    assert submit(page, "Retry") == job
    retried = service.client.job(job)
    assert (retried.state, retried.spec) == ("queued", {"inputs": ["corpus.txt"], "size": 500, "max_skipped": 0.5})
