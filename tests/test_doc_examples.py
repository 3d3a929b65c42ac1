"""The example that opens each of the main pages of the manual does what it shows."""

import re
from pathlib import Path

import pytest
from pools import SLOW

USING = Path(__file__).parent.parent / "docs/using"
BLOCK = re.compile(r"(?:as\s`(\S+)`:\n\n)?^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)


def run_opening_example(pool, page):
    """Save the files before the page's first section, run its commands, and check their output."""
    opening = (USING / f"{page}.md").read_text().split("\n## ")[0]
    commands = []
    for name, kind, text in BLOCK.findall(opening):
        if kind == "console":
            commands += COMMAND.findall(text)
        else:
            pool.write(name, text)
    assert commands
    for command, shown in commands:
        printed = SLOW.sub("", pool.run("sh", "-ec", f"exec 2>&1; {command}"))
        pattern = ".*".join(map(re.escape, shown.split("...")))
        assert re.fullmatch(pattern, printed, re.DOTALL), f"$ {command}\n{printed}"
        assert "WARNING" not in printed, f"$ {command}\n{printed}"


@pytest.mark.parametrize(
    "page", ["submitting", "sweeps", "files", "workflows", "policies", "checkpoints"]
)
def test_the_opening_example_prints_what_it_shows(pool, page):
    run_opening_example(pool, page)


def test_the_example_of_files_also_works_without_a_shared_file_system(pool):
    pool.configure('STARTD_ATTRS = FileSystemDomain\nFileSystemDomain = "elsewhere"')
    run_opening_example(pool, "files")
    assert "Started transferring input files" in pool.read("sort.log")
