from pathlib import Path

from kuntur.config import reference


def test_the_page_is_current():
    page = Path(__file__).parents[2] / "docs" / "configuration.md"
    advice = "run: python -m kuntur.config.reference > docs/configuration.md"
    assert page.read_text() == reference.page(), advice
