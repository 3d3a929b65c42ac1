"""The simulator covers the whole scheduler. A new feature fails here until it has its moves."""

import sys
import types
import typing
from pathlib import Path

import pytest
from simulator.simulation import simulate

from kuntur import scheduler
from kuntur.model import access_protocol, runs
from kuntur.model.codes import Event

MAX_SEEDS = 1000  # It stops as soon as all is reached.
ROOT = Path(scheduler.__file__).parent
UNCOUNTED = ("<", "__call__", "__repr__")  # Lambdas and the like, and the words of a refusal.
# These follow only a bug or a revoked submit host, which `test_bugs.py` brings about.
ELSEWHERE = (
    "lifecycle/isolation.py",
    "state/state.py: State.has_changes",
    "kv_table.py: KeyValueTable.has_changes",
    # These serve the manager's operations and its recovery, which have tests of their own.
    "requests/",
)
IS_FUNCTION = 0x2  # Of a code object's flags. A class's body lacks it.


def functions(code):
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            if inner.co_flags & IS_FUNCTION and not inner.co_name.startswith(UNCOUNTED):
                yield inner
            yield from functions(inner)


def place(code):
    """Only `explain` is taken by the module: its functions are wordings, which have their
    own tests."""
    path = Path(code.co_filename).relative_to(ROOT)
    return str(path) if path.parent.name == "explain" else f"{path}: {code.co_qualname}"


def everything():
    modules = (compile(path.read_text(), str(path), "exec") for path in ROOT.rglob("*.py"))
    unions = (
        runs.Order,
        runs.WorkerMessage,
        runs.News,
        access_protocol.Task,
        access_protocol.FromCourier,
    )
    return {
        *(place(code) for module in modules for code in functions(module)),
        *(kind.__name__ for union in unions for kind in typing.get_args(union)),
        *(f"event {event.name}" for event in Event),
    }


def forget_cached_answers():
    """Or a function that an earlier test has called might never be called again."""
    for name, module in list(sys.modules.items()):
        for item in vars(module).values() if name.startswith(scheduler.__name__) else ():
            if hasattr(item, "cache_clear"):
                item.cache_clear()


def reached(folder, seed):
    called, before = set(), sys.gettrace()
    sys.settrace(lambda frame, *_, add=called.add: add(frame.f_code))
    try:
        sim = simulate(folder, seed)
    finally:
        sys.settrace(before)
    return {
        *(place(code) for code in called if code.co_filename.startswith(f"{ROOT}/")),
        *(kind.__name__ for kind in sim.heard),
        *(f"event {Event(one.code).name}" for events in sim.events.values() for one in events),
    }


@pytest.mark.timeout(1200)
def test_every_function_message_and_event_is_reached(tmp_path_factory):
    missing = {one for one in everything() if not one.startswith(ELSEWHERE)}
    forget_cached_answers()
    for seed in range(MAX_SEEDS):
        missing -= reached(tmp_path_factory.mktemp("pool"), seed)
        if not missing:
            return
    pytest.fail(f"add moves to tests/simulator/moves that reach {sorted(missing)}")
