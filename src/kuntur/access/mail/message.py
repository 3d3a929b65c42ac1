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
_ADDRESS = re.compile(r"(?!.*=\?)[\w.+%'=/-]+(@[\w.-]+)?", re.ASCII)


def compose(task: Notify, sender: str, domain: str) -> EmailMessage:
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
