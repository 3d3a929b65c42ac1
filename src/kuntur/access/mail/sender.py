"""Carries out the manager's `Notify` tasks, and tries again after a temporary failure."""

import asyncio
import logging
import math
import time
from collections import defaultdict, deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from msgspec.structs import replace

from kuntur.config import Config
from kuntur.config.settings.mail import (
    EMAIL_DOMAIN,
    MAIL_FROM,
    SMTP_MAX_RECIPIENTS_PER_HOUR,
    SMTP_SERVER,
    SMTP_USER,
)
from kuntur.errors import KunturError
from kuntur.model.access_protocol import CourierTasks, CourierTasksDone, Notify, Stalled
from kuntur.net import accepted_settings

# The wait before each try. A server that greylists accepts a mail only after several minutes.
RETRY_SECONDS = (0, 1, 10, 60, 300, 900, 1800)
FIRST_FINAL_CODE = 500
MAX_CONNECTIONS = 3
HOUR_SECONDS = 3600

log = logging.getLogger(__name__)


class MailSender:
    """Sends each mail once, however often its task comes. A user's mails go one at a time."""

    def __init__(self, send: Callable[[object], None], tasks: asyncio.TaskGroup) -> None:
        """`send` sends a message to the manager, if it is connected."""
        self._send, self._tasks = send, tasks
        self._threads = ThreadPoolExecutor(MAX_CONNECTIONS)
        self._working: set[int] = set()
        self._done: dict[str, set[int]] = {}  # By owner, until the manager has settled them.
        self._turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._recent: dict[str, deque[float]] = defaultdict(deque)

    def take(self, message: CourierTasks) -> CourierTasks:
        """Start the mails among these tasks, and return the rest, which are for the courier."""
        owner = message.owner
        if done := self._done.get(owner):
            done -= {id for id in done if id < message.settled}
        others = []
        for item in message.tasks:
            if not isinstance(item.task, Notify):
                others.append(item)
            elif done and item.id in done:
                self._send(CourierTasksDone(owner, [item.id]))
            elif item.id not in self._working:
                self._working.add(item.id)
                self._tasks.create_task(self._deliver(owner, item.id, item.task))
        return replace(message, tasks=others)

    async def _deliver(self, owner: str, id: int, task: Notify) -> None:
        mail, loop = _Mail(task, self._recent[owner]), asyncio.get_running_loop()
        try:
            for seconds in RETRY_SECONDS:
                await asyncio.sleep(seconds)
                async with self._turns[owner]:
                    problem = await loop.run_in_executor(self._threads, mail.attempt)
                if not problem:
                    break
                is_last = seconds == RETRY_SECONDS[-1]
                then = "no mail" if is_last else "will try again to send the mail"
                log.warning("%s about job %s: %s", then, mail.job_id, problem)
                self._send(Stalled(owner, id, problem))
        except Exception:  # Or the task would come again, and stop each access point.
            log.exception("no mail about job %s", mail.job_id)
        self._working.remove(id)
        self._done.setdefault(owner, set()).add(id)
        self._send(CourierTasksDone(owner, [id]))


class _Mail:
    """One mail, and the recipients who are still to get it."""

    def __init__(self, task: Notify, recent: deque[float]) -> None:
        """`recent` has a time for each other address that the owner has mailed with the login."""
        self.job_id = f"{task.job.get('ClusterId')}.{task.job.get('ProcId')}"
        self._task, self._recent = task, recent
        self._chosen: tuple[list[str], str] | None = None  # Once, so that a retry is not counted.
        self._recipients: list[str] = []  # Empty for all.

    def _choose(self, settings: Config) -> tuple[list[str], str]:
        """Choose the recipients, and count them. Users write much of a mail's text, so they may
        send only so much to others under the pool's login."""
        from kuntur.access.mail import message

        domain, now = settings[EMAIL_DOMAIN], time.monotonic()
        if not settings[SMTP_USER]:
            return message.recipients(self._task, domain, math.inf)
        while self._recent and self._recent[0] <= now - HOUR_SECONDS:
            self._recent.popleft()
        allowance = max(settings[SMTP_MAX_RECIPIENTS_PER_HOUR] - len(self._recent), 0)
        to, why = message.recipients(self._task, domain, allowance)
        self._recent.extend(now for _ in {*to} - {message.owners_address(self._task, domain)})
        return to, why

    def attempt(self) -> str:
        """Try once, with the settings as they are now. Returns why to try again, if at all."""
        from kuntur.access.mail import message, smtp  # Most pools never need them.

        try:
            settings = accepted_settings.load()
            if not settings[SMTP_SERVER]:
                log.warning("no mail about job %s: SMTP_SERVER is not set", self.job_id)
                return ""
            everybody, why = self._chosen = self._chosen or self._choose(settings)
            sender, domain = settings[MAIL_FROM], settings[EMAIL_DOMAIN]
            mail = message.compose(self._task, sender, everybody, why, domain)
            refused = smtp.send(mail, self._recipients or everybody, settings)
        except KunturError as error:  # The administrator may fix it in time.
            return "; ".join(filter(None, (error.cause, error.fix)))
        except message.ERRORS as error:
            log.warning("no mail about job %s: %s", self.job_id, error)
            return ""
        except OSError as error:
            if getattr(error, "smtp_code", 0) < FIRST_FINAL_CODE:
                return str(error) or type(error).__name__
            log.warning("no mail about job %s: %s", self.job_id, error)
            return ""
        later = {to: answer for to, answer in refused.items() if answer[0] < FIRST_FINAL_CODE}
        for to in refused.keys() - later.keys():
            log.warning("no mail about job %s for %s: %s", self.job_id, to, refused[to])
        self._recipients = list(later)
        return str(later) if later else ""
