"""History keeps no secret of a job's environment, and a rerun gets it from the shell."""

import contextlib
import random
import re
import sqlite3

import pytest
from pools import until
from simulator.world import World

from kuntur.classad import load, quote
from kuntur.macros.words import environment_text, split_words, variables_of
from kuntur.model import secrets
from kuntur.store import secrets as stored

SECRETS = {
    "AWS_SECRET_ACCESS_KEY": "a b",
    "HF_TOKEN": "it's",
    "PGPASSWORD": "x",
    "MYSQL_PWD": "x",
    "openai_api_key": "x",
    "DATABASE_URL": "postgres://ana:pw@db/x",
    "A": "ghp_0123456789abcdef",
    "B": "q8Zr1LmN4vXc7Tb2Ks9Wd3Hf",
}
PLAIN = {
    "PWD": "/home/ana",
    "PATH": "/bin",
    "SEED": "1 2",
    "SSH_AUTH_SOCK": "/run/ssh",
    "BEARER_TOKEN_FILE": "/run/t",
    "USE_AUTH": "true",
    "PASS": "2",
    "MAX_TOKENS": "5",
    "TOKENIZERS_PARALLELISM": "false",
    "COMMIT": "696319a696319a696319a696319a696319a69631",
    "URL": "https://example.org:80/a@b",
}


@pytest.mark.parametrize("seed", range(30))
def test_only_secrets_lose_their_values(seed):
    variables = dict(random.Random(seed).sample([*SECRETS.items(), *PLAIN.items()], 3))
    text = quote(environment_text(variables))
    found = variables_of(split_words(load(secrets.without_secrets("environment", text))))
    assert found == {n: secrets.marker(n, v) if n in SECRETS else v for n, v in variables.items()}


@pytest.mark.parametrize(
    ("key", "text"), [("env", '"A=1;TOKEN=hunter2"'), ("environment", 'strcat("TOKEN=hunter2", X)')]
)
def test_the_old_syntax_and_expressions_lose_theirs(key, text):
    assert "hunter2" not in secrets.without_secrets(key, text)


@pytest.fixture
def world(place):
    place.simulate()
    world = World(place.folder)
    yield world
    world.kill_manager()


def is_stored(world):
    tables = ("descriptions", "clusters", "history", "jobs", "stretches")
    rows = (row for name in tables for row in world.manager.store._read(f"SELECT data FROM {name}"))
    return any(b"hunter2" in data for (data,) in rows)


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize(
    "description",
    [
        'environment = "N=$(Process) TOKEN=hunter2"\nqueue 100',
        'environment = "N=$INT(Process) TOKEN=hunter2.$INT(Process)"\nqueue 100',
    ],
)
def test_the_store_drops_secrets_when_their_cluster_ends(world, monkeypatch, description, is_old):
    if is_old:
        monkeypatch.setattr(stored, "clear_description", lambda _: iter(()))
        monkeypatch.setattr(stored, "cleared_job", lambda job: job)
    world.submit(description)
    world.edit("1.5", Environment='"PASSWORD=hunter2"')
    world.act("remove", "1.7")
    assert re.fullmatch("N=7 TOKEN=<secret-not-kept:....>", world.get("1.7", "Environment"))
    assert "hunter2" in world.get("1.8", "Environment")
    world.act("remove", "1")
    assert is_stored(world) == is_old
    monkeypatch.undo()
    assert world.manager.store.clear_old_secrets(0) == 1
    assert not is_stored(world)
    assert world.get("1.8", "Environment").startswith("N=8 TOKEN=<secret")
    assert re.fullmatch("PASSWORD=<secret-not-kept:....>", world.get("1.5", "Environment"))


def test_a_large_cluster_loses_its_secrets_in_slices_even_after_a_restart(world):
    world.submit(f'environment = "N=$INT(Process) TOKEN=hunter2 PAD={"x" * 3000}"\nqueue 100')
    world.act("remove", "1")
    assert is_stored(world) and "hunter2" not in world.get("1.8", "Environment")
    world.restart_manager()
    assert len(list(world.manager.store.clear_large_descriptions())) >= 100
    assert not is_stored(world)
    assert list(world.manager.store.clear_large_descriptions()) == []


def test_a_manager_removes_the_secrets_of_a_large_cluster(pool):
    variables = f"N=$INT(Process) TOKEN=hunter2 PAD={'x' * 3000}"
    job = pool.submit(
        f'executable = /bin/true\nenvironment = "{variables}"\nhold = true\nqueue 100'
    )
    pool.run("condor_rm", job)
    pool.wait_gone(job)
    pool.run("kuntur", "up", "-restart")
    [path] = pool.home.rglob("queue.sqlite")
    with contextlib.closing(sqlite3.connect(path)) as database:
        until(lambda: b"hunter2" not in next(database.execute("SELECT data FROM descriptions"))[0])


def test_a_rerun_never_changes_a_variable_in_silence(pool):
    pool.script("job.sh", 'echo "$PASS ${SORT_KEY-unset}" >> "$WORK/seen"; exit 1')
    job = pool.submit('executable = job.sh\nenvironment = "PASS=$(Process) SORT_KEY=age"\nqueue')
    pool.wait_gone(job)
    refused = pool.attempt("kuntur", "rerun", job, env={"SORT_KEY": "name"})
    assert refused.returncode and "value of SORT_KEY" in refused.stderr
    job = pool.run("kuntur", "rerun", job, "--terse", env={"SORT_KEY": "age"}).strip()
    pool.wait_gone(job)
    pool.wait_gone(pool.run("kuntur", "rerun", job, "--terse", "--new-secrets").strip())
    assert pool.read("seen") == "0 age\n0 age\n0 unset\n"

    job = pool.submit('executable = job.sh\nenvironment = "SORT_KEY=$(Item)"\nqueue in (a, b)')
    pool.wait_gone(job)
    refused = pool.attempt("kuntur", "rerun", job, "--new-secrets", env={"SORT_KEY": "a"})
    assert "differed" in refused.stderr


def test_a_rerun_takes_secrets_from_the_shell(pool):
    pool.script("job.sh", 'echo "$N $MY_TOKEN" >> "$WORK/seen"; exit 1')
    job = pool.submit('executable = job.sh\nenvironment = "N=$(Process) MY_TOKEN=hunter2"\nqueue')
    pool.wait_gone(job)
    refused = pool.attempt("kuntur", "rerun", job)
    assert refused.returncode and "set MY_TOKEN in this shell" in refused.stderr
    pool.run("kuntur", "rerun", job, "--new-secrets", env={"MY_TOKEN": "it's new"})
    pool.wait_gone(pool.run("condor_history", "-limit", "1", "-af", "Owner").strip())
    assert pool.read("seen") == "0 hunter2\n0 it's new\n"
    pool.run("kuntur", "down")
    files = [path for path in pool.home.rglob("*") if path.is_file()]
    assert [path for path in files if b"hunter2" in path.read_bytes()] == []

    job = pool.submit('executable = job.sh\nenvironment = "MY_TOKEN=t$(Process)"\nqueue 2')
    pool.wait_gone(job)
    assert "differed" in pool.attempt("kuntur", "rerun", job, env={"MY_TOKEN": "t"}).stderr
