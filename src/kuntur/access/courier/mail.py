"""Sends email to a job's owner when the job has started, has ended or is held."""

import logging
import re
import smtplib
import time
from email.errors import MessageError
from email.message import EmailMessage
from email.utils import formatdate, make_msgid

from kuntur import config
from kuntur.classad import Ad, unparse
from kuntur.config.settings.transfer import EMAIL_DOMAIN, MAIL_FROM, SMTP_SERVER
from kuntur.errors import KunturError
from kuntur.model.access_protocol import Notify
from kuntur.model.codes import Event

TIMEOUT_SECONDS = 30
RETRY_SECONDS = (1, 10, 0)  # The wait after each try.

# Narrower than mail allows: no quotes, comments or encoded words, which could hide other headers.
_ADDRESS = re.compile(r"(?!.*=\?)[\w.+%'=/-]+(@[\w.-]+)?", re.ASCII)

log = logging.getLogger(__name__)


def notify(task: Notify) -> None:
    """Send one email. If it cannot be sent, it is logged and dropped."""
    job = Ad.from_texts(task.job)
    name = f"{job.integer('ClusterId')}.{job.integer('ProcId')}"
    try:
        settings = config.load()
        if not settings[SMTP_SERVER]:
            log.warning("no mail about job %s: SMTP_SERVER is not set", name)
            return
        message = _compose(name, task.code, job, settings[MAIL_FROM], settings[EMAIL_DOMAIN])
        _send(message, settings[SMTP_SERVER])
    except (OSError, ValueError, IndexError, MessageError, KunturError) as error:
        log.warning("no mail about job %s: %s", name, error)


def _compose(name: str, code: int, job: Ad, sender: str, domain: str) -> EmailMessage:
    """Write the mail that says that job `name` has started, has ended or is held."""
    if code == Event.HELD:
        news = "is held"
    elif code == Event.EXECUTE:
        news = "has started"
    elif job.boolean("ExitBySignal"):
        news = f"was killed by signal {job.integer('ExitSignal')}"
    else:
        news = f"exited with code {job.integer('ExitCode')}"
    users = _words(job.string("NotifyUser"))
    faulty = not all(map(_ADDRESS.fullmatch, users))
    if faulty or not users:
        users = [job.string("Owner")]
    message = EmailMessage()
    message["From"] = sender
    message["To"] = ", ".join(user if "@" in user else f"{user}@{domain}" for user in users)
    message["Subject"] = f"[Kuntur] Job {name} {news}"
    message["Date"] = formatdate(localtime=True)
    message["Message-ID"] = make_msgid(domain=domain)
    message["Auto-Submitted"] = "auto-generated"
    facts = {
        "Reason": job.string("HoldReason") if code == Event.HELD else "",
        "Command": f"{job.string('Cmd')} {job.string('Arguments') or job.string('Args')}".strip(),
        "Batch": job.string("JobBatchName"),
        "Directory": job.string("Iwd"),
        "Submitted": time.ctime(job.integer("QDate")),
        "Sent to you because": "notify_user is not a list of addresses" if faulty else "",
    }
    asked = [key for key in _words(job.string("EmailAttributes")) if key in job]
    paragraphs = (
        f"Job {name} {news}.",
        "\n".join(f"{label}: {fact}" for label, fact in facts.items() if fact),
        "\n".join(f"{key} = {unparse(job[key], old=True)}" for key in asked),
    )
    message.set_content("\n\n".join(filter(None, paragraphs)))
    return message


def _words(text: str) -> list[str]:
    return [word for part in text.split(",") for word in part.split(" ") if word]


def _send(message: EmailMessage, server: str) -> None:
    for delay in RETRY_SECONDS:
        try:
            with smtplib.SMTP(server, local_hostname="localhost", timeout=TIMEOUT_SECONDS) as relay:
                relay.send_message(message)
        except OSError as error:
            refused = isinstance(error, smtplib.SMTPRecipientsRefused)
            if refused or getattr(error, "smtp_code", 0) >= 500 or not delay:
                raise
            time.sleep(delay)
        else:
            return
