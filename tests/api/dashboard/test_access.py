"""Signing in, and pages of other origins."""

import functools
import http.server
import threading

import pytest
from playwright.sync_api import expect

from maskmill_api.store import tokens
from tests.api.dashboard.steps import PHONE, opened_job, press, type_input

pytestmark = pytest.mark.servers


def sign_in(page, token):
    page.get_by_role("dialog").get_by_label("Token").fill(token)
    press(page, "Sign in")


def test_a_revoked_token_asks_for_a_sign_in_and_the_form_is_kept(service, page):
    first = service.token("alice")
    page.set_viewport_size(PHONE)
    page.goto(f"{service.url}/#/new/vocab")
    for token, words in {"wrong": "unknown", service.token("node", "worker"): "a worker's token"}.items():
        sign_in(page, token)
        expect(page.locator("dialog .fault")).to_contain_text(words)
    sign_in(page, first)
    expect(page.locator("#account")).to_contain_text("alice")
    assert page.locator("#account bdi").evaluate("name => name.scrollWidth <= name.clientWidth")
    type_input(page, "inputs", "corpus.txt")
    expect(page.locator(".preview")).to_contain_text("Some text.")
    page.get_by_label("Name", exact=True).fill("Kept")

    with service.context.database.write() as connection:
        tokens.revoke(connection, "alice")
    second = service.token("bob")
    press(page, "Submit")
    expect(page.get_by_role("dialog")).to_contain_text("Your token no longer works.")
    assert "Authorization" not in page.locator("body").text_content()
    sign_in(page, second)
    job = service.http_as(second).get(f"v1/jobs/{opened_job(page)}").json()
    assert (job["name"], job["owner"], job["spec"]) == ("Kept", "bob", {"inputs": ["corpus.txt"]})
    expect(page.locator("#account")).to_contain_text("bob")

    press(page, "Sign out")
    expect(page.get_by_role("dialog", name="Sign in")).to_be_visible()
    assert page.evaluate("localStorage.length + sessionStorage.length") == 0


def test_a_page_of_another_origin_changes_nothing(service, page, tmp_path):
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
