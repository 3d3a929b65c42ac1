"""condor_submit: queues the jobs that a submit file describes."""

import os
import sys
from collections.abc import Callable, Iterator
from functools import cache

from kuntur import config as configuration
from kuntur.classad import unparse
from kuntur.cli.arguments.connect import POOL_OPTIONS, connect
from kuntur.cli.arguments.options import Arguments, Command, Option
from kuntur.client.pool import Pool
from kuntur.client.submitting import Submitter, queue
from kuntur.config.settings.submit import WARN_ON_UNUSED_SUBMIT_FILE_MACROS
from kuntur.errors import KunturError
from kuntur.host import system
from kuntur.model.api import NewCluster, Site
from kuntur.model.parallel import job_count
from kuntur.submit.context import Context
from kuntur.submit.files import checked_name
from kuntur.submit.kinds import unquote
from kuntur.submit.subjects.custom import extended_command

MAX_DOTS = 60
REMOTE = Option("remote", "NAME", "This is the same as -name NAME -spool.")
# The job's program is not run, so its files are not touched. The runner runs a placeholder.
INTERACTIVE_LINES = (
    "MY.InteractiveJob = true",
    "description = interactive job",
    "executable = $(executable:/bin/sh)",
    *(f"{name} =" for name in ("shell", "input", "output", "error")),
)

COMMAND = Command(
    "condor_submit [OPTION...] [NAME=VALUE...] [FILE | -]",
    "Queue the jobs that a submit file describes: all of them, or none.\n"
    "NAME=VALUE acts as a line before the file's first. With no FILE, standard input is read.",
    (
        Option(
            "dry-run",
            "FILE",
            "Write the jobs' ads to FILE, or -, and queue nothing.",
            aliases=("dump",),
        ),
        Option("terse", "", "Print only the first and last job id.", aliases=("t",)),
        Option("verbose", "", "Print the jobs' ads too, as the FILE - does.", aliases=("v",)),
        Option("append", "LINE", "Put LINE before each queue statement.", aliases=("a",)),
        Option("queue", "WORDS...", "Use this queue statement for a file that has none."),
        Option("file", "FILE", "Read this submit file, even if its name looks like an option."),
        Option(
            "batch-name", "NAME", "Set the batch name that condor_q shows.", aliases=("b", "batch")
        ),
        Option("batch-id", "ID", "Group the jobs with another cluster in condor_q."),
        Option("factory", "", "Create the jobs only as they are needed (late materialization)."),
        Option("maxjobs", "N", "Queue nothing if there would be more jobs than N."),
        Option("single-cluster", "", "Queue nothing if there would be a second cluster."),
        Option("disable", "", "Do not check input and output files."),
        Option("allow-crlf-script", "", "Accept a script that has Windows line endings."),
        Option("unused", "", "Do not warn about lines that nothing reads."),
        Option("capabilities", "", "List the submit commands that this pool adds."),
        Option("explain", "COMMAND", "Say what a submit command does."),
        *POOL_OPTIONS,
        Option(
            "spool",
            "",
            "Copy the inputs now, and keep the outputs for condor_transfer_data.",
            aliases=("s",),
        ),
        REMOTE,
        Option("interactive", "", "Open a shell in place of the first job's program."),
        *(Option(name, "", "", implemented=False) for name in ("address", "password")),
        Option("debug", "", "This option is accepted, and has no effect."),
    ),
)


def main(argv: list[str]) -> int:
    arguments = COMMAND.parse(argv)
    if arguments.has("interactive"):
        system.require("shells", "an interactive job")
    pool = cache(lambda: connect(arguments, *POOL_OPTIONS, REMOTE))
    if name := arguments.last("explain"):
        from kuntur.submit.reference import explain

        print(explain(name))
    elif arguments.has("capabilities"):
        print("\n".join(_capabilities(pool().site())))
    elif (clusters := _submit(arguments, pool)) and arguments.has("interactive"):
        from kuntur.cli.commands.attach import interact

        return interact(pool(), f"{clusters[0]['id']}.0")
    return 0


def _submit(arguments: Arguments, pool: Callable[[], Pool]) -> list[NewCluster]:
    """Read and queue the jobs, and return the clusters that were queued."""
    spool = arguments.has("spool") or arguments.has("remote")
    submitter = Submitter(pool, configuration.load(), spool=spool, dry_run=arguments.has("dry-run"))
    context = submitter.context(
        check_files=not arguments.has("disable"),
        allow_crlf_script=arguments.has("allow-crlf-script"),
    )
    try:
        clusters = _read(arguments, submitter, context)
        if arguments.has("interactive"):
            clusters = list(map(_first_job, clusters[:1]))
        if context.dry_run:
            _write_ads(arguments.last("dry-run") or "-", clusters, context)
        elif clusters:
            for warning in queue(pool(), clusters):
                context.warn(warning)
        _report(clusters, arguments, context)
    finally:
        sys.stdout.flush()
        for warning in context.warnings:
            print(f"WARNING: {warning}", file=sys.stderr)
    return [] if context.dry_run else clusters


def _first_job(cluster: NewCluster) -> NewCluster:
    block = cluster["blocks"][0]
    block["count"], block["columns"] = 1, {k: cells[:1] for k, cells in block["columns"].items()}
    return {"id": cluster["id"], "blocks": [block]}


def _read(arguments: Arguments, submitter: Submitter, context: Context) -> list[NewCluster]:
    """Read the submit file and the command line's settings, and return their clusters."""
    settings = [word for word in arguments.words if "=" in word and not os.path.isfile(word)]
    path = _submit_file(arguments, settings)
    interactive = INTERACTIVE_LINES if arguments.has("interactive") else ()
    submission = submitter.submission(
        context,
        before=settings,
        append=[*arguments.all("append"), *_batch_lines(arguments), *interactive],
        queue=" ".join(arguments.all("queue")) if arguments.has("queue") else None,
        max_jobs=arguments.integer("maxjobs"),
        single_cluster=arguments.has("single-cluster"),
        factory=arguments.has("factory"),
        warn_unused=context.config[WARN_ON_UNUSED_SUBMIT_FILE_MACROS] != arguments.has("unused"),
    )
    if path is None:
        return submission.read(
            "" if arguments.has("queue") else "queue", "the command line", is_file=False
        )
    text = context.files.read(path, "submit file")
    return submission.read(text, "<stdin>" if path == "-" else path, is_file=path != "-")


def _submit_file(arguments: Arguments, settings: list[str]) -> str | None:
    """Return the submit file's name, a dash for standard input, or None if no file is needed."""
    paths = arguments.all("file") + [word for word in arguments.words if word not in settings]
    ads = arguments.last("dry-run") or ""
    if len(paths) > 1:
        fix = "submit one file at a time; a macro is set with NAME=VALUE, with no blanks around ="
        raise KunturError(f"there are several submit files: {', '.join(paths)}", fix)
    if os.path.isfile(ads) and (not paths or os.path.realpath(ads) == os.path.realpath(paths[0])):
        fix = f"write -dry-run - {ads} if that is the submit file; name standard input as -"
        raise KunturError(f"-dry-run would overwrite {ads}", fix)
    if paths:
        return checked_name(paths[0])
    if arguments.has("queue") or arguments.has("interactive"):
        return None
    if os.isatty(0):
        raise KunturError("no submit file is named", f"usage: {COMMAND.usage}")
    return "-"


def _batch_lines(arguments: Arguments) -> Iterator[str]:
    for option, attribute in (("batch-name", "JobBatchName"), ("batch-id", "JobBatchId")):
        if value := arguments.last(option):
            yield f"MY.{attribute} = {unparse(unquote(checked_name(value)), old=True)}"


def _write_ads(path: str, clusters: list[NewCluster], context: Context) -> None:
    from kuntur.submit.dry_run import short_texts

    texts = (text for c in clusters for text in short_texts(c, context.user, context.now))
    if path == "-":
        sys.stdout.writelines(texts)
        return
    try:
        with open(path, "w", encoding="utf-8") as file:
            file.writelines(texts)
    except OSError as error:
        cause = f"cannot write the ads to {path}: {error.strerror}"
        raise KunturError(cause, "name another file after -dry-run, or - for the screen") from None


def _report(clusters: list[NewCluster], arguments: Arguments, context: Context) -> None:
    """Print what was submitted, in HTCondor's words."""
    sizes = {c["id"]: job_count(c["blocks"]) for c in clusters}
    if arguments.has("terse"):
        for cluster, jobs in sizes.items():
            print(f"{cluster}.0 - {cluster}.{jobs - 1}")
        return
    doing, done = ("Dry-Run", "dry-run") if context.dry_run else ("Submitting", "submitted")
    if not context.dry_run and (arguments.has("verbose") or "-" in arguments.words):
        from kuntur.submit.dry_run import whole_texts

        for new in clusters:
            sys.stdout.writelines(whole_texts(new, context.user, context.now))
        print()
    else:
        print(f"{doing} job(s)" + "." * min(sum(sizes.values()), MAX_DOTS))
    for cluster, jobs in sizes.items():
        print(f"{jobs} job(s) {done} to cluster {cluster}.")


def _capabilities(pool: Site) -> Iterator[str]:
    yield f"Schedd {pool['name']}"
    yield " Has Late Materialization enabled"
    if commands := pool["extended_commands"]:
        yield " Has Extended submit commands:"
        width = max(map(len, commands))
        for name in sorted(commands, key=str.lower):
            yield f"\t{name:{width}}  value is {extended_command(name, commands[name]).help}"
    if pool["extended_help"]:
        yield " Has Extended help:"
        yield from (f"\t{line}" for line in pool["extended_help"].splitlines())
