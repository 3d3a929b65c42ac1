"""condor_submit"""

import os
import sys
import time
from collections.abc import Callable, Iterator
from functools import cache
from itertools import count

from kuntur import config as configuration
from kuntur.classad import parse_ad, unparse
from kuntur.cli.connect import POOL_OPTIONS, connect
from kuntur.cli.options import Arguments, Command, Option
from kuntur.config import Config
from kuntur.config.settings import site
from kuntur.errors import KunturError
from kuntur.model.api import Attributes, NewCluster, Site
from kuntur.submit.context import Context
from kuntur.submit.dry_run import ad_texts
from kuntur.submit.files import Files, checked_name
from kuntur.submit.subjects.custom import extended_command
from kuntur.submit.submission import Submission

MAX_DOTS = 60

COMMAND = Command(
    "condor_submit [OPTION...] [NAME=VALUE...] [FILE | -]",
    "Queue the jobs that a submit file describes: all of them, or none.\n"
    "NAME=VALUE acts as a line before the file's first. With no FILE, standard input is read.",
    (
        Option("dry-run", "FILE", "Write the jobs' ads to FILE, or -, and queue nothing."),
        Option("terse", "", "Print only the first and last job id.", aliases=("t",)),
        Option("verbose", "", "Print the jobs' ads too.", aliases=("v",)),
        Option("append", "LINE", "Put LINE before each queue statement.", aliases=("a",)),
        Option("queue", "WORDS...", "The queue statement, for a file that has none."),
        Option("file", "FILE", "The submit file, whatever its name looks like."),
        Option("batch-name", "NAME", "What condor_q calls the jobs.", aliases=("b", "batch")),
        Option("batch-id", "ID", "Group the jobs with another cluster in condor_q."),
        Option("factory", "", "Put the jobs into the queue as they are needed."),
        Option("maxjobs", "N", "Queue nothing if there would be more jobs than N."),
        Option("single-cluster", "", "Queue nothing if there would be a second cluster."),
        Option("disable", "", "Do not check input and output files."),
        Option("allow-crlf-script", "", "Accept a script that has Windows line endings."),
        Option("unused", "", "Do not warn about lines that nothing reads."),
        Option("capabilities", "", "List the submit commands that this pool adds."),
        Option("explain", "COMMAND", "Say what a submit command does."),
        *POOL_OPTIONS,
        Option("spool", "", "Copy the inputs now, and keep the outputs.", aliases=("s",)),
        Option("remote", "NAME", "", built=False),
        Option("interactive", "", "", built=False),
    ),
)


def main(argv: list[str]) -> int:
    arguments = COMMAND.parse(argv)
    if name := arguments.last("explain"):
        from kuntur.submit.reference import explain

        print(explain(name))
    elif arguments.has("capabilities"):
        print("\n".join(_capabilities(connect(arguments).site())))
    else:
        _submit(arguments)
    return 0


def _submit(arguments: Arguments) -> None:
    context = _context(arguments, configuration.load())
    try:
        clusters = _read(arguments, context)
        if path := arguments.last("dry-run"):
            _write_ads(path, clusters, context)
        elif clusters:
            for warning in _queue(arguments, clusters):
                context.warn(warning)
        _report(clusters, arguments, context)
    finally:
        sys.stdout.flush()
        for warning in context.warnings:
            print(f"WARNING: {warning}", file=sys.stderr)


def _queue(arguments: Arguments, clusters: list[NewCluster]) -> list[str]:
    if not arguments.has("spool"):
        return connect(arguments).submit(clusters)
    from kuntur.cli.transfer_data import submit_spooled

    return submit_spooled(connect(arguments), clusters)


def _context(arguments: Arguments, config: Config) -> Context:
    dry_run = arguments.has("dry-run")

    def extended_commands() -> Attributes:
        if dry_run:
            samples = parse_ad(config[site.EXTENDED_SUBMIT_COMMANDS])
            return {name: unparse(sample) for name, sample in samples.items()}
        return connect(arguments).site()["extended_commands"]

    numbers: Callable[[], int] = count(1).__next__
    return Context(
        config=config,
        files=Files(os.getcwd()),
        environment=os.environ,
        user=_user(),
        now=time.time(),
        new_cluster=numbers if dry_run else lambda: connect(arguments).reserve(),
        extended_commands=cache(extended_commands),
        dry_run=dry_run,
        check_files=not arguments.has("disable"),
        allow_crlf_script=arguments.has("allow-crlf-script"),
    )


def _read(arguments: Arguments, context: Context) -> list[NewCluster]:
    settings = [word for word in arguments.words if "=" in word and not os.path.isfile(word)]
    paths = arguments.all("file") + [word for word in arguments.words if word not in settings]
    if len(paths) > 1:
        fix = "submit one file at a time; a macro is set with NAME=VALUE, with no blanks around ="
        raise KunturError(f"there are several submit files: {', '.join(paths)}", fix)
    if arguments.has("spool"):
        from kuntur.cli.transfer_data import SPOOL_LINES

        settings = [*SPOOL_LINES, *settings]
    submission = Submission(
        context,
        before=settings,
        append=[*arguments.all("append"), *_batch_lines(arguments)],
        queue=" ".join(arguments.all("queue")) if arguments.has("queue") else None,
        max_jobs=arguments.integer("maxjobs"),
        single_cluster=arguments.has("single-cluster"),
        factory=arguments.has("factory"),
        warn_unused=not arguments.has("unused"),
    )
    if paths and paths != ["-"]:
        return submission.read(context.files.read(paths[0], "submit file"), checked_name(paths[0]))
    if not paths and arguments.has("queue"):
        return submission.read("", "the command line", is_file=False)
    if not paths and os.isatty(0):
        raise KunturError("no submit file is named", f"usage: {COMMAND.usage}")
    return submission.read(context.files.read("-", "submit file"), "<stdin>", is_file=False)


def _batch_lines(arguments: Arguments) -> Iterator[str]:
    for option, attribute in (("batch-name", "JobBatchName"), ("batch-id", "JobBatchId")):
        if value := arguments.last(option):
            yield f"MY.{attribute} = {unparse(checked_name(value), old=True)}"


def _write_ads(path: str, clusters: list[NewCluster], context: Context) -> None:
    texts = (text for cluster in clusters for text in ad_texts(cluster, context.user, context.now))
    if path == "-":
        sys.stdout.writelines(texts)
    else:
        with open(path, "w", encoding="utf-8") as file:
            file.writelines(texts)


def _report(clusters: list[NewCluster], arguments: Arguments, context: Context) -> None:
    sizes = {c["id"]: sum(block["count"] for block in c["blocks"]) for c in clusters}
    if arguments.has("terse"):
        lines = [f"{cluster}.0 - {cluster}.{jobs - 1}" for cluster, jobs in sizes.items()]
    else:
        doing, done = ("Dry-Run", "dry-run") if context.dry_run else ("Submitting", "submitted")
        lines = [f"{doing} job(s)" + "." * min(sum(sizes.values()), MAX_DOTS)]
        lines += [f"{jobs} job(s) {done} to cluster {cluster}." for cluster, jobs in sizes.items()]
    if arguments.has("verbose"):
        _write_ads("-", clusters, context)
    for line in lines:
        print(line)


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


def _user() -> str:
    import pwd

    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return str(os.getuid())
