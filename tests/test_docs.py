"""The tutorial does what it shows, and the docs' links lead somewhere."""

import re
from pathlib import Path

import pytest
from pools import SLOW

PROJECT = Path(__file__).parent.parent
DOCS = PROJECT / "docs"
PAGES = sorted([*PROJECT.glob("*.md"), *DOCS.rglob("*.md")])
BLOCK = re.compile(r"(?:as\s`(\S+)`:\n\n)?^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def test_the_tutorials_commands_print_what_it_shows(pool):
    commands = 0
    for name, kind, text in BLOCK.findall((PROJECT / "docs/start/tutorial.md").read_text()):
        if kind != "console":
            pool.write(name, text)
            continue
        for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE):
            printed = SLOW.sub("", pool.run("sh", "-ec", f"exec 2>&1; {command}"))
            pattern = ".*".join(map(re.escape, shown.split("...")))
            assert re.fullmatch(pattern, printed, re.DOTALL), f"$ {command}\n{printed}"
            commands += 1
    assert commands > 20


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(PROJECT).as_posix())
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_index_lists_every_page():
    index = DOCS / "index.md"
    listed = re.findall(r"^\| \[.*?\]\((?!\.\./)(.*?)\)", index.read_text(), re.MULTILINE)
    pages = [page.relative_to(DOCS).as_posix() for page in DOCS.rglob("*.md") if page != index]
    assert sorted(listed) == sorted(pages)
