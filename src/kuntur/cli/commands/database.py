"""kuntur backup, restore and move_database."""

import os

from kuntur import config
from kuntur.cli.arguments.options import Arguments, Command, Option
from kuntur.config.settings.store import DATABASE_URL
from kuntur.errors import KunturError
from kuntur.host import daemons
from kuntur.host.home import Home
from kuntur.launch import lifecycle
from kuntur.store import copies, places

REPLACE = Option("force", "", "Replace the pool that the database already holds.")
BACKUP = Command(
    "kuntur backup [-force] FILE",
    "Write the queue, history and the pool's records to FILE, as they are at one moment.\n"
    "The pool may be running.",
    [Option("force", "", "Replace FILE if it exists.")],
)
RESTORE = Command(
    "kuntur restore [-force] (FILE | -empty)",
    "Restore a backup into the configured database. The manager must be stopped.",
    [REPLACE, Option("empty", "", "Use no backup: start an empty queue, with unused job ids.")],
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
    tally = copies.back_up(home, _url(home), os.path.realpath(path))
    print(f"Backed up {_describe(tally)} to {path}.")
    return 0


def restore(argv: list[str]) -> int:
    words = 0 if RESTORE.parse(argv).has("empty") else 1
    arguments, home = _parse(RESTORE, argv, words), Home.locate()
    url = _url(home)
    home.create()
    with places.as_manager(home):
        if not daemons.claim(home, "manager"):
            raise KunturError("the pool's manager is running", "run `kuntur down` first")
    tally = copies.restore(
        home, url, arguments.words[0] if words else None, force=arguments.has("force")
    )
    print(f"Restored {_describe(tally)}. Start the pool with `kuntur up`.")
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
