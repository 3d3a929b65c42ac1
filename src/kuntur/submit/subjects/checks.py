"""Checks a job's files before it is queued. These rules set no attribute.

A name that differs only by $(Process) is first tried with a placeholder for the number. If that
passes, only its directory mattered. If not, each job's name is checked.
"""

import os
import re

from kuntur.config.settings import submit as settings
from kuntur.errors import KunturError
from kuntur.model.codes import Universe
from kuntur.model.parallel import NODE_MARK
from kuntur.submit.files import shell_word
from kuntur.submit.job import Job, Rule
from kuntur.submit.kinds import files_in, read_boolean, url_scheme
from kuntur.submit.subjects.policy import DEFERRED

BYTE_ORDER_MARK = b"\xef\xbb\xbf"
FOR_WINDOWS = (".bat", ".cmd", ".ps1", ".exe")  # These need no execute permission.
RUNS_ON_LINUX = (b"#!", b"\x7fELF")
LATER = "or set skip_filechecks = true if it will be there by the time the job starts"


def initial_directory(job: Job) -> None:
    directory = job.string("Iwd")
    if not job.files.can_run(os.path.join(directory, ".")):
        why = "cannot be entered" if job.files.is_directory(directory) else "does not exist"
        fix = f"mkdir -p {shell_word(directory)}, or name another directory"
        fix = _shell_syntax_fix(job.text("initialdir", verbatim=True) or "") or fix
        raise job.error("initialdir", f"the initial directory {directory} {why}", fix)


def executable(job: Job) -> None:
    """Check that the executable exists and can start."""
    path = job.string("Cmd")
    if not _is_local_file(path):
        return
    if job.attribute("TransferExecutable") == "false":
        # The machine's copy may be another file, so this one's problems only cause a warning.
        if job.files.is_file(path := job.path(path)) and (problem := _start_problem(job, path)):
            job.warn("executable", "; fix it with: ".join(problem))
        return
    if not job.files.exists(path):
        raise job.error(
            "executable", f"Executable file {path} does not exist", _missing_executable_fix(job)
        )
    if job.files.is_directory(path):
        raise job.error("executable", f"the executable {path} is a directory", "name a program")
    if job.files.can_read(path) and not job.files.size(path):
        raise job.error("executable", f"the executable {path} is empty", "name a program")
    if _is_for_windows(job, path):
        _check_system(job, path)
    elif job.value("JobUniverse") != Universe.JAVA and (problem := _start_problem(job, path)):
        # A transferred file is made executable on the way.
        is_transferred = job.string("ShouldTransferFiles") == "YES"
        is_script = job.files.first_line(path).startswith(b"#!")
        if problem[1].startswith("chmod") and (is_transferred or not is_script):
            job.warn("executable", "; fix it with: ".join(problem))
        else:
            raise job.error("executable", *problem)


def _is_for_windows(job: Job, path: str) -> bool:
    """Whether this is a Windows program. The suffix is not enough: Linux programs may have it
    too."""
    has_suffix = path.lower().endswith(FOR_WINDOWS)
    return has_suffix and not job.files.first_line(path).startswith(RUNS_ON_LINUX)


def _check_system(job: Job, path: str) -> None:
    asked = job.text("requirements", verbatim=True) or ""
    if job.context.setting("OPSYS") == "LINUX" and "opsys" not in asked.lower():
        fix = 'add requirements = OpSys == "WINDOWS"'
        job.warn("executable", f"{path} is for Windows, but the job will run on Linux; {fix}")


def _missing_executable_fix(job: Job) -> str:
    """Suggest a fix for an executable that does not exist."""
    import shutil

    name, directories = job.text("executable") or "", job.context.environment.get("PATH", "")
    program, _, rest = name.partition(" ")
    if shell_fix := _shell_syntax_fix(name):
        return shell_fix
    if rest and (
        job.files.is_file(job.files.absolute(program)) or shutil.which(program, path=directories)
    ):
        return f"name only the program here, and add the line: arguments = {rest.strip()}"
    if job.files.is_file(path := job.path(name)):
        return f"write executable = {path}, since initialdir does not apply to it"
    if "/" not in name and (found := shutil.which(name, path=directories)):
        return f"write executable = {found}, since PATH is not searched"
    return "give its path, or set transfer_executable = false if it is only on the machines"


def _shell_syntax_fix(name: str) -> str:
    """Suggest a fix for a name with quotes, `~` or `$VARIABLE`, or return ""."""
    if name[:1] in ("'", '"') and name.endswith(name[0]):
        return f"write {name[1:-1]} without the quotes, even if it has spaces"
    plain = re.sub(r"^~(?=/|$)", "$ENV(HOME)", name)
    plain = re.sub(r"\$\{?([A-Z_][A-Z\d_]*)\b\}?(?!\()", r"$ENV(\1)", plain)
    return f"write {plain}, since no shell expands the name" if plain != name else ""


def _start_problem(job: Job, path: str) -> tuple[str, str] | None:
    """Return why a program cannot start and the command that fixes it, or None."""
    line, runs = job.files.first_line(path), job.files.can_run(path)
    if line.startswith(BYTE_ORDER_MARK + b"#!"):
        cause = f"the script {path} starts with a byte-order mark, which hides its #! line"
        script = r"1s/^\xef\xbb\xbf//; s/\r$//"
    elif line.startswith(b"#!") and line.endswith(b"\r\n") and not job.context.allow_crlf_script:
        cause = f"the script {path} has Windows (CRLF) line endings, so it cannot start"
        script = r"s/\r$//"
    elif runs or _is_for_windows(job, path):
        return None
    else:
        return f"the executable {path} has no execute permission", f"chmod +x {shell_word(path)}"
    word = shell_word(path)
    return cause, f"sed -i '{script}' {word}" + ("" if runs else f" && chmod +x {word}")


def inputs(command: str, attribute: str) -> Rule:
    """Make the rule that checks that a command's input files can be read."""

    def rule(job: Job) -> None:
        if attribute == "In" and job.attribute("TransferIn") == "false":
            return
        text = job.string(attribute) if job.context.check_files else ""
        is_list = attribute in ("TransferInput", "JarFiles")
        readable(job, command, files_in(text) if is_list else [text])

    return rule


def readable(job: Job, command: str, names: list[str]) -> None:
    for name in names if job.context.check_files else ():
        if _is_local_file(name) and not job.files.can_read(path := job.path(name)):
            why = "cannot be read" if job.files.exists(path) else "does not exist"
            _report(job, command, f"the input {path} {why}", _input_advice(name))


def _input_advice(name: str) -> str:
    if shell_fix := _shell_syntax_fix(name):
        return shell_fix
    if "*" in name:
        return "wildcards are not expanded here: list the files, or name their directory"
    if " " in name:
        return "correct the name; if these are several files, put commas between them"
    return f"correct the name, {LATER}"


def output(command: str, attribute: str) -> Rule:
    """Make the rule that checks that a command's output file can be written."""

    def rule(job: Job) -> None:
        if not job.context.check_files or job.attribute(f"Transfer{attribute}") == "false":
            return
        if attribute != "UserLog" and (job.has("OutputDestination") or job.has("OutputDirectory")):
            return
        if _is_local_file(name := job.string(attribute)):
            _writable(job, command, job.path(name))

    return rule


def _writable(job: Job, command: str, path: str) -> None:
    """Check that the file which `command` names can be written."""
    directory = os.path.dirname(path)
    if job.files.exists(path):
        if job.files.is_directory(path):
            _report(job, command, f"the {command} {path} is a directory", "name a file")
        elif not job.files.can_write(path):
            _report(job, command, f"the {command} {path} cannot be written", "name another file")
        elif job.files.is_file(path):
            _check_overwrite(job, command, path)
    elif not job.files.can_write_in(directory):
        cause = f"the directory {directory} for the {command} {os.path.basename(path)}"
        if job.files.is_directory(directory):
            _report(job, command, f"{cause} cannot be written", "name another directory")
        else:
            shell_fix = _shell_syntax_fix(job.text(command, verbatim=True) or "")
            fix = shell_fix or f"mkdir -p {shell_word(directory)}"
            _report(job, command, f"{cause} does not exist", fix)


def _check_overwrite(job: Job, command: str, path: str) -> None:
    """Refuse an output that would overwrite the executable or the submit file."""
    sources = {"executable": job.path(job.string("Cmd")), "submit file": job.context.submit_file}
    for role, source in sources.items():
        if job.files.is_file(source) and job.files.are_same(source, path):
            cause = f"the {command} {path} is the {role}, which the job would overwrite"
            raise job.error(command, cause, f"name another file, such as {path}.{command}")


def _is_local_file(name: str) -> bool:
    """Whether a name is a file of this host that is known before the job is matched."""
    return bool(name) and "$$(" not in name and NODE_MARK not in name and not url_scheme(name)


def _report(job: Job, command: str, cause: str, fix: str) -> None:
    """Report a problem with a file as an error or a warning, as skip_filechecks asks."""
    skip = job.text("skip_filechecks") or job.config[settings.SUBMIT_SKIP_FILECHECKS] or "false"
    if skip.lower() != "warn" and read_boolean(skip):
        return
    if skip.lower() == "warn" or (command != "log" and _starts_later(job)):
        job.warn(command, cause)
    else:
        raise KunturError(cause, fix, job.where(command))


def _starts_later(job: Job) -> bool:
    """Whether the job is held or deferred, so that its files may still be made before it starts."""
    return read_boolean(job.text("hold") or "false") or DEFERRED.met(job)
