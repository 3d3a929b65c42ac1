from pathlib import Path

from kuntur.config import reference


def test_the_page_is_current():
    page = Path(__file__).parents[2] / "docs/reference/settings.md"
    advice = "run: python -m kuntur.config.reference > docs/reference/settings.md"
    assert page.read_text() == reference.page(), advice
