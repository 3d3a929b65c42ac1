"""The accounting report: core-hours, GPU-hours and wasted time."""

import csv
import json
import random
import time
from datetime import date, datetime, timedelta
from types import SimpleNamespace

import pytest
from msgspec import structs
from simulator.world import World

from kuntur.cli.commands import accounting
from kuntur.cli.render.spreadsheet import as_text
from kuntur.errors import KunturError
from kuntur.model.runs import Exit
from kuntur.scheduler.fairshare.charges import Charges

HOUR = 3600
FIGURES = accounting.FIGURES


@pytest.fixture
def pool(tmp_path):
    world = World(tmp_path, "GROUP_NAMES = physics, physics.hep\nGROUP_ACCEPT_SURPLUS = true")
    world.add_machine(cpus=8, gpus={"GPU-0": {}, "GPU-1": {}})
    world.add_machine("other", cpus=8)
    yield world
    world.kill_manager()


@pytest.fixture
def report(pool, monkeypatch, capsys):
    monkeypatch.setattr(accounting, "connect", lambda *_: SimpleNamespace(call=pool.call))

    def report(*options):
        assert accounting.main([*options]) == 0
        return capsys.readouterr()

    return report


def totals(report, *options):
    rows = json.loads(report("-json", "-period", "all", *options).out)
    return {
        tuple(row[name] for name in ("user", "group") if name in row): [
            round(row[figure], 2) for figure in FIGURES
        ]
        for row in rows
    }


def test_hours_are_counted_by_user_and_group_while_jobs_run_and_after(pool, report):
    pool.submit("request_cpus = 2\nrequest_gpus = 1\naccounting_group = physics.hep\nqueue")
    pool.submit("accounting_group = physics\nqueue 3", user="ben")
    pool.submit("accounting_group = own-project\nqueue\nuniverse = local\nqueue 0", user="ben")
    pool.submit("universe = local\nqueue", user="cat")
    pool.wait(HOUR / 2)
    assert totals(report, "-by", "user") == {("ana",): [0, 1, 0.5, 0, 0], ("ben",): [0, 2, 0, 0, 0]}
    for job in pool.running():
        pool.finish(job, 1)
    pool.restart_manager()
    pool.wait(60)
    assert totals(report) == {
        ("ana", "physics.hep"): [1, 1, 0.5, 0, 0],
        ("ben", "physics"): [3, 1.5, 0, 0, 0],
        ("ben", "own-project"): [1, 0.5, 0, 0, 0],
    }
    assert list(totals(report, "-by", "group", "-group", "Physics", "-user", "ana")) == [
        ("physics.hep",)
    ]


def test_only_the_time_since_the_last_checkpoint_is_wasted(pool, report):
    pool.submit("request_cpus = 4\nrequest_gpus = 2\nqueue")
    pool.wait(HOUR / 2)
    worker, run = pool.run_of("1.0")
    worker.checkpoint(run)
    pool.wait(HOUR / 4)
    pool.act("vacate", "1.0")
    pool.wait(HOUR / 4)
    pool.act("remove", "1.0")
    assert totals(report) == {("ana", ""): [2, 4, 2, 2, 1]}


def test_every_node_of_a_parallel_job_counts(pool, report):
    pool.submit("universe = parallel\nmachine_count = 3\nrequest_cpus = 4\nqueue")
    pool.wait(HOUR / 4)
    assert totals(report) == {("ana", ""): [0, 3, 0, 0, 0]}
    pool.act("hold", "1.0")
    assert totals(report) == {("ana", ""): [1, 3, 0, 3, 0]}


def account(pool, user="ana"):
    found = pool.state.matchmaker.accounts.named[f"{user}@pool"]
    found.catch_up(pool.now)
    return found.record


def test_a_run_that_is_lost_with_the_manager_is_not_charged_for_the_outage(pool, report):
    pool.submit("request_cpus = 8\nqueue")
    pool.wait(2.5 * HOUR)
    worker, _ = pool.run_of("1.0")
    pool.kill_manager()
    worker.lose_power()
    pool.tick(7 * 24 * HOUR)
    pool.start_manager()
    pool.wait(1)
    pool.act("hold", "1.0")
    pool.wait(HOUR)
    [(runs, hours, _, wasted, _)] = totals(report).values()
    assert runs >= 1 and 2.5 * 8 <= hours == wasted <= 4 * 8
    pool.restart_manager()
    seconds = pool.state.find(1, 0).lookup("remotewallclocktime")
    assert seconds * 8 / HOUR == pytest.approx(hours, abs=0.02)
    assert account(pool).weighted_seconds / HOUR == pytest.approx(hours, abs=0.02)
    assert account(pool).priority == pytest.approx(0.5)


def test_a_run_that_ends_while_the_manager_is_away_is_charged_until_its_end(pool, report):
    pool.submit()
    pool.wait(HOUR)
    worker, run = pool.run_of("1.0")
    pool.kill_manager()
    worker.end(run, exit=Exit(0))
    pool.tick(600)
    pool.start_manager()
    pool.wait(1)
    assert totals(report) == {("ana", ""): [1, 1, 0, 0, 0]}
    assert account(pool).weighted_seconds == pytest.approx(HOUR, abs=2)


@pytest.fixture
def prefetching(pool):
    """1.1 has the only slot that fits, and 1.2 and 1.3 were sent to it in advance."""
    pool.submit("request_gpus = 2\nqueue 4")
    pool.finish("1.0", prefetch_limit=3)
    assert [repr(job) for job in pool.state.runs.values() if job.run.is_prefetched] == [
        "1.2",
        "1.3",
    ]
    return pool


def test_a_prefetched_run_is_charged_only_from_its_turn(prefetching, report):
    for n in (1, 2, 3):
        prefetching.wait(HOUR / 4)
        assert totals(report) == {("ana", ""): [n, n / 4, n / 2, 0, 0]}
        prefetching.finish(f"1.{n}")
    assert totals(report) == {("ana", ""): [4, 0.75, 1.5, 0, 0]}
    assert account(prefetching).weighted_seconds == pytest.approx(0.75 * HOUR, abs=2)


def test_prefetched_runs_that_are_lost_are_not_charged_for_their_wait(prefetching, report):
    prefetching.run_of("1.1")[0].lose_power()
    prefetching.wait(2 * HOUR)
    [(_, hours, _, wasted, _)] = totals(report).values()
    seconds = [prefetching.state.find(1, n).lookup("remotewallclocktime") for n in (1, 2, 3)]
    assert seconds[1:] == [0, 0] and 0 < hours == wasted == round(seconds[0] / HOUR, 2)


def test_a_preempted_run_is_wasted_and_the_next_is_charged_from_its_start(pool, report):
    pool.configure("PREEMPTION_REQUIREMENTS = true")
    pool.call("edit_account", {"action": "setfactor", "name": "ben", "value": 1})
    pool.submit("request_gpus = 2\nqueue")
    pool.wait(HOUR / 2)
    pool.submit("request_gpus = 2\nqueue", user="ben")
    pool.wait(HOUR / 4)
    assert totals(report, "-by", "user") == {
        ("ana",): [1, 0.5, 1, 0.5, 1],
        ("ben",): [0, 0.25, 0.5, 0, 0],
    }
    assert account(pool).weighted_seconds == pytest.approx(HOUR / 2, abs=2)


def test_days_have_23_and_25_hours_when_the_clocks_change(pool, monkeypatch):
    pool.submit()
    [job] = pool.state.runs.values()
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        run = structs.replace(job.run, since=datetime(2027, 3, 1).timestamp())
        charges, end = Charges(), datetime(2027, 11, 2).timestamp()
        charges.add(pool.state.matchmaker.accounts.groups, job, run, end, end)
    time.tzset()
    hours = {key[0]: charge.cores / 1000 / HOUR for key, charge in charges.items()}
    assert {day: n for day, n in hours.items() if n != 24} == {2027_03_28: 23, 2027_10_31: 25}


def test_a_run_is_divided_at_midnight(pool, report):
    today = date.fromtimestamp(pool.now)
    tomorrow = today + timedelta(1)
    pool.kill_manager()
    pool.tick(datetime.combine(tomorrow, datetime.min.time()).timestamp() - pool.now - HOUR)
    pool.start_manager()
    pool.wait(HOUR / 2)
    pool.submit()
    pool.wait(HOUR * 3 / 4)
    pool.finish("1.0")
    rows = json.loads(report("-json", "-period", "day").out)
    assert [(row["period"], row["runs"], round(row["core_hours"], 2)) for row in rows] == [
        (str(today), 0, 0.5),
        (str(tomorrow), 1, 0.25),
    ]
    assert totals(report, "-until", str(today)) == {("ana", ""): [0, 0.5, 0, 0, 0]}
    assert totals(report, "-since", str(tomorrow)) == {("ana", ""): [1, 0.25, 0, 0, 0]}
    assert f"begin on {today}" in report("-since", "2020-01-01").err
    assert report().out.splitlines()[-1].split() == ["Total", "1", "0.75", *["0.00"] * 3]


@pytest.mark.parametrize("seed", range(3))
def test_the_report_agrees_with_the_jobs_own_times(pool, report, seed):
    rng = random.Random(seed)
    for _ in range(6):
        pool.submit(f"request_cpus = {rng.randint(1, 4)}\nqueue 3")
    while running := sorted(pool.running()):
        pool.wait(rng.uniform(1, 90))
        job = rng.choice(running)
        pool.act("vacate", job) if rng.random() < 0.3 else pool.finish(job)
        if rng.random() < 0.2:
            pool.restart_manager()
            pool.wait(10)
    ads = pool.ads("history")
    [row] = json.loads(report("-json", "-period", "all").out)
    seconds = sum(ad["RemoteWallClockTime"] * ad["CpusProvisioned"] for ad in ads)
    assert len(ads) == 18 and row["runs"] == sum(ad["JobRunCount"] for ad in ads)
    assert row["core_hours"] * HOUR == pytest.approx(seconds, abs=1)


def test_names_stay_text_in_a_spreadsheet(pool, report):
    pool.submit('+AcctGroup = "=cmd|\\"x\\",1"\nqueue')
    pool.wait(60)
    month = time.strftime("%Y-%m", time.localtime(pool.now))
    heading, row = csv.reader(report("-csv").out.splitlines(keepends=True))
    assert heading == ["period", "user", "group", *FIGURES]
    assert row[:3] == [month, "ana", '\'=cmd|"x",1']


def test_only_what_a_spreadsheet_would_change_is_marked():
    changed = ["=1", "+a", "-a", "@a", "\t=1", "1e5", "1.10", "3/4", "MARCH1", "sept2", "True"]
    assert all(as_text(text) == f"'{text}" for text in changed)
    assert all(as_text(text) == text for text in ["", "ana", "e5", "3dlab", "marc.o", "a=b"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-period fortnight", "name one of day"),
        ("-by machine", "name user"),
        ("-since someday", "takes a date"),
        ("-since 99999999999999", "too far"),
        ("-since 2027-02-01 -until 2027-01-01", "swap"),
        ("-csv -json", "not expected"),
    ],
)
def test_bad_options_are_explained(options, cause):
    with pytest.raises(KunturError, match=cause):
        accounting.main(options.split())
