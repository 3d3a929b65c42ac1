"""The simulator can fail: each promise is broken on purpose, and must be named."""

import pytest
from msgspec.structs import replace
from simulator.kinds import BrokenPromiseError
from simulator.simulation import simulate

from kuntur.manager.server.dispatch import OPERATIONS
from kuntur.model.access_protocol import ClearSpool, Discard, LogEvent
from kuntur.model.identity import Caller
from kuntur.scheduler import agents, clock_jumps
from kuntur.scheduler.lifecycle import start
from kuntur.scheduler.state.outbox import Outbox

MAX_SEEDS = 2000  # It stops at the first that catches the fault.


def alter_errands(patch, alter):
    post = Outbox.post
    patch.setattr(Outbox, "post", lambda self, owner, task: post(self, owner, alter(task)))


def forget_answers(patch):
    patch.setitem(OPERATIONS, "act", OPERATIONS["act"]._replace(once=False))


def rerun_before_the_lease_has_ended(patch):
    patch.setattr(agents, "LEASE_MARGIN_SECONDS", -55)


def count_a_jump_of_the_clock_as_time(patch):
    patch.setattr(clock_jumps, "follow", lambda state, seconds: None)


def give_up_the_runs_of_an_agent_that_reconnects(patch):
    reconcile = agents._reconcile
    patch.setattr(agents, "_reconcile", lambda state, machine, _: reconcile(state, machine, []))


def clear_the_newest_checkpoint_too(patch):
    alter_errands(patch, lambda task: replace(task, keep="") if type(task) is ClearSpool else task)


def take_a_repeated_report_for_news(patch):
    on_report = start.on_report

    def credulous(state, job, run, report):
        on_report(state, job, run, replace(report, number=run.reports + 1))

    patch.setattr(start, "on_report", credulous)


def let_anybody_command_any_job(patch):
    patch.setattr(Caller, "commands", lambda self, owner: True)


def keep_the_outputs_of_lost_runs(patch):
    alter_errands(patch, lambda task: Discard(0) if type(task) is Discard else task)


def log_no_reasons(patch):
    def silent(task):
        is_event = type(task) is LogEvent and "Reason" in task.details
        return replace(task, details=task.details | {"Reason": ""}) if is_event else task

    alter_errands(patch, silent)


@pytest.mark.timeout(1200)
@pytest.mark.parametrize(
    ("sabotage", "number", "name"),
    [
        (forget_answers, 1, "an edit lasts and applies once"),
        (rerun_before_the_lease_has_ended, 2, "a job has one run at a time"),
        (count_a_jump_of_the_clock_as_time, 3, "a run within its lease is left alone"),
        (give_up_the_runs_of_an_agent_that_reconnects, 3, "a run within its lease is left alone"),
        (clear_the_newest_checkpoint_too, 4, "a run finds its checkpoint"),
        (take_a_repeated_report_for_news, 5, "each event is logged once and in order"),
        (let_anybody_command_any_job, 6, "no user changes anothers job"),
        (keep_the_outputs_of_lost_runs, 7, "nothing is left behind"),
        (log_no_reasons, 8, "each hold and rerun has its reason in the log"),
    ],
)
def test_a_broken_promise_is_named_and_replays(tmp_path_factory, sabotage, number, name):
    def verdict(seed):
        try:
            simulate(tmp_path_factory.mktemp("pool"), seed)
        except BrokenPromiseError as error:
            return "\n".join([str(error), *error.__notes__])
        return ""

    with pytest.MonkeyPatch.context() as patch:
        sabotage(patch)
        for seed in range(MAX_SEEDS):
            if (said := verdict(seed)).startswith(f"promise {number} is broken: {name}"):
                break
        else:
            pytest.fail(f"none of {MAX_SEEDS} seeds caught it")
        assert f"make simulate SEEDS={seed}" in said
        assert verdict(seed) == said
    assert verdict(seed) == ""
