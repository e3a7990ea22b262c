"""The manual agrees with the product: its links lead somewhere, and its commands and options exist."""

import re

import pytest
import typer
from manual.pages import PAGES, ROOT, blocks, name, prose

from toolfarm.cli import make_app
from toolfarm.server.http.control import control_api


@pytest.fixture(scope="module")
def commands():
    """The options of each command, such as `export harbor`."""

    def walk(command, words):
        if not hasattr(command, "commands"):
            yield " ".join(words), {"--help", *(flag for p in command.params for flag in p.opts + p.secondary_opts)}
        for word, inner in getattr(command, "commands", {}).items():
            yield from walk(inner, [*words, word])

    return dict(walk(typer.main.get_command(make_app()), []))


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for target in re.findall(r"\]\(([^):\s]+)\)", re.sub(r"`[^`\n]+`", "", prose(page))):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def invocations(page):
    """What follows `toolfarm` in each command that the page shows, up to another program's part."""
    text = prose(page).replace("\\\n", " ")
    shown = [code.replace("\n", " ") for code in re.findall(r"`(toolfarm\s[^`]+)`", text)]
    shown += re.findall(r"^    (.+)", text, re.M)
    for language, code in blocks(page):
        shown += code.replace("\\\n", " ").splitlines() if language == "sh" else []
    for line in shown:
        if found := re.match(r"(?:\S*/)?toolfarm (\w.*)", line.strip()):
            yield re.split(r" (?:--|\||#|&&) ", re.sub(r"\"[^\"]*\"|'[^']*'", "", found[1]))[0]


def test_every_link_leads_to_a_file_and_a_heading():
    broken = [
        f"{name(page)}: {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken


def test_every_page_can_be_reached_from_the_readme():
    reached, waiting = set(), [PAGES[0]]
    while waiting:
        reached.add(page := waiting.pop())
        waiting += {target for target, _ in links(page) if target in PAGES} - reached
    assert reached == set(PAGES)


def test_every_command_and_option_that_the_manual_shows_exists(commands):
    shown = [(page, line) for page in PAGES for line in invocations(page) if not line.startswith("COMMAND")]
    assert len(shown) > 80
    wrong = []
    for page, line in shown:
        known = [
            flags
            for command, flags in commands.items()
            if command.split()[: len(line.split())] == line.split()[: len(command.split())]
        ]
        if not known or not set(re.findall(r"--[a-z][\w-]*", line)) <= set().union(*known):
            wrong.append(f"{name(page)}: toolfarm {line}")
    assert not wrong


def test_the_reference_has_every_command_and_route(commands):
    listed = prose(ROOT / "docs/commands.md")
    assert [command for command in commands if f"| `toolfarm {command} " not in listed] == []
    routes = [f"{verb.upper()} {path}" for path, verbs in control_api().openapi()["paths"].items() for verb in verbs]
    assert [route for route in routes if not re.search(f"`{re.escape(route)}[`?]", prose(ROOT / "docs/api.md"))] == []
