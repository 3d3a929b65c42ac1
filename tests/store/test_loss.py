"""A store that was emptied or deleted is not taken for a new pool."""

import psycopg
import pytest

HELD = "executable = /bin/true\nhold = true\nqueue"


def refusal(pool):
    said = pool.attempt("condor_q")
    assert said.returncode and "kuntur restore -empty" in said.stderr, said
    return said.stderr


@pytest.mark.parametrize("how", ["emptied", "missing"])
def test_a_lost_file_is_reported_until_the_user_goes_on(pool, how):
    pool.submit(HELD)
    pool.run("kuntur", "backup", "saved")
    pool.run("kuntur", "down")
    ids = []
    for source in ("saved", "-empty"):
        for path in pool.home.glob("queue.sqlite*"):
            path.unlink()
        if how == "emptied":
            (pool.home / "queue.sqlite").touch()
        assert how in refusal(pool)
        assert how in refusal(pool)
        pool.run("kuntur", "restore", source)
        assert pool.run("condor_q", "-af", "ClusterId") == ("1\n" if source == "saved" else "")
        ids.append(pool.submit(HELD))
        pool.run("kuntur", "down")
    assert ids == [100_002, 200_002]


@pytest.mark.parametrize(
    "statement",
    ["DROP SCHEMA public CASCADE; CREATE SCHEMA public", "TRUNCATE pool, clusters CASCADE"],
)
def test_an_emptied_database_is_reported(pool, server, statement):
    pool.configure(f"DATABASE_URL = {(url := server.new_database())}")
    pool.submit(HELD)
    pool.run("kuntur", "down")
    with psycopg.connect(url) as connection:
        connection.execute(statement)
    assert "is empty" in refusal(pool)
    pool.run("kuntur", "restore", "-empty", "-force")
    assert pool.submit(HELD) == 100_001


def test_a_working_store_is_not_emptied_by_mistake(pool):
    pool.submit(HELD)
    pool.run("kuntur", "down")
    assert "already holds a pool" in pool.attempt("kuntur", "restore", "-empty").stderr
