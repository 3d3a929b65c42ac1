import pytest

from kuntur.errors import KunturError
from kuntur.macros import MacroTable, Reader
from kuntur.text import MissingFileError


class Reading:
    """A text that has been read. `files` holds what it may include, and each command's output."""

    def __init__(self, text, files=None, *, submit=False, templates=None):
        self.files = {} if files is None else files
        self.table = MacroTable()
        self.reader = Reader(
            self.table,
            submit=submit,
            trailing_comments=True,
            include=self._text_of,
            run=lambda command: self._text_of(f"{command} |"),
            templates=lambda category, name: (templates or {}).get(name.lower()),
            save_output=self.files.__setitem__,
        )
        self.statements = [(one.text, one.where) for one in self.reader.read(text, "f")]

    def __getitem__(self, name):
        return self.table.value(name)

    def _text_of(self, name):
        if name not in self.files:
            raise MissingFileError(f"{name} does not exist")
        return self.files[name]


@pytest.fixture(scope="session")
def read():
    return Reading


@pytest.fixture(scope="session")
def refusal():
    """The error from reading a text and expanding its X."""

    def attempt(text, *files, **options):
        with pytest.raises(KunturError) as caught:
            Reading(text, *files, **options)["X"]
        return caught.value

    return attempt
