"""A throw-away PostgreSQL server, with a Unix socket and no port."""

import glob
import itertools
import os
import shutil
import signal
import subprocess
import tempfile

import psycopg
from pools import need, until


class Server:
    def __init__(self):
        found = glob.glob("/usr/lib/postgresql/*/bin/initdb") or [shutil.which("initdb")]
        need(found[0], "PostgreSQL is not installed")
        self._programs = os.path.dirname(os.path.realpath(max(found)))
        self._user = "nobody" if os.getuid() == 0 else None  # It refuses to run as root.
        self._numbers = itertools.count()
        self._folder = tempfile.mkdtemp(prefix="kuntur-pg-")  # Short, for the socket's sake.
        if self._user:
            shutil.chown(self._folder, self._user)
        assert self._spawn("initdb", "-U", "admin", "-E", "UTF8", "--no-locale", "-N").wait() == 0
        self.start()
        self.run("CREATE ROLE kuntur LOGIN")  # No superuser: the pool must not need one.

    def _spawn(self, program, *arguments):
        with open(f"{self._folder}/log", "a") as log:
            command = [f"{self._programs}/{program}", "-D", "data", *arguments]
            return subprocess.Popen(
                ["setpriv", "--pdeathsig", "QUIT", *command],
                cwd=self._folder,
                user=self._user,
                stdout=log,
                stderr=log,
            )

    def start(self):
        self._process = self._spawn("postgres", "-F", "-h", "", "-k", self._folder, "-B", "16MB")
        until(lambda: psycopg.pq.PGconn.ping(self.url("postgres").encode()) == 0, "PostgreSQL")

    def open_to_all(self):
        os.chmod(self._folder, 0o711)

    def crash(self):
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    def url(self, database, user="kuntur"):
        return f"postgresql://{user}@/{database}?host={self._folder}"

    def run(self, statement):
        with psycopg.connect(self.url("postgres", "admin"), autocommit=True) as connection:
            connection.execute(statement)

    def new_database(self, options=""):
        name = f"pool{next(self._numbers)}"
        self.run(f"CREATE DATABASE {name} OWNER kuntur {options}")
        return self.url(name)

    def close(self):
        self.crash()
        shutil.rmtree(self._folder)
