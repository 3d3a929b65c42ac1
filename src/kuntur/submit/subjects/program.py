"""What a job runs: its universe, directory, executable, arguments and environment."""

from functools import lru_cache

from kuntur.classad import Expr, quote
from kuntur.config.setting import Setting
from kuntur.config.settings import submit as settings
from kuntur.errors import KunturError, did_you_mean
from kuntur.host.system import USUAL_UMASK
from kuntur.model.codes import Universe
from kuntur.submit import variables, words
from kuntur.submit.command import Command, Need, Section
from kuntur.submit.context import Context
from kuntur.submit.job import Job
from kuntur.submit.kinds import BOOLEAN, FILE, TEXT, UNLESS_FALSE, choice, names_in, read_boolean

_UNIVERSES = {universe.name.lower(): universe.value for universe in Universe}
UNIVERSE = Command(
    "universe",
    "",
    choice(
        _UNIVERSES | dict.fromkeys(("container", "docker"), Universe.VANILLA.value),
        {str(number): name for name, number in _UNIVERSES.items()},
    ),
    "The kind of job. The default is vanilla. See [Universes](../using/universes.md).",
    "JobUniverse",
)
CLOUDS = ("ec2", "gce", "azure")

SECTION = Section(
    "The program",
    UNIVERSE,
    Command(
        "executable",
        "",
        FILE,
        "The program to run. A relative path starts at the directory in which you submit.",
        "Cmd",
    ),
    Command(
        "shell", "", TEXT, "A command line for `/bin/sh`, in place of executable and arguments."
    ),
    Command(
        "arguments",
        "",
        TEXT,
        "The program's arguments, separated by spaces. To keep spaces in one, put double "
        "quotes around the whole value and single quotes around the argument: `\"-m 'a b'\"`.",
        "arguments2",
        "Args",
    ),
    Command(
        "environment",
        "",
        TEXT,
        "The job's environment variables, as `\"A=1 B='x y'\"` or as `A=1;B=x y`.",
        "environment2",
        "env",
    ),
    Command(
        "getenv",
        "",
        TEXT,
        "Environment variables to copy from your shell: `true` for all, or a list of names. "
        "`*` is a wildcard, and `!` before a name leaves it out.",
        "get_env",
    ),
    Command(
        "initialdir",
        "",
        FILE,
        "The directory that the job's other files are relative to.",
        *("initial_dir", "Iwd", "job_iwd"),
    ),
    Command(
        "transfer_executable",
        "TransferExecutable",
        UNLESS_FALSE,
        "Set it to false if the program is already on the machine.",
    ),
    Command("want_io_proxy", "WantIOProxy", BOOLEAN, "Let the job use `condor_chirp`."),
    Command(
        "allow_arguments_v1",
        "",
        BOOLEAN,
        "Allow both arguments and arguments2. Only arguments2 is used.",
    ),
    Command(
        "allow_environment_v1",
        "",
        BOOLEAN,
        "Allow both environment and environment2. Only environment2 is used.",
    ),
)


def in_universe(universe: Universe) -> Need:
    label = f"universe = {universe.name.lower()}"
    return Need(label, lambda job: job.value("JobUniverse") == universe)


def for_universe(
    job: Job, vanilla: Setting[Expr | None], other: Setting[Expr | None]
) -> Expr | None:
    """The site's expression for vanilla jobs, if it has one, or else that for all jobs."""
    own = job.config[vanilla] if job.value("JobUniverse") == Universe.VANILLA else None
    return own or job.config[other]


def universe_name(job: Job) -> str:
    return job.text("universe") or job.config[settings.DEFAULT_UNIVERSE]


def universe(job: Job) -> None:
    job.set("JobUniverse", UNIVERSE.convert(universe_name(job), job))


def initial_directory(job: Job) -> None:
    name = job.text("initialdir", verbatim=True)
    job.set_string("Iwd", job.files.absolute(name) if name else job.files.cwd)


def grid_type(job: Job) -> str:
    return job.string("GridResource").partition(" ")[0].lower()


def executable(job: Job) -> None:
    """Set Cmd, and whether it is transferred."""
    name = job.text("executable", verbatim=True)
    if job.text("shell", verbatim=True):
        if name or job.text("arguments", verbatim=True):
            job.warn("shell", "shell is run, so executable and arguments have no effect")
        name, sent = "/bin/sh", False
    elif job.value("JobUniverse") == Universe.VM or grid_type(job) in CLOUDS:
        sent = False  # The name is only a label.
    else:
        sent = bool(name) and job.value("TransferExecutable") is not False
    if not (name or job.has("DockerImage") or job.has("ContainerImage")):
        names = job.all_names()
        if typo := did_you_mean("executable", [word for word in names if word != "executable"]):
            fix = f"write executable for {names[typo]}"
            raise job.error(typo, "the job has no executable", fix)
        raise KunturError("the job has no executable", "add `executable = PROGRAM` before queue")
    job.set_string("Cmd", job.files.absolute(name) if name and sent else name or "")
    if not sent:
        job.set("TransferExecutable", "false")


def arguments(job: Job) -> None:
    if line := job.text("shell", verbatim=True):
        job.set_string("Arguments", words.join_words(["-c", line]))
    elif text := _one_syntax(job, "arguments"):
        value, new = words.read_arguments(text)
        job.set_string("Arguments" if new else "Args", value)
    else:
        job.set("Arguments", quote(""))


def environment(job: Job) -> None:
    text = _one_syntax(job, "environment")
    own = words.read_environment(text) if text else {}
    entries, bound = _imported(job)
    job.set_string("Environment", words.environment_text(entries | own))
    if bound := [name for name in bound if name not in own]:
        job.set_string(variables.FROM_SHELL, " ".join(bound))
    if job.context.umask != USUAL_UMASK:
        job.set("KunturUmask", str(job.context.umask))


def _one_syntax(job: Job, command: str) -> str | None:
    """Return the value of `command` or of `command2`, and refuse a conflict between them."""
    text = job.text(command, verbatim=True)
    if not (new := job.text(f"{command}2", verbatim=True)):
        return text
    if text != new and not read_boolean(job.text(f"allow_{command}_v1") or "false"):
        raise KunturError(f"{command} and {command}2 are both set", "keep one of them")
    if not new.startswith('"'):
        raise KunturError(f"{command}2 is not in double quotes", f'write "{new}"')
    return new


def _imported(job: Job) -> tuple[dict[str, str], list[str]]:
    """Return the variables that getenv adds, and the names of those that may be wrong elsewhere."""
    text = job.text("getenv") or "false"
    if text.lower() in ("false", "0"):
        return {}, []
    if text.lower() in ("yes", "no"):
        job.warn("getenv", f"getenv = {text} names a variable; write true or false")
    if text.lower() in ("true", "1"):
        if not job.config[settings.SUBMIT_ALLOW_GETENV]:
            fix = "name the variables that the job needs: getenv = PATH, MY_*"
            raise KunturError("this pool does not allow getenv = true", fix)
        text = "*"
    return _matching_variables(job.context, text)


@lru_cache(maxsize=4)
def _matching_variables(context: Context, text: str) -> tuple[dict[str, str], list[str]]:
    patterns = names_in(text.replace(";", " "))
    found = variables.from_shell(context.environment, patterns)
    return dict(map(variables.encoded, found, found.values())), variables.machine_bound(
        found, patterns
    )
