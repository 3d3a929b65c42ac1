from collections import Counter
from pathlib import Path

import pytest

from kuntur.errors import KunturError
from kuntur.submit.reference import explain, page
from kuntur.submit.table import COMMANDS

PAGE = Path(__file__).parents[2] / "docs/reference/submit-commands.md"


def test_the_page_is_current():
    how = "run: python -m kuntur.submit.reference > docs/reference/submit-commands.md"
    assert PAGE.read_text() == page(), how


def test_no_spelling_names_two_commands():
    spellings = Counter(word for command in COMMANDS for word in command.spellings)
    assert [word for word, count in spellings.items() if count > 1] == []


def test_a_command_is_explained_under_any_spelling():
    assert explain("PRIO") == explain("priority")
    assert "Sets: JobPrio" in explain("prio")
    assert "Sets: RequestLicenses" in explain("request_Licenses")


def test_explaining_a_slip_suggests_the_command():
    with pytest.raises(KunturError, match="did you mean executable"):
        explain("exectuable")
