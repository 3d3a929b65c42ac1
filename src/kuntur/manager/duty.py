"""A manager serves for as long as it is in charge of the store, and otherwise waits its turn."""

import asyncio
import contextlib
import logging
import os
import time
from collections.abc import Awaitable, Callable

from kuntur import config
from kuntur.classad import forget_parsed
from kuntur.config import Config
from kuntur.config.settings.store import DATABASE_URL, HISTORY_RETENTION_DAYS
from kuntur.errors import KunturError
from kuntur.host import daemons, membership
from kuntur.host.clock import uptime
from kuntur.host.home import Home
from kuntur.manager.engine import Engine
from kuntur.manager.gauges import SAMPLE_SECONDS
from kuntur.store import loss, places
from kuntur.store.database import Database, LostError, StoreError
from kuntur.store.migrate import format_of
from kuntur.store.store import Store

LOOK_SECONDS = 0.5
TRIM_SECONDS = 60
TRIM_PAUSE_SECONDS = 0.05
DAY_SECONDS = 24 * 3600

log = logging.getLogger(__name__)


async def on_duty(home: Home, serve: Callable[[Engine], Awaitable[None]]) -> None:
    """Call `serve`, which must end when `engine.crashed` does, for each turn in charge."""
    settings = config.load()
    url = settings[DATABASE_URL]
    if not url:
        loss.check_file(home)
    database = _first_connection(home, url)
    while True:
        try:
            with contextlib.closing(database):
                await _await_turn(database)
                daemons.expect_silence()
                settings = _fresh(settings)
                loss.check(home, database)
                engine = Engine(Store(database), settings, home=home, uptime=uptime)
                loss.mark(home, engine.state.counters.cluster)
                await _take_turn(engine, serve, url)
        except LostError as error:
            if not url:
                raise
            log.warning("%s", error.cause)
        database = await _await_database(url)


def _first_connection(home: Home, url: str) -> Database:
    """A failure now is most likely a wrong setting, so it is not waited out."""
    own = membership.load(home)
    if not own or own.first or os.path.exists(home.path(places.FILE)):
        return places.connect(home, url)
    # A standby with a store of its own would be a second manager in charge.
    if url and format_of(database := places.connect(home, url)):
        return database
    cause = f"{url} holds no pool" if url else "DATABASE_URL is not set"
    fix = "set DATABASE_URL as on the first manager, which must use PostgreSQL too"
    raise KunturError(f"this host is a standby manager, but {cause}", fix)


async def _await_turn(database: Database) -> None:
    if not database.take_charge():
        log.info("standing by: another manager is in charge of %s", database.name)
        while not database.take_charge():  # noqa: ASYNC110
            await asyncio.sleep(LOOK_SECONDS)
    log.info("in charge of %s", database.name)


async def _await_database(url: str) -> Database:
    said = ""
    while True:
        await asyncio.sleep(LOOK_SECONDS)
        try:
            return places.postgres(url)
        except LostError as error:
            if error.cause != said:
                log.warning("%s; trying again", said := error.cause)


def _fresh(last: Config) -> Config:
    """A standby may have waited for months. A fault in the files must not stop its takeover."""
    try:
        settings = config.load()
        settings.check()
    except KunturError as error:
        log.warning("keeping the settings that were read before: %s", error)
        return last
    return settings


async def _take_turn(engine: Engine, serve: Callable[[Engine], Awaitable[None]], url: str) -> None:
    watch = [_watch] if url else []  # SQLite has no standby to lose the store to.
    chores = [asyncio.create_task(chore(engine)) for chore in (*watch, _trim_history, _sample)]
    chores.append(asyncio.create_task(_forget()))
    try:
        await serve(engine)
    finally:
        for chore in chores:
            chore.cancel()


async def _watch(engine: Engine) -> None:
    """An idle manager must let go of its links too, or its agents would not look for the next."""
    try:
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            engine.store.check()
    except LostError as error:
        engine.stop(error)


async def _sample(engine: Engine) -> None:
    while True:
        await asyncio.sleep(SAMPLE_SECONDS)
        try:
            if engine.gauges.keep_sample(engine.state):
                await engine.committed()
        except StoreError:
            pass  # The engine has logged it.
        except Exception:
            log.exception("no sample of the pool's use was kept")


async def _forget() -> None:
    while True:
        await asyncio.sleep(TRIM_SECONDS)
        forget_parsed()


async def _trim_history(engine: Engine) -> None:
    while True:
        days, more = engine.config[HISTORY_RETENTION_DAYS], False
        try:
            more = bool(days and engine.store.trim(time.time() - days * DAY_SECONDS))
        except StoreError as error:
            log.warning("history was not trimmed: %s", error.cause)
        await asyncio.sleep(TRIM_PAUSE_SECONDS if more else TRIM_SECONDS)
