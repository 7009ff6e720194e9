"""What a user does in the dashboard, and what stands in for a worker's reports."""

import re

from playwright.sync_api import expect

HTML = '<img src=x onerror="document.title=1"><script>document.title=1</script>'
PHONE = {"width": 360, "height": 740}


def field(page, name):
    return page.locator(f"[data-field={name}]")


def press(scope, label):
    scope.get_by_role("button", name=label, exact=True).click()


def follow(scope, label):
    scope.get_by_role("link", name=label, exact=True).click()


def choose_file(scope, name, content):
    scope.locator("[type=file]").first.set_input_files({"name": name, "mimeType": "", "buffer": content})


def drop_file(zone, name, text):
    script = "([name, text]) => { const d = new DataTransfer(); d.items.add(new File([text], name)); return d }"
    zone.dispatch_event("drop", {"dataTransfer": zone.page.evaluate_handle(script, [name, text])})


def pick(menu, name):
    """Choose the first entry that starts with this name."""
    entry = menu.locator("option", has_text=re.compile(f"^{re.escape(name)}")).first
    menu.select_option(entry.get_attribute("value"))


def type_input(page, name, text):
    field(page, name).locator("select").select_option("typed")
    page.keyboard.type(text)


def find_setting(page, name):
    """Return the control of one of those that are folded away."""
    if not page.get_by_label("Find a setting").is_visible():
        page.get_by_text("More settings").click()
    page.get_by_label("Find a setting").fill(name)
    return page.locator(f"[name={name}]")


def opened_job(page):
    page.wait_for_url("**/#/jobs/*")
    return page.url.rpartition("/")[2]


def submit(page, label="Submit"):
    press(page, label)
    return opened_job(page)


def finish(service, job):
    service.work_until(lambda: service.client.job(job).finished_at)
    assert service.client.job(job).state == "succeeded", service.log(job)
    return service.client.job(job)


def fact(scope, name):
    return scope.locator(f"dt:text-is('{name}') + dd")


def card(page, title):
    return page.locator(".card", has=page.get_by_role("heading", name=title, exact=True))


def expect_fault(page, name, words):
    expect(field(page, name).locator(".fault")).to_contain_text(words)
    expect(field(page, name).locator(".fault")).to_be_in_viewport(ratio=1)


def expect_no_sideways_scrolling(page):
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def losses(split, by_step, **more):
    return [
        {"step": step, "split": split, "figures": {"masked_lm_loss": loss, "tokens": 100 * step, **more}}
        for step, loss in by_step.items()
    ]
