"""Real daemons on PostgreSQL."""

import asyncio
import contextlib
import os
import signal
import socket
import subprocess
import sys
import time

import psycopg
import pytest
from pools import until

from kuntur import config
from kuntur.config import validation
from kuntur.errors import KunturError
from kuntur.host.home import Home
from kuntur.host.membership import Membership
from kuntur.manager.leadership import run_as_leader
from kuntur.model.records import Changes
from kuntur.store import places
from kuntur.store.database import LostError
from kuntur.store.store import Store

JOB = "executable = job.sh\nlog = log\noutput = out\nqueue"


def start_job(pool):
    pool.script("job.sh", 'echo start >>"$WORK/starts"; await go; echo done')
    job = pool.submit(JOB)
    until(lambda: pool.read("starts"))
    return job


def finish_undisturbed(pool, job):
    pool.write("go")
    pool.run("condor_wait", "log")
    assert (pool.read("starts"), pool.read("out")) == ("start\n", "done\n")
    assert [code for code, id, _ in pool.events("log") if code in (0, 1, 4, 5)] == [0, 1, 5]
    assert pool.run("condor_history", job, "-af", "ExitCode") == "0\n"


def test_a_running_pool_moves_to_postgresql_and_waits_out_its_crash(pool, server):
    pool.submit("executable = /bin/true\nnoop_job = true\nqueue 2")
    job = start_job(pool)
    assert "DATABASE_URL is not set" in pool.attempt("kuntur", "move_database").stderr
    pool.configure(f"DATABASE_URL = {server.new_database()}")
    assert "1 queued cluster(s) and 2 job(s)" in pool.run("kuntur", "move_database")
    daemons = pool.daemons()
    server.crash()
    try:
        edit = subprocess.Popen(["condor_prio", "+1", str(job)], env=pool.env)
        until(lambda: "trying again" in (pool.home / "log/manager.log").read_text())
    finally:
        server.start()
    assert edit.wait() == 0
    assert pool.run("condor_q", job, "-af", "JobPrio") == "1\n"
    finish_undisturbed(pool, job)
    assert pool.daemons() == daemons
    assert pool.run("condor_history", "1", "-af", "ProcId").split() == ["1", "0"]


def test_backup_restore_and_retention_by_the_commands(pool):
    pool.submit("executable = /bin/true\nnoop_job = true\nqueue")
    job = start_job(pool)
    pool.run("kuntur", "backup", "saved")
    assert "-force" in pool.attempt("kuntur", "backup", "saved").stderr
    assert "kuntur down" in pool.attempt("kuntur", "restore", "saved").stderr
    pool.write("go")
    pool.run("condor_wait", "log")
    pool.run("kuntur", "down")
    pool.run("kuntur", "restore", "-force", "saved")
    assert pool.wait_gone(job)[0]["ExitCode"] == 0
    assert pool.run("condor_history", "-af", "ClusterId").split() == ["2", "1"]
    time.sleep(1)  # The store's times are whole seconds.
    pool.configure("HISTORY_RETENTION_DAYS = 1e-9")
    pool.kill("manager")
    until(lambda: not pool.run("condor_history", "-af", "ClusterId"))


class Manager:
    def __init__(self, folder, url):
        self.home = Home(str(folder))
        self.home.create()
        self.log = folder / "manager.log"
        env = {**os.environ, "KUNTUR_HOME": str(folder), "_CONDOR_DATABASE_URL": url}
        with self.log.open("w") as log:
            command = [sys.executable, "-m", "kuntur.manager"]
            self.process = subprocess.Popen(command, env=env, stderr=log)

    def listens(self):
        with (
            contextlib.chdir(self.home.root),
            socket.socket(socket.AF_UNIX) as probe,
        ):
            return probe.connect_ex(Home.AGENTS_SOCKET) == 0

    def stands_by(self):
        return "standing by" in self.log.read_text().rstrip().rpartition("\n")[2]

    def close(self):
        self.process.kill()
        self.process.wait()
        assert "Traceback" not in self.log.read_text()


def test_a_standby_takes_over_from_a_manager_that_froze_or_died(tmp_path, server):
    url = server.new_database()
    with contextlib.ExitStack() as stack:
        first = stack.enter_context(contextlib.closing(Manager(tmp_path / "first", url)))
        until(first.listens)
        second = stack.enter_context(contextlib.closing(Manager(tmp_path / "second", url)))
        until(second.stands_by)
        assert not second.listens()
        first.process.send_signal(signal.SIGSTOP)
        until(second.listens)
        first.process.send_signal(signal.SIGCONT)
        until(first.stands_by)
        assert not first.listens()
        second.process.kill()
        until(first.listens)


def test_a_standby_never_starts_a_queue_of_its_own(place, monkeypatch):
    Membership("second", "manager", "", [], "", "second:9618").save(place.home)
    monkeypatch.setenv("_CONDOR_DATABASE_URL", place.url)
    with pytest.raises(KunturError, match="is a standby manager, but"):
        asyncio.run(run_as_leader(place.home, None))
    assert os.listdir(place.folder) == ["pool.json"]


def test_a_takeover_does_not_wait_for_the_last_managers_open_transaction(new_place):
    place = new_place("postgres")
    old, new = place.connect(), place.connect()
    assert old.take_charge()
    assert not new.take_charge()
    stale = Store(old)
    old.write("BEGIN")
    old.write("UPDATE pool SET last_cluster = 9")
    new.read("SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory'")
    until(new.take_charge)
    assert Store(new).load().counters.cluster == 0
    with pytest.raises(LostError):
        stale.commit(Changes(answers={"key": b""}), 0)
    with pytest.raises(LostError):
        stale.commit(Changes(), 0)  # Nor may it renew a lease, which writes nothing.


def test_a_database_that_cannot_serve_is_explained(server):
    latin = server.new_database("ENCODING LATIN1 TEMPLATE template0")
    for url, message in (
        (server.url("missing"), 'database "missing" does not exist'),
        (latin, "encoding LATIN1"),
        (server.url("postgres") + "&colour=red", "DATABASE_URL: invalid URI query parameter"),
    ):
        with pytest.raises(KunturError, match=message):
            places.postgres(url)


def test_commits_are_durable_whatever_the_servers_default(server):
    url = server.new_database()
    with psycopg.connect(url, autocommit=True) as owner:
        owner.execute(f"ALTER DATABASE {owner.info.dbname} SET synchronous_commit = off")
    with contextlib.closing(places.postgres(url)) as database:
        assert database.read("SHOW synchronous_commit") == [("on",)]


@pytest.mark.parametrize(
    "url",
    ["postgresql://me:s3cret@db/pool", "postgres://db/pool?password=s3cret", "password=s3cret"],
)
def test_a_password_in_the_setting_is_refused_and_not_repeated(url):
    with pytest.raises(KunturError, match="DATABASE_URL") as refusal:
        validation.check(config.load({"_CONDOR_DATABASE_URL": url}))
    assert "s3cret" not in str(refusal.value)


def test_an_sqlite_start_loads_no_other_database_library(tmp_path):
    code = (
        "import sys, kuntur.manager.__main__; from kuntur.store import sqlite, store;"
        "[store.Store(sqlite.SQLite('queue')) for _ in 'ab'];"
        "print({'sqlalchemy', 'alembic', 'psycopg'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path) == b"set()\n"
