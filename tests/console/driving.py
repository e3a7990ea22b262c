"""What the browser tests do to a page."""

import os
from pathlib import Path
from urllib.parse import urlencode


def expect(locator):
    from playwright import sync_api  # Only `make peers` installs it, and `make test` collects this file too.

    return sync_api.expect(locator)


def turn_to(page, name, /, **parameters):
    page.evaluate("address => { location.hash = address }", f"#/{name}?{urlencode(parameters)}")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("link", name=name).first.click()


def card(page, title):
    return page.locator(".card").filter(has=page.get_by_role("heading", name=title, exact=True))


def shows(page, text):
    expect(page.locator("main")).to_contain_text(text)


def drawn(page):
    page.wait_for_selector(".surface[aria-busy=false]")


def picture(page, name):
    if folder := os.environ.get("TOOLFARM_SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{name}.png")


def cancel(page, order):
    follow(page, "cancel_order")
    page.get_by_label("order_id").fill(order)
    press(page, "Call")
    expect(card(page, "Changes since the start")).to_contain_text(order)
