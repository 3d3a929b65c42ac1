"""A request that changes something has no unknown field, and names what it changes."""

import jsonschema
import pytest
from simulator.world import World

from kuntur.errors import KunturError
from kuntur.manager.server.dispatch import OPERATIONS, READS

BLOCK = {"count": 1, "shared": {}, "numbered": {}, "columns": {}}


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path)
    world.add_machine()
    world.submit("hold = true\nqueue 3")
    yield world
    world.kill_manager()


@pytest.mark.parametrize(
    ("select", "said"),
    [
        ({"id": ["1.0"]}, "unknown field 'select.id'\n  fix: did you mean ids"),
        ({"ids": ["1"], "Constraint": "ProcId == 0"}, "did you mean constraint"),
        ({}, "no jobs are named"),
        ({"all": False}, "no jobs are named"),
        ({"mine": False, "batch_ids": True}, "no jobs are named"),
        ({"host": "pool"}, "no jobs are named"),
        ({"ids": []}, "`ids` is empty"),
        ({"ids": [], "mine": True}, "`ids` is empty"),
        ({"ids": [], "constraint": "JobStatus == 5"}, "`ids` is empty"),
        ({"users": [], "all": True}, "`users` is empty"),
        ({"ids": ["1.0"], "all": True}, "cannot go with"),
        ({"ids": None}, "cannot read"),
        ({"constraint": ""}, "is empty"),
        ({"constraint": " ", "mine": True}, "is empty"),
        ({"constraint": "1.2"}, "is a number"),
        ([], "cannot read"),
    ],
)
def test_a_mistaken_selection_changes_no_job(world, select, said):
    with pytest.raises(KunturError, match=said):
        world.call("act", {"action": "remove", "select": select})
    assert len(world.queue()) == 3


@pytest.mark.parametrize("select", [{"all": True}, {"mine": True}, {"constraint": "true"}])
def test_all_jobs_can_be_asked_for(world, select):
    assert world.call("act", {"action": "remove", "select": select})["done"] == 3


@pytest.mark.parametrize(
    "more",
    [
        {"name": "node"},
        {"names": []},
        {"names": [], "constraint": "true"},
        {"constraint": ""},
        {"names": ["node"], "all": True},
    ],
)
def test_a_mistaken_choice_of_machines_drains_none(world, more):
    with pytest.raises(KunturError, match=r"unknown field|empty|cannot go with"):
        world.call("manage", {"action": "drain", **more}, "root")
    assert not world.state.kv_table["drain"]


def test_resetting_all_accounts_takes_no_name(world):
    with pytest.raises(KunturError, match="takes no name"):
        world.call("edit_account", {"action": "resetall", "name": "ana"}, "root")


def test_every_operation_that_changes_something_refuses_an_unknown_field(world):
    for operation in OPERATIONS.keys() - READS:
        with pytest.raises(KunturError, match="unknown field 'typo'"):
            world.call(operation, {"typo": 1}, "root")
    assert world.call("summary", {"typo": 1})["groups"]


def test_the_pool_and_its_document_refuse_an_unknown_field_at_any_depth(world):
    request = {"clusters": [{"id": 9, "blocks": [BLOCK]}]}
    mistyped = {"clusters": [{"id": 9, "blocks": [BLOCK, BLOCK | {"colums": {}}]}]}
    with pytest.raises(KunturError, match=r"clusters\[0\]\.blocks\[1\]\.colums"):
        world.call("submit", mistyped)
    body = world.call("openapi")["paths"]["/v1/submit"]["post"]["requestBody"]
    schema = body["content"]["application/json"]["schema"]
    jsonschema.validate(request, schema)
    with pytest.raises(jsonschema.ValidationError, match="colums"):
        jsonschema.validate(mistyped, schema)
