"""kuntur backup, restore and move_database."""

import os

from kuntur import config
from kuntur.backup import restoring, saving
from kuntur.cli.arguments.options import Arguments, Command, Option, warn
from kuntur.config.settings.store import DATABASE_URL
from kuntur.errors import KunturError
from kuntur.host import services
from kuntur.host.home import Home
from kuntur.launch import lifecycle
from kuntur.store import copies, places

REPLACE = Option("force", "", "Replace the pool that the database already holds.")
BACKUP = Command(
    "kuntur backup [-force] FILE",
    "Write the queue, the history, and this host's keys, settings, spool and credentials to FILE.\n"
    "The pool may be running.",
    [Option("force", "", "Replace FILE if it exists.")],
)
RESTORE = Command(
    "kuntur restore [-force] (FILE | -empty)",
    "Restore a backup. A new host takes the place of the host that made it.\n"
    "The daemons must be stopped.",
    [
        REPLACE,
        Option("empty", "", "Use no backup: start an empty queue, with unused job ids."),
        Option("keep-database", "", "Restore only the files, for a database that has survived."),
        Option("without", "USER", "Leave out this user's spool and credentials. May be repeated."),
    ],
)
MOVE = Command(
    "kuntur move_database [-force]",
    "Move the queue and history from this host's SQLite file to DATABASE_URL.\n"
    "The manager is stopped meanwhile, and running jobs continue.",
    [REPLACE],
)


def backup(argv: list[str]) -> int:
    arguments, home = _parse(BACKUP, argv, 1), Home.locate()
    [path] = arguments.words
    if os.path.lexists(path):
        own = home.path(places.FILE)
        if not os.path.isfile(path) or os.path.realpath(path) == os.path.realpath(own):
            raise KunturError(f"a backup cannot take the place of {path}", "name a new file")
        if not arguments.has("force"):
            raise KunturError(f"{path} exists", "name a new file, or add -force to replace it")
    tally, warnings = saving.back_up(home, os.path.realpath(path))
    for warning in warnings:
        warn(warning)
    store = f"{_describe(tally)}, with " if tally else ""
    print(f"Backed up {store}this host's keys, settings, spool and credentials, to {path}.")
    return 0


def restore(argv: list[str]) -> int:
    arguments = _parse(RESTORE, argv, 0 if RESTORE.parse(argv).has("empty") else 1)
    force, keeps_store = arguments.has("force"), arguments.has("keep-database")
    if arguments.words:
        path, without = arguments.words[0], arguments.all("without")
        done = restoring.restore(path, force=force, keeps_store=keeps_store, without=without)
    elif keeps_store:
        raise KunturError("-empty replaces the database", "give only one of -empty, -keep-database")
    else:
        done = restoring.restore_empty(Home.locate(), force=force)
    for warning in done.warnings:
        warn(warning)
    if done.tally:
        print(f"Restored {_describe(done.tally)}.")
    if done.items:
        print(f"Restored {done.items} item(s) of the spool and of users' credentials.")
    if own := done.adopted:
        print(f"This host is now the {own.role} {own.name}. Others reach it at {own.address}.")
    print("Start the pool with `kuntur up`.")
    if own and done.home.is_shared:
        print(services.advice(done.home))
    return 0


def move(argv: list[str]) -> int:
    force, home = _parse(MOVE, argv, 0).has("force"), Home.locate()
    url = _url(home)
    copies.check_move(home, url, force=force)
    with lifecycle.without_manager(home):
        tally = copies.move(home, url, force=force)
        print(f"Moved {_describe(tally)} to {url}. The old store is {home.path(places.MOVED)}.")
    return 0


def _url(home: Home) -> str:
    return config.load(lifecycle.environment(home))[DATABASE_URL]


def _describe(tally: copies.Tally) -> str:
    return f"{tally.clusters} queued cluster(s) and {tally.history} job(s) of history"


def _parse(command: Command, argv: list[str], words: int) -> Arguments:
    arguments = command.parse(argv)
    if len(arguments.words) != words:
        extra = arguments.words[words:]
        cause = f"{extra[0]!r} was not expected" if extra else "no file is named"
        raise KunturError(cause, f"usage: {command.usage}")
    return arguments
