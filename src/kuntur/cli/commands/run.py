"""kuntur run, which queues a command with no submit file, and kuntur rerun."""

import os
import re
import sys
from functools import cache

from kuntur import config as configuration
from kuntur.batches import one_line
from kuntur.classad import load
from kuntur.cli.arguments.connect import connect
from kuntur.cli.arguments.options import Arguments, Command, Option, is_option, warn
from kuntur.cli.arguments.selection import job_id
from kuntur.client.pool import Pool
from kuntur.client.submitting import Submitter, is_spooled, queue
from kuntur.config.settings.site import MAX_JOBS_PER_SUBMISSION
from kuntur.errors import KunturError
from kuntur.macros import Definition
from kuntur.model.api import NewCluster
from kuntur.model.parallel import job_count
from kuntur.submit.context import Context
from kuntur.submit.files import checked_name
from kuntur.submit.table import BY_SPELLING
from kuntur.submit.words import literal

# Options that both commands have, and the submit command that each one is.
REQUESTS = {
    Option("cpus", "N", "Request N cores for each job.", aliases=("c",)): "request_cpus",
    Option(
        "memory", "SIZE", "Request this much memory, such as 500M or 4G.", aliases=("m",)
    ): "request_memory",
    Option("disk", "SIZE", "Request this much scratch disk space."): "request_disk",
    Option("gpus", "N", "Request N GPUs for each job."): "request_gpus",
    Option(
        "time", "LENGTH", "Hold a job that runs longer than this, such as 30m or 2h."
    ): "allowed_execute_duration",
    Option("after", "JOB", "Start when this job or cluster has succeeded."): "run_after",
    Option("max-failures", "N", "Remove the other jobs when N have failed."): "max_failures",
    Option("name", "NAME", "Set the batch name that condor_q shows."): "batch_name",
}
RELATIVE_NAME = re.compile(r"[\w.][\w./+=@-]*")  # One that a list of inputs takes as it is.
WAIT = Option("wait", "", "Wait, show the output or the progress, and exit with the jobs' status.")
TERSE = Option("terse", "", "Print only the cluster's id, for use with --after.")
RUN = Command(
    "kuntur run [OPTION...] -- COMMAND [WORD...]",
    "Queue a command, to run in this directory and with this environment. Its output goes to the\n"
    "directory COMMAND.logs. In a batch, {} in a word and $KUNTUR_TASK tell the jobs apart.",
    [
        Option(
            "tasks",
            "RANGES",
            "Queue a job for each number, as in 1-5,10-15. The number replaces {}.",
            aliases=("t",),
        ),
        Option(
            "lines",
            "FILE",
            "Queue a job for each line of FILE (- is standard input). The line replaces {}, "
            "or else is added as the last argument.",
        ),
        *REQUESTS,
        Option("set", "LINE", "Add a submit command, such as 'max_retries = 2'."),
        Option("logs", "DIRECTORY", "Write output and event logs to this directory."),
        Option("print", "", "Print the submit file that this stands for, and queue nothing."),
        WAIT,
        TERSE,
    ],
)
RERUN = Command(
    "kuntur rerun BATCH [OPTION...]",
    "Queue again the jobs that failed, were removed or were held by an error, with their own\n"
    "arguments and files. BATCH is a cluster, a job, or the name of a batch or a job set.",
    [
        *REQUESTS,
        Option("new-secrets", "", "Use this shell's secrets even if they differ from the jobs'."),
        Option("dry-run", "", "Only list the jobs."),
        WAIT,
        TERSE,
    ],
)


def run(argv: list[str]) -> int:
    arguments, command = _options_and_command(argv)
    submitter = Submitter(connect, configuration.load())
    pool, context = submitter.pool, submitter.context()
    directory = arguments.last("logs") or f"{os.path.basename(command[0])}.logs"
    tasks, lines = _items(arguments, context)
    own = [f"{one.name} = {one.text}" for one in _checked_requests(arguments)[0]]
    own += _transfer_lines(command) if submitter.spools else []
    own += map(one_line.checked_line, arguments.all("set"))
    text = one_line.describe(command, directory, tasks, lines, own)
    try:
        os.makedirs(directory, exist_ok=True)
    except OSError as error:
        cause = f"cannot make the directory {directory} for the logs: {error.strerror}"
        raise KunturError(cause, "name another with --logs") from None
    if arguments.has("print"):
        print(text, end="")
        return 0
    [new] = submitter.submission(context).read(text, "the file that --print shows", is_file=False)
    for warning in (*context.warnings, *queue(pool(), [new])):
        warn(warning)
    shared = new["blocks"][0]["shared"]
    streams = None if tasks or lines else (str(load(shared["Out"])), str(load(shared["Err"])))
    note = f"Logs are in {directory}."
    if is_spooled(new) and not arguments.has("wait"):
        note = (
            f"`condor_transfer_data {new['id']}` fetches the results, and the logs to {directory}."
        )
    return _report(arguments, pool(), [new], note, streams)


def _transfer_lines(command: list[str]) -> list[str]:
    """Return submit commands that transfer the files that the command line names.

    A spooled job needs them, because it cannot run in the user's directory.
    """
    program, *words = command
    names = [word for word in words if RELATIVE_NAME.fullmatch(word) and os.path.isfile(word)]
    is_own = "/" in program and not os.path.isabs(program)
    return [
        "should_transfer_files = yes",
        f"transfer_executable = {str(is_own).lower()}",
        f"transfer_input_files = {', '.join(dict.fromkeys(names))}",
    ]


def _options_and_command(argv: list[str]) -> tuple[Arguments, list[str]]:
    split = argv.index("--") if "--" in argv else len(argv)
    arguments = RUN.parse(argv[:split], options_first=True)
    words, after = arguments.words, argv[split + 1 :]
    if not (words or after) or (words and "--" in argv):
        raise KunturError("options come before --, and the command after it", f"usage: {RUN.usage}")
    if option := next(filter(is_option, words), None):
        cause = f"{option} could be meant for kuntur run or for {words[0]}"
        raise KunturError(cause, f"put -- before the command: {RUN.usage}")
    return arguments, words or after


def _items(arguments: Arguments, context: Context) -> tuple[list[str], dict[int, str]]:
    """Return the task numbers of -t, and the numbered lines of --lines."""
    if arguments.has("tasks") and arguments.has("lines"):
        raise KunturError("-t and --lines exclude each other", "give one of them")
    if arguments.has("tasks"):
        most = context.config[MAX_JOBS_PER_SUBMISSION]
        return one_line.task_numbers(",".join(arguments.all("tasks")), most), {}
    if (path := arguments.last("lines")) is None:
        return [], {}
    numbered = enumerate(context.files.read(path, "list").split("\n"), start=1)
    if not (lines := {number: line.strip() for number, line in numbered if line.strip()}):
        raise KunturError(f"the list {path} has no lines", "write one item on each")
    return [], lines


def _checked_requests(arguments: Arguments) -> tuple[list[Definition], dict[str, str | None]]:
    """Return the submit commands that the options stand for, and the attributes that they set."""
    definitions = []
    for option, command in REQUESTS.items():
        if values := arguments.all(option.name):
            text = literal(checked_name(",".join(values) if option.name == "after" else values[-1]))
            text = str(one_line.seconds(text)) if option.name == "time" else text
            # A submit file would take a word for an attribute's name, and the job never start.
            if command.startswith("request_") and not text.lstrip(".")[:1].isdecimal():
                cause = f"--{option.name} takes an amount, not {values[-1]!r}"
                raise KunturError(cause, f"write --{option.name} 2{'G' * (option.takes == 'SIZE')}")
            definitions.append(Definition(command, text, f"--{option.name}"))
    submitter = Submitter(connect, configuration.load(), dry_run=True)
    submission = submitter.submission(submitter.context(), before=definitions, warn_unused=False)
    [sample] = submission.read("executable = /bin/sh\nqueue", "", is_file=False)
    shared = sample["blocks"][0]["shared"]
    attributes: dict[str, str | None] = {}
    for definition in definitions:
        name = BY_SPELLING[definition.name].attribute
        attributes |= {name: shared.get(name), f"Default{name}": None}
    return definitions, attributes


def rerun(argv: list[str]) -> int:
    from kuntur.batches.rerun import blocks_for, find, restore_secrets

    arguments = RERUN.parse(argv)
    if len(arguments.words) != 1:
        raise KunturError("name one batch", f"usage: {RERUN.usage}")
    word, pool = arguments.words[0], cache(connect)
    if os.path.exists(f"{word}.dagman.log"):
        raise KunturError(f"{word} is a DAG", f"run `htcondor dag rerun {word}`")
    _, changes = _checked_requests(arguments)
    if not (found := find(pool(), word, job_id(word))):
        print(f"{word} has no failed job that is yet to be rerun.", file=sys.stderr)
        return 0
    if arguments.has("dry-run"):
        print("\n".join(f"{one.cluster}.{proc}" for one in found for proc in one.procs))
        return 0
    clusters = [NewCluster(id=pool().reserve(), blocks=blocks_for(one, changes)) for one in found]
    for old, new in zip(found, clusters, strict=True):
        restore_secrets(old.cluster, new["blocks"], may_differ=arguments.has("new-secrets"))
    for warning in queue(pool(), clusters):
        warn(warning)
    for old, new in zip(found, clusters, strict=True):
        if ids := [f"{old.cluster}.{proc}" for proc in old.held]:
            reason = f"rerun in cluster {new['id']}"
            pool().act({"action": "remove", "select": {"ids": ids}, "reason": reason})
    return _report(arguments, pool(), clusters, "Their output files have the same names as before.")


def _report(
    arguments: Arguments,
    pool: Pool,
    clusters: list[NewCluster],
    note: str,
    streams: tuple[str, str] | None = None,
) -> int:
    """Print what was queued. With --wait, wait for the jobs and return their exit status."""
    waits = arguments.has("wait")
    for new in clusters:
        jobs = job_count(new["blocks"])
        said = f"{jobs} job(s) submitted to cluster {new['id']}. {note}"
        print(new["id"] if arguments.has("terse") else said, file=sys.stderr if waits else None)
    if not waits:
        return 0
    from kuntur.cli.render.waiting import wait

    return wait(pool, [new["id"] for new in clusters], streams, fetch=is_spooled(clusters[0]))
