"""Leader election: a manager serves while it holds the store's lock, and otherwise stands by.

The leader also runs the periodic tasks here, such as trimming history.
"""

import asyncio
import contextlib
import logging
import os
import time
from collections.abc import Awaitable, Callable

from kuntur import config
from kuntur.classad import forget_parsed
from kuntur.config import Config, validation
from kuntur.config.settings.store import DATABASE_URL, HISTORY_RETENTION_DAYS
from kuntur.errors import KunturError
from kuntur.host import daemons, membership, supervision
from kuntur.host.clock import uptime
from kuntur.host.home import Home
from kuntur.manager.engine import loading
from kuntur.manager.engine.engine import Engine
from kuntur.manager.engine.metrics import SAMPLE_SECONDS
from kuntur.net.validation import check_host
from kuntur.store import loss, places
from kuntur.store.database import Database, LostError, StoreError
from kuntur.store.migrate import format_of
from kuntur.store.store import Store

POLL_SECONDS = 0.5
TRIM_SECONDS = 60
TRIM_PAUSE_SECONDS = 0.05
DAY_SECONDS = 24 * 3600

log = logging.getLogger(__name__)


async def run_as_leader(home: Home, serve: Callable[[Engine], Awaitable[None]]) -> None:
    """Call `serve` each time that this manager becomes the leader.

    `serve` must end when `engine.crashed` does.
    """
    check_host(own := membership.load(home), settings := config.load())
    supervision.check_restored(home)
    url = settings[DATABASE_URL]
    if not url:
        loss.check_file(home)
    database = _first_connection(home, url)
    while True:
        try:
            with contextlib.closing(database):
                await _await_leadership(database)
                daemons.expect_silence()
                settings = _reload_config(own, settings)
                validation.log_warnings(settings)
                loss.check(home, database)
                engine = Engine(Store(database), settings, home=home, uptime=uptime)
                loss.mark(home, engine.state.counters.cluster)
                await _lead(engine, serve, url)
        except LostError as error:
            if not url:
                raise
            log.warning("%s", error.cause)
        database = await _await_database(url)


def _first_connection(home: Home, url: str) -> Database:
    """Connect to the store at start-up.

    A failure now is most likely a wrong setting, so it is not waited out.
    """
    own = membership.load(home)
    if not own or own.first or os.path.exists(home.path(places.FILE)):
        return places.connect(home, url)
    # A standby with a store of its own would be a second manager in charge.
    if url and format_of(database := places.connect(home, url)):
        return database
    cause = f"{url} holds no pool" if url else "DATABASE_URL is not set"
    fix = "set DATABASE_URL as on the first manager, which must use PostgreSQL too"
    raise KunturError(f"this host is a standby manager, but {cause}", fix)


async def _await_leadership(database: Database) -> None:
    if not database.take_charge():
        log.info("standing by: another manager is in charge of %s", database.name)
        while not database.take_charge():  # noqa: ASYNC110
            await asyncio.sleep(POLL_SECONDS)
    log.info("in charge of %s", database.name)


async def _await_database(url: str) -> Database:
    last_logged = ""
    while True:
        await asyncio.sleep(POLL_SECONDS)
        try:
            return places.postgres(url)
        except LostError as error:
            if error.cause != last_logged:
                log.warning("%s; trying again", last_logged := error.cause)


def _reload_config(own: membership.Membership | None, last: Config) -> Config:
    """Read the configuration again, or return `last` if it is now invalid.

    A standby may have waited for months. An error in the files must not stop its takeover.
    """
    try:
        settings = config.load()
        check_host(own, settings)
    except KunturError as error:
        log.warning("keeping the settings that were read before: %s", error)
        return last
    return settings


async def _lead(engine: Engine, serve: Callable[[Engine], Awaitable[None]], url: str) -> None:
    """Run `serve`, with the leader's periodic tasks beside it."""
    watch = [_watch_store] if url else []  # SQLite has no standby to lose the store to.
    tasks = [asyncio.create_task(task(engine)) for task in (*watch, _trim_history, _sample)]
    tasks.append(asyncio.create_task(_clear_parse_cache()))
    tasks += [asyncio.create_task(task(engine)) for task in (_clear_old_secrets, _clear_secrets)]
    try:
        await serve(engine)
    finally:
        for task in tasks:
            task.cancel()


async def _watch_store(engine: Engine) -> None:
    """Stop the engine when this manager loses the store.

    Even an idle manager must then close its connections, so that its agents find the new leader.
    """
    try:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            engine.store.check()
    except LostError as error:
        engine.stop(error)


async def _sample(engine: Engine) -> None:
    """Store a sample of the pool's usage at regular intervals."""
    while True:
        await asyncio.sleep(SAMPLE_SECONDS)
        try:
            if engine.collector.store_sample(engine.state):
                await engine.committed()
        except StoreError:
            pass  # The engine has logged it.
        except Exception:
            log.exception("no sample of the pool's use was kept")


async def _clear_parse_cache() -> None:
    """Clear the cache of parsed ClassAd expressions at regular intervals."""
    while True:
        await asyncio.sleep(TRIM_SECONDS)
        forget_parsed()


async def _clear_old_secrets(engine: Engine) -> None:
    """Remove the secrets that earlier releases kept in history. A store needs this only once."""
    last: int | None = 0
    while "secrets" not in engine.state.kv_table[loading.UPGRADED]:
        try:
            if last is None:
                engine.state.kv_table.put(loading.UPGRADED, "secrets", True)
                await engine.committed()
            else:
                last = engine.store.clear_old_secrets(last)
        except StoreError as error:
            log.warning("old secrets were not removed from history: %s", error.cause)
            await asyncio.sleep(TRIM_SECONDS)
        await asyncio.sleep(TRIM_PAUSE_SECONDS)


async def _clear_secrets(engine: Engine) -> None:
    """Remove the secrets of large clusters that have ended."""
    while True:
        try:
            await engine.run(engine.store.clear_large_descriptions())
        except KunturError as error:
            log.warning("secrets were not removed from history yet: %s", error.cause)
        await asyncio.sleep(TRIM_SECONDS)


async def _trim_history(engine: Engine) -> None:
    while True:
        days, more = engine.config[HISTORY_RETENTION_DAYS], False
        try:
            more = bool(days and engine.store.trim(time.time() - days * DAY_SECONDS))
        except StoreError as error:
            log.warning("history was not trimmed: %s", error.cause)
        await asyncio.sleep(TRIM_PAUSE_SECONDS if more else TRIM_SECONDS)
