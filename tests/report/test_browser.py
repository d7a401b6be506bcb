import os
import shutil

import pytest

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def opened(hostile, tmp_path_factory):
    """The hostile policy's report on a phone: its path, its page and what the page asked for."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH.")
    from playwright.sync_api import sync_playwright

    path = tmp_path_factory.mktemp("report") / "report.html"
    hostile.policy.report(path)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        page, events = browser.new_page(viewport={"width": 360, "height": 720}, offline=True), []
        page.on("request", lambda request: events.append(request.url))
        page.on("console", lambda message: events.append(message.text))  # any blocked request
        page.goto(path.as_uri())
        yield path, page, events
        browser.close()


def test_it_needs_nothing_but_itself(opened):
    path, page, events = opened
    assert [event for event in events if not event.startswith("data:")] == [path.as_uri()]
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) >= 8
    assert min(widths) > 300


@pytest.mark.parametrize("width", [320, 360, 800, 1280])
def test_nothing_overflows(opened, width):
    _, page, _ = opened
    page.set_viewport_size({"width": width, "height": 720})
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_labels_stay_text(opened, hostile, read_report):
    path, page, _ = opened
    assert page.title() == "Decision policy for <i>outcome"
    assert page.locator("script, i, img[src=x]").count() == 0
    for label in (hostile.script, hostile.dollars, hostile.cjk, "<img src=x>$^$"):
        assert label in page.inner_text("body")
    for in_a_picture in (f"Rate of {hostile.dollars}", hostile.cjk, "_hold"):
        assert f"| {in_a_picture} |" in read_report(path)
