"""Writes the mail that tells a job's owner that the job has started, has ended or is held."""

import re
import time
from email.errors import MessageError
from email.message import EmailMessage
from email.utils import formatdate, make_msgid

from kuntur.classad import Ad, unparse
from kuntur.model.access_protocol import Notify
from kuntur.model.codes import Event

ERRORS = (ValueError, IndexError, MessageError)  # For a header that cannot be written.

# Narrower than mail allows: no quotes, comments or encoded words, which could hide other headers.
_ADDRESS = re.compile(r"[\w+%'=/-]+(\.[\w+%'=/-]+)*(@[\w-]+(\.[\w-]+)*)?", re.ASCII)
MOST_RECIPIENTS, LONGEST_ADDRESS = 100, 254  # What RFC 5321 has every server accept.


def recipients(task: Notify, domain: str, allowance: float) -> tuple[list[str], str]:
    """Who gets the mail, and the reason if that is the owner in place of `notify_user`.
    `allowance` is how many others than the owner may get it."""
    job, owner = Ad.from_texts(task.job), owners_address(task, domain)
    users = _words(job.string("NotifyUser"))
    if len(users) > MOST_RECIPIENTS:
        return [owner], f"notify_user has more than {MOST_RECIPIENTS} addresses"
    if not all(len(user) <= LONGEST_ADDRESS and _ADDRESS.fullmatch(user) for user in users):
        return [owner], "notify_user is not a list of addresses"
    addresses = [*dict.fromkeys(_complete(user, domain) for user in users)]
    if len({*addresses} - {owner}) > allowance:
        return [owner], "your mail to other addresses has reached SMTP_MAX_RECIPIENTS_PER_HOUR"
    return addresses or [owner], ""


def owners_address(task: Notify, domain: str) -> str:
    return _complete(Ad.from_texts({"Owner": task.job.get("Owner", '""')}).string("Owner"), domain)


def _complete(user: str, domain: str) -> str:
    return user if "@" in user else f"{user}@{domain}"


def compose(task: Notify, sender: str, to: list[str], why: str, domain: str) -> EmailMessage:
    """`to` and `why` are what `recipients` gave."""
    job, code = Ad.from_texts(task.job), task.code
    name = f"{job.integer('ClusterId')}.{job.integer('ProcId')}"
    if code == Event.HELD:
        news = "is held"
    elif code == Event.EXECUTE:
        news = "has started"
    elif job.boolean("ExitBySignal"):
        news = f"was killed by signal {job.integer('ExitSignal')}"
    else:
        news = f"exited with code {job.integer('ExitCode')}"
    message = EmailMessage()
    message["From"] = sender
    message["To"] = ", ".join(to)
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
        "Sent to you because": why,
    }
    # Each only once, or a small job could make a huge mail.
    asked = {key.lower(): key for key in _words(job.string("EmailAttributes")) if key in job}
    paragraphs = (
        f"Job {name} {news}.",
        "\n".join(f"{label}: {fact}" for label, fact in facts.items() if fact),
        "\n".join(f"{key} = {unparse(job[key], old=True)}" for key in asked.values()),
    )
    message.set_content("\n\n".join(filter(None, paragraphs)))
    return message


def _words(text: str) -> list[str]:
    return [word for part in text.split(",") for word in part.split(" ") if word]
