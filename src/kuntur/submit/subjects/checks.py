"""Faults in a job's files that can be seen before it is queued. These rules set no attribute.

A name that differs only by $(Process) is first tried with a stand-in for the number. If that
passes, only its folder mattered; if not, each job's name is checked.
"""

import os
import shlex

from kuntur.errors import KunturError
from kuntur.model.codes import Universe
from kuntur.submit.job import Job, Rule
from kuntur.submit.kinds import files_in, read_boolean, url_scheme

BYTE_ORDER_MARK = b"\xef\xbb\xbf"
LATER = "or set skip_filechecks = true if it will be there by the time the job starts"


def initial_folder(job: Job) -> None:
    folder = job.string("Iwd")
    if not job.files.can_run(os.path.join(folder, ".")):
        why = "cannot be entered" if job.files.is_folder(folder) else "does not exist"
        fix = f"mkdir -p {shlex.quote(folder)}, or name another folder"
        raise job.error("initialdir", f"the initial folder {folder} {why}", fix)


def executable(job: Job) -> None:
    path = job.string("Cmd")
    if job.attribute("TransferExecutable") == "false" or not _is_here(path):
        return
    if not job.files.exists(path):
        fix = "give its path, or set transfer_executable = false if it is only on the machines"
        raise job.error("executable", f"Executable file {path} does not exist", fix)
    if job.files.is_folder(path):
        raise job.error("executable", f"the executable {path} is a folder", "name a program")
    if job.files.can_read(path) and not job.files.size(path):
        raise job.error("executable", f"the executable {path} is empty", "name a program")
    if job.value("JobUniverse") != Universe.JAVA:
        _runnable(job, path)


def _runnable(job: Job, path: str) -> None:
    line, word = job.files.first_line(path), shlex.quote(path)
    is_script = line.startswith(b"#!")
    if line.startswith(BYTE_ORDER_MARK + b"#!"):
        cause = f"the script {path} starts with a byte-order mark, which hides its #! line"
        raise job.error("executable", cause, rf"sed -i '1s/^\xef\xbb\xbf//; s/\r$//' {word}")
    if is_script and line.endswith(b"\r\n") and not job.context.allow_crlf_script:
        cause = f"the script {path} has Windows (CRLF) line endings, so it cannot start"
        raise job.error("executable", cause, rf"sed -i 's/\r$//' {word}")
    if not job.files.can_run(path):
        cause, fix = f"the executable {path} has no run bit", f"chmod +x {word}"
        if is_script and job.string("ShouldTransferFiles") != "YES":
            raise job.error("executable", cause, fix)
        job.warn("executable", f"{cause}; give it one with: {fix}")


def inputs(command: str, attribute: str) -> Rule:
    def rule(job: Job) -> None:
        if attribute == "In" and job.attribute("TransferIn") == "false":
            return
        text = job.string(attribute) if job.context.check_files else ""
        for name in [text] if attribute == "In" else files_in(text):
            if _is_here(name) and not job.files.can_read(path := job.path(name)):
                why = "cannot be read" if job.files.exists(path) else "does not exist"
                _report(job, command, f"the input {path} {why}", f"correct the name, {LATER}")

    return rule


def output(command: str, attribute: str) -> Rule:
    def rule(job: Job) -> None:
        if not job.context.check_files or job.attribute(f"Transfer{attribute}") == "false":
            return
        if attribute != "UserLog" and (job.has("OutputDestination") or job.has("OutputDirectory")):
            return
        if _is_here(name := job.string(attribute)):
            _writable(job, command, job.path(name))

    return rule


def _writable(job: Job, command: str, path: str) -> None:
    folder = os.path.dirname(path)
    if job.files.exists(path):
        if job.files.is_folder(path):
            _report(job, command, f"the {command} {path} is a folder", "name a file")
        elif not job.files.can_write(path):
            _report(job, command, f"the {command} {path} cannot be written", "name another file")
    elif not job.files.can_write_in(folder):
        cause = f"the folder {folder} for the {command} {os.path.basename(path)}"
        if job.files.is_folder(folder):
            _report(job, command, f"{cause} cannot be written", "name another folder")
        else:
            _report(job, command, f"{cause} does not exist", f"mkdir -p {shlex.quote(folder)}")


def _is_here(name: str) -> bool:
    """Whether a name is a file of this host that is known before the job is matched."""
    return bool(name) and "$$(" not in name and not url_scheme(name)


def _report(job: Job, command: str, cause: str, fix: str) -> None:
    skip = job.text("skip_filechecks") or "false"
    if skip.lower() == "warn":
        job.warn(command, cause)
    elif not read_boolean(skip):
        raise KunturError(cause, fix, job.where(command))
