"""The lists of jobs, uploads and workers, and their buttons."""

import time
from datetime import datetime

import pytest
from playwright.sync_api import expect
from sqlalchemy import update

from maskmill_api.store.tables import uploads
from tests.api.dashboard.steps import (
    HTML,
    PHONE,
    card,
    choose_file,
    expect_no_sideways_scrolling,
    fact,
    field,
    follow,
    opened_job,
    press,
)
from tests.services import Claimer

pytestmark = pytest.mark.servers


def row_of(page, job):
    return page.locator(f"tr[data-key='{job}']")


def slow_double_click(page, button, has_acted):
    """The page has changed by the time of the second click, as it does under a person's hand."""
    button.hover()
    for clicks in (1, 2):
        page.mouse.down(click_count=clicks)
        page.mouse.up(click_count=clicks)
        has_acted()


def test_a_double_click_acts_once(service, page):
    older, newer = service.queue(), service.queue()
    posted = []
    page.on("request", lambda request: request.method == "POST" and posted.append(request.url.split("/v1/")[1]))
    page.goto(f"{service.url}/#/?state=queued")
    slow_double_click(page, row_of(page, newer).get_by_role("button"), expect(row_of(page, newer)).to_be_hidden)

    page.get_by_label("State").select_option("")
    retry = row_of(page, newer).get_by_role("button", name="Retry")
    slow_double_click(page, retry, expect(row_of(page, newer).get_by_role("button", name="Cancel")).to_be_visible)
    follow(page, "Workers")
    assert posted == [f"jobs/{newer}/cancel", f"jobs/{newer}/retry"]
    assert service.client.job(older).state == service.client.job(newer).state == "queued"


def test_the_filter_and_the_page_are_kept_and_a_refusal_far_down_is_in_view(service, page):
    words = service.queue(name="Words")
    needy = service.client.submit("prepare", {"inputs": ["corpus.txt"], "tokenizer": f"job:{words}"}).id
    for job in [words, *(service.queue() for _ in range(70))]:
        service.client.cancel(job)
    page.goto(service.url)
    page.get_by_label("Kind").select_option("vocab")
    expect(page).to_have_url(f"{service.url}/#/?kind=vocab")
    follow(page, "Older")
    follow(page, "Words")
    expect(page).to_have_title("Words · maskmill")
    page.go_back()
    expect(row_of(page, words)).to_be_in_viewport()
    page.reload()
    expect(page.locator("tbody tr")).to_have_count(21)
    expect(page.get_by_label("Kind")).to_have_value("vocab")

    page.get_by_label("Kind").select_option("")
    expect(page.locator("tbody tr")).to_have_count(50)
    follow(page, "Older")
    press(row_of(page, needy), "Retry")
    expect(row_of(page, needy).get_by_role("alert")).to_contain_text("Words was cancelled.")
    expect(row_of(page, needy).get_by_role("alert")).to_be_in_viewport(ratio=1)


def test_long_names_and_causes_are_shown_whole_on_a_phone(service, page):
    name, cause = "n" * 120 + HTML, f"The file {'deep/' * 40}a.txt is broken. {HTML} The fix is at the end."
    job = service.queue(name=name)
    claimer = Claimer(service.http, name=HTML)
    claimer.claim()
    claimer.report(1, logs=[{"level": "warning", "message": HTML}])
    claimer.end("failed", error=cause)
    is_cut = "all => all.some((one) => one.clientWidth && one.scrollWidth > one.clientWidth + 1)"
    for size in ({"width": 1280, "height": 720}, PHONE):
        page.set_viewport_size(size)
        for address, texts in {"": [name, cause], f"jobs/{job}": [name, cause], "workers": [HTML]}.items():
            page.goto(f"{service.url}/#/{address}")
            for text in texts:
                expect(page.locator("main")).to_contain_text(text)
            expect_no_sideways_scrolling(page)
            assert not page.locator("main *").evaluate_all(is_cut), (size, address)


def test_a_lost_worker_stays_listed_with_the_time_of_its_last_report(start, database_url, page):
    service = start(database_url=database_url, lease_seconds=1)
    job = service.queue()
    (claimer := Claimer(service.http)).claim()
    time.sleep(0.3)
    reported = time.time()
    claimer.report(1).raise_for_status()
    page.goto(service.url)
    expect(row_of(page, job).locator(".state")).to_have_text("queued")
    follow(page, "Workers")
    expect(page.locator("tbody .state")).to_have_text("lost")
    shown = datetime.fromisoformat(page.locator("tbody time").get_attribute("datetime"))
    assert shown.timestamp() >= reported - 0.1


def test_an_upload_shows_its_progress_and_deleting_it_warns_of_a_stopped_job(service, page):
    held = []
    page.route("**/v1/uploads", lambda route: held.append(route), times=1)
    page.goto(f"{service.url}/#/new/vocab")
    choose_file(field(page, "inputs"), "notes.txt", b"Some more text.\n" * 1000)
    expect(page.get_by_label("Uploading notes.txt", exact=True)).to_be_visible()
    expect(field(page, "inputs")).to_contain_text("of 16.0 kB")
    press(page, "Submit")
    expect(page.get_by_role("status")).to_have_text("The job starts once its files are here.")
    held[0].continue_()
    job = opened_job(page)

    follow(page, "Uploads")
    expect(fact(page, "Your uploads and jobs")).to_have_text("16.0 kB")
    press(page, "Delete")
    expect(page.locator("tbody").get_by_role("alert")).to_contain_text("notes.txt · vocabulary still needs it.")
    service.client.cancel(job)
    press(page, "Delete")
    expect(page.locator("dialog .warning")).to_contain_text("notes.txt · vocabulary cancelled")
    press(page, "Keep")
    expect(page.locator("[aria-busy]")).to_have_count(0)
    assert len(list(service.client.uploads())) == 1
    press(page, "Delete")
    press(page.locator("dialog"), "Delete")
    expect(page.locator("main")).to_contain_text("No uploads here.")


@pytest.mark.acceptance
def test_a_file_that_is_too_large_is_refused_before_it_is_sent(start, database_url, page):
    service = start(database_url=database_url, max_upload=2000)
    page.goto(f"{service.url}/#/uploads")
    choose_file(page, "large.txt", b"a" * 3000)
    expect(page.locator(".fault")).to_contain_text("It has 3.0 kB, and an upload may have 2.0 kB.")
    choose_file(page, "small.txt", b"a" * 1000)
    expect(page.locator("tbody")).to_contain_text("small.txt")


@pytest.mark.acceptance
def test_what_will_soon_be_deleted_is_listed(start, database_url, page):
    service = start(database_url=database_url, keep_days=30)
    for name in ("old.txt", "new.txt"):
        service.http.post("v1/uploads", params={"name": name}, content=b"Text.").raise_for_status()
    with service.context.database.write() as connection:
        earlier = uploads.c.created_at - 29 * 86_400
        connection.execute(update(uploads).where(uploads.c.name == "old.txt").values(created_at=earlier))
    page.goto(f"{service.url}/#/uploads")
    expiring = card(page, "Soon to be deleted, unless a job uses it")
    expect(expiring.locator("tbody tr")).to_contain_text("old.txt")
    goes = datetime.fromisoformat(expiring.locator("time").get_attribute("datetime"))
    assert goes.timestamp() == pytest.approx(time.time() + 86_400, abs=60)


def test_deleting_a_job_warns_of_a_cancelled_one_that_needs_it(service, page):
    words = service.queue(name="Words")
    spec = {"inputs": ["corpus.txt"], "tokenizer": f"job:{words}"}
    service.client.cancel(service.client.submit("prepare", spec, name=HTML).id)
    page.goto(f"{service.url}/#/jobs/{words}")
    press(page, "Delete")
    expect(page.locator("dialog .warning")).to_contain_text(HTML)
    press(page.locator("dialog"), "Delete")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.goto(f"{service.url}/#/jobs/{words}")
    expect(page).to_have_title("Not found · maskmill")
