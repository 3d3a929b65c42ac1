"""htcondor dag: submits, shows, reruns, halts and resumes DAGs."""

import os
from pathlib import Path

from kuntur.cli.arguments.connect import connect
from kuntur.cli.arguments.options import JSON, Arguments, Command, Option, printed_json, warn
from kuntur.cli.arguments.verbs import Verbs, dispatch
from kuntur.cli.render.tables import printable
from kuntur.client.pool import Pool
from kuntur.errors import KunturError

MAX_LISTED = 20
STATUS = Command(
    "htcondor dag status FILE | ID",
    "Show a DAG's progress, and why its nodes failed or are held.",
    [Option("all", "", f"List all of those nodes, and not the first {MAX_LISTED}."), JSON],
)
RERUN = Command(
    "htcondor dag rerun FILE | ID [NODE...]",
    "Run the nodes again, with their descendants and all that has not succeeded.\n"
    "A NODE may be a splice, or a pattern such as 'fit_*'. The last run's options are used.",
    [Option("dry-run", "", "Only list the nodes that would run.")],
)
HALT = Command("htcondor dag halt FILE | ID", "Start no more nodes. Running nodes continue.")
RESUME = Command("htcondor dag resume FILE | ID", "Resume a halted DAG.")


def main(argv: list[str]) -> int:
    return dispatch("dag", VERBS, argv)


def submit(argv: list[str]) -> int:
    from kuntur.cli.commands import submit_dag

    request, cluster, _ = submit_dag.submit(argv)
    print(f"DAG {cluster} was submitted." if cluster else f"Wrote {request.files[0]}.condor.sub.")
    return 0


def status(argv: list[str]) -> int:
    from kuntur.dag.status import facts, report

    arguments = STATUS.parse(argv)
    pool, path = _locate(STATUS, arguments)
    lines = list(report(pool, path, None if arguments.has("all") else MAX_LISTED))
    if arguments.has("json"):
        printed_json(arguments, facts(path) | {"lines": lines})
    else:
        print("\n".join(map(printable, lines)))
    return 0


def rerun(argv: list[str]) -> int:
    from kuntur.dag import rerun
    from kuntur.dag.progress import Phase
    from kuntur.dag.reading import shortened

    arguments = RERUN.parse(argv)
    pool, path = _locate(RERUN, arguments)
    request, nodes = rerun.plan(path, arguments.words[1:])
    names = [node.name for node in nodes if node.phase != Phase.DONE]
    if arguments.has("dry-run"):
        print("\n".join(names))
    else:
        cluster = rerun.submit(pool, request, nodes, warn)
        print(f"DAG {cluster} was submitted, to run {len(names)} node(s): {shortened(names)}")
    return 0


def halt(argv: list[str]) -> int:
    _, path = _locate(HALT, HALT.parse(argv))
    if not os.path.isfile(path):
        raise KunturError(f"there is no DAG file {path}", f"usage: {HALT.usage}")
    Path(f"{path}.halt").touch()
    print(f"{os.path.relpath(path)} starts no more nodes until it is resumed.")
    return 0


def resume(argv: list[str]) -> int:
    _, path = _locate(RESUME, RESUME.parse(argv))
    if not os.path.exists(f"{path}.halt"):
        raise KunturError(f"{os.path.relpath(path)} is not halted", "condor_release ends a hold")
    os.unlink(f"{path}.halt")
    print(f"{os.path.relpath(path)} is resumed.")
    return 0


def _locate(command: Command, arguments: Arguments) -> tuple[Pool, str]:
    from kuntur.dag.status import locate

    if not arguments.words or (len(arguments.words) > 1 and command is not RERUN):
        raise KunturError("name one DAG, by its file or its job id", f"usage: {command.usage}")
    pool = connect()
    return pool, locate(pool, arguments.words[0])


VERBS: Verbs = {
    "submit": (submit, "Queue a DAG, with the options of condor_submit_dag."),
    "status": (status, "Show its progress, and the cause of each failure."),
    "rerun": (rerun, "Run chosen nodes again, with their descendants."),
    "halt": (halt, "Start no more nodes."),
    "resume": (resume, "Resume a halted DAG."),
}
