"""The architecture page names only files that exist."""

import re
from pathlib import Path

PROJECT = Path(__file__).parents[1]


def test_the_architecture_page_names_real_files():
    page = (PROJECT / "docs/development/architecture.md").read_text()
    paths = set(re.findall(r"`((?!tests/)\w+/[\w/]*(?:\.py)?)`", page)) - {"linux/", "windows/"}
    paths.remove("src/kuntur/")
    missing = {path for path in paths if not (PROJECT / "src/kuntur" / path).exists()}
    assert len(paths) > 40 and not missing
