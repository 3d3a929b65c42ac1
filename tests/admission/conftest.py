import textwrap

import pytest

from kuntur import config
from kuntur.admission import Admitted, Rules
from kuntur.model.api import Block


class Site:
    def __init__(self, path, text):
        path.write_text(textwrap.dedent(text))
        self.rules = Rules(config.load({"KUNTUR_CONFIG": str(path)}))

    def admit(self, count=1, numbered=None, columns=None, **shared):
        """The texts of each job's attributes, once the site has taken them from alice."""
        block = Block(count=count, shared=shared, numbered=numbered or {}, columns=columns or {})
        given, result = {"Owner": '"alice"', "ClusterId": "7"}, Admitted()
        self.steps = len(list(self.rules.admit([block], given, result)))
        [block], self.warnings = result.blocks, list(result.warnings.values())
        return [
            block["shared"]
            | {name: str(proc).join(pieces) for name, pieces in block["numbered"].items()}
            | {name: cells[proc] for name, cells in block["columns"].items() if cells[proc]}
            for proc in range(count)
        ]


@pytest.fixture
def site(tmp_path):
    return lambda text="": Site(tmp_path / "site.conf", text)
