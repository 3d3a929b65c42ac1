"""The same behaviour on SQLite and on PostgreSQL."""

import os
import sqlite3

import pytest
from simulator.simulation import simulate

from kuntur.model.records import Changes, Counters, JobRecord
from kuntur.store import store as store_module
from kuntur.store.database import LostError, StoreError
from kuntur.store.store import Store

DAY = 24 * 3600


def test_ledger_entries_are_committed_with_their_step_or_not_at_all(place):
    world = place.world()
    world.state.kv_table.put("test", "kept", {"uses": (1, 2)})
    world.state.kv_table.put("test", "dropped", 1)
    world.submit()
    world.state.kv_table.delete("test", "dropped")
    world.state.kv_table.delete("test", "never there")
    world.submit()
    world.state.kv_table.put("test", "lost", 1)
    world.manager.store.fate = (StoreError, False)
    world.wait(120)
    assert world.state.kv_table["test"] == {"kept": {"uses": [1, 2]}}
    world.restart_manager()
    assert world.state.kv_table["test"] == {"kept": {"uses": [1, 2]}}


@pytest.mark.parametrize("text", ["a\0b", "'); --?%s", "ñandú 🦅", os.urandom(9000).hex()], ids=len)
def test_users_text_stays_text(place, text):
    store = Store(place.connect())
    store.commit(Changes(answers={text: b"\0yes"}, entries={("kind", text): "1"}), 0)
    assert (store.answer(text), store.answer(text + " ")) == (b"\0yes", None)
    assert store.load().entries == [("kind", text, "1")]


def test_an_answer_is_remembered_for_a_day(place):
    store = Store(place.connect())
    for key, time in (("old", 0), ("recent", 100), ("new", DAY + 50)):
        store.commit(Changes(answers={key: b"yes"}), time)
    assert [store.answer(key) for key in ("old", "recent")] == [None, b"yes"]


def test_a_second_result_for_a_job_undoes_its_whole_transaction(place):
    store, job = Store(place.connect()), JobRecord(1, 0, 4, {})
    store.commit(Changes(finished_jobs=[job]), 0)
    with pytest.raises(StoreError) as failure:
        store.commit(Changes(Counters(cluster=9), finished_jobs=[JobRecord(1, 1, 4, {}), job]), 0)
    assert not isinstance(failure.value, LostError)
    assert store.load().counters.cluster == 0
    assert store.history(None, None, 10) == [(1, job)]


def test_a_deposed_manager_commits_nothing(place):
    old, new = Store(place.connect()), Store(place.connect())
    with pytest.raises(LostError, match="another manager has taken over"):
        old.commit(Changes(answers={"key": b"old"}), 0)
    new.commit(Changes(answers={"key": b"new"}), 0)
    assert new.answer("key") == b"new"


def test_history_comes_newest_first_in_pages(place):
    store = Store(place.connect())
    for proc in range(3):
        store.commit(Changes(finished_jobs=[JobRecord(id, proc, 4, {}) for id in (1, 2)]), 0)

    def page(*arguments):
        return [(id, job.cluster, job.proc) for id, job in store.history(*arguments)]

    assert page(None, None, 2) == [(6, 2, 2), (5, 1, 2)]
    assert page(5, [1, 2**40], 9) == [(3, 1, 1), (1, 1, 0)]
    assert page(None, [], 9) == []
    assert len(page(None, range(store_module.MAX_LISTED_CLUSTERS), 9)) == 6
    assert [id for id, _ in store.finished_jobs([(2, 1), (2, 7)])] == [4]


def test_history_of_many_clusters_needs_few_parameters(new_place):
    database = new_place("sqlite").connect()
    database._connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)  # As before 3.32.
    store = Store(database)
    store.commit(Changes(finished_jobs=[JobRecord(id, 0, 4, {}) for id in range(1, 1501)]), 0)
    assert len(store.history(None, range(1, 1201), 5000)) == 1200


def test_no_timeout_of_the_servers_applies(new_place, server):
    place = new_place("postgres")
    name = place.url.partition("?")[0].rpartition("/")[2]
    for timeout in ("lock", "statement", "idle_in_transaction_session"):
        server.run(f"ALTER DATABASE {name} SET {timeout}_timeout = '1min'")
    database = place.connect()
    for timeout in ("lock", "statement", "idle_in_transaction_session"):
        assert database.read("SELECT current_setting(?)", f"{timeout}_timeout") == [("0",)]


def test_each_job_of_a_stretch_has_its_place_in_history(place):
    store = Store(place.connect())
    many = JobRecord(1, 10, 3, {"why": "rm"}, count=4, columns={"note": list("abcd")})
    store.commit(Changes(finished_jobs=[JobRecord(1, 0, 4, {}), many]), 0)
    store = Store(place.connect())
    store.commit(Changes(finished_jobs=[JobRecord(1, 15, 4, {})]), 0)
    found = store.history(None, None, 10)
    assert [(id, job.proc) for id, job in found] == list(enumerate([0, 10, 11, 12, 13, 15], 1))[
        ::-1
    ]
    assert found[2] == (4, JobRecord(1, 12, 3, {"why": "rm", "note": "c"}))
    for start in range(6):
        assert store.history(7 - start, [1], 2) == found[start : start + 2]
    assert store.finished_jobs([(1, proc) for proc in range(20)]) == found[::-1]


def test_later_changes_overrule_a_stored_stretch(place):
    world = place.world()
    world.submit("hold = true\nqueue 9")
    world.act("edit", "1", attributes={"Note": "ProcId"}, evaluate=True)
    world.edit("1.3", Note="30")
    world.act("edit", "1.2", "1.3", "1.4", attributes={"Note": "undefined"})
    world.edit("1.4", Note="40")
    world.act("remove", "1.0", "1.6", "1.7")
    world.restart_manager()
    query = {"source": "queue", "select": {}, "columns": ["ProcId", "Note"]}
    assert dict(world.call("rows", query)["rows"]) == {1: 1, 2: None, 3: None, 4: 40, 5: 5, 8: 8}
    assert world.get("1.7", "Note", "JobStatus") == (7, 3)


def test_trimming_takes_only_clusters_that_ended_long_ago(place, monkeypatch):
    monkeypatch.setattr(store_module, "TRIM_JOBS", 2)
    world = place.world()
    for _ in range(3):
        world.submit("hold = true\nqueue 3")
    world.act("remove", "1.1")  # So each job of that cluster has a row.
    world.act("remove", "1", "2.0")
    world.wait(100)
    world.act("remove", "3")
    store = world.manager.store
    assert [store.trim(world.now - 50) for _ in range(3)] == [True, True, False]
    assert store.cluster(1) is None
    world.restart_manager()
    assert [ad["ClusterId"] for ad in world.ads("history")] == [3, 3, 3, 2]
    assert list(world.queue()) == ["2.1", "2.2"]


@pytest.mark.parametrize("seed", range(2))
def test_the_promises_hold_on_postgresql(new_place, seed):
    place = new_place("postgres")
    place.simulate()
    assert simulate(place.folder, seed).started
