"""The manager itself refuses a wrong pattern or a misplaced date, whichever client sends it."""

import pytest

from kuntur.errors import KunturError

REQUESTS = {
    "query": lambda text: (
        "ads",
        {"source": "queue", "select": {"constraint": text}, "columns": []},
    ),
    "since": lambda text: (
        "ads",
        {"source": "history", "select": {}, "since": text, "columns": []},
    ),
    "remove": lambda text: ("act", {"action": "remove", "select": {"constraint": text}}),
    "drain": lambda text: ("manage", {"action": "drain", "constraint": text}),
    "edit": lambda text: (
        "act",
        {"action": "edit", "select": {"ids": ["1"]}, "attributes": {"PeriodicRemove": text}},
    ),
}


@pytest.mark.parametrize("kind", REQUESTS)
@pytest.mark.parametrize(
    ("text", "cause"),
    [('regexp("(", Cmd) =!= true', "regular expression"), ("QDate > 2026 - 12 - 24", "2026-12-24")],
)
def test_the_request_is_refused_and_changes_nothing(world, kind, text, cause):
    world.submit()
    with pytest.raises(KunturError, match=cause):
        world.call(*REQUESTS[kind](text))
    assert list(world.running()) == ["1.0"]
