from importlib import import_module
from pathlib import Path

from kuntur.classad.functions import SUBJECTS


def test_the_manual_lists_every_function():
    page = (Path(__file__).parents[2] / "docs/reference/classads.md").read_text()
    tables = [import_module(f"kuntur.classad.functions.{name}").FUNCTIONS for name in SUBJECTS]
    assert [name for table in tables for name in table if f"`{name}`" not in page] == []
