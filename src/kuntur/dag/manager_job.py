"""The scheduler universe job that runs a DAG."""

import os
import shutil
import sys
import sysconfig

from kuntur.classad import quote
from kuntur.client.submitting import scheduler_job
from kuntur.config import Config
from kuntur.config.settings import dag as settings
from kuntur.config.settings.submit import SUBMIT_ALLOW_GETENV
from kuntur.dag.graph import Dag
from kuntur.dag.keywords import assignments
from kuntur.dag.request import Request
from kuntur.errors import KunturError
from kuntur.submit.files import Files
from kuntur.submit.words import join_words, literal

PROGRAM = "condor_dagman"
FILE_ATTRIBUTE = "DAG_File"
VARIABLES = "KUNTUR_* CONDOR_CONFIG _CONDOR_* XDG_* PATH PYTHONPATH PERL* PEGASUS_* TZ HOME USER"
# The job's attributes that hold its throttles, which may be edited while it runs.
THROTTLES = {
    "DAGMan_MaxJobs": settings.DAGMAN_MAX_JOBS_SUBMITTED,
    "DAGMan_MaxIdle": settings.DAGMAN_MAX_JOBS_IDLE,
    "DAGMan_MaxPreScripts": settings.DAGMAN_MAX_PRE_SCRIPTS,
    "DAGMan_MaxPostScripts": settings.DAGMAN_MAX_POST_SCRIPTS,
    "DAGMan_MaxHoldScripts": settings.DAGMAN_MAX_HOLD_SCRIPTS,
}


def describe(request: Request, dag: Dag, config: Config) -> tuple[dict[str, str], str]:
    """Return the job's submit commands, and the user's own lines, which come after them."""
    name = literal(request.files[0])
    variables = dict(dag.set_environment)
    for text in request.flags.get("insert_env", ()):
        variables |= assignments(text)
    commands = {
        **scheduler_job(
            literal(request.last("batch-name")) or f"{name}+$(ClusterId)",
            # A DAG that was killed runs again and resumes, unless it crashed by itself.
            exit_policy="ExitBySignal =!= true || ExitSignal =?= 6 || ExitSignal =?= 11",
        ),
        "executable": literal(_program()),
        "arguments": f'"-id $(ClusterId) {_quoted(list(request.words()))}"',
        "getenv": _wanted_variables(request, dag, config),
        "environment": f'"{_quoted([f"{key}={value}" for key, value in variables.items()])}"',
        "output": f"{name}.lib.out",
        "error": f"{name}.lib.err",
        "log": f"{name}.dagman.log",
        "batch_id": "$(ClusterId).0",
        "notification": request.last("notification") or "never",
        "MY.OtherJobRemoveRequirements": '"DAGManJobId =?= $(ClusterId)"',
        f"MY.{FILE_ATTRIBUTE}": literal(quote(request.path())),
        "MY.DAG_NodesTotal": str(len(dag.nodes)),
        **{f"MY.{key}": str(config[setting]) for key, setting in THROTTLES.items()},
        **{f"MY.{key}": text for key, text in dag.attributes.items()},
    }
    inserted = request.last("insert_sub_file")
    lines = [Files(request.folder).read(inserted, "file to insert")] if inserted else []
    return commands, "\n".join([*lines, *request.flags.get("append", ()), "queue", ""])


def write_submit_file(request: Request, commands: dict[str, str], rest: str) -> None:
    with open(request.path(".condor.sub"), "w", encoding="utf-8") as file:
        file.write("# Written by condor_submit_dag. Submitting this file runs the DAG.\n")
        file.writelines(f"{name} = {text}\n" for name, text in commands.items())
        file.write(rest)


def _quoted(words: list[str]) -> str:
    return literal(join_words(words).replace('"', '""'))


def _wanted_variables(request: Request, dag: Dag, config: Config) -> str:
    """Return the value of `getenv` for the DAG's job."""
    names = [*VARIABLES.split(), "LANG", "LC_*", *config[settings.DAGMAN_MANAGER_JOB_APPEND_GETENV]]
    names += [*dag.get_environment, *request.flags.get("include_env", ())]
    is_all = "import_env" in request.flags or "true" in map(str.lower, names)
    return "true" if is_all or config[SUBMIT_ALLOW_GETENV] else ", ".join(names)


def _program() -> str:
    """Find condor_dagman, and prefer the one that was installed with this command."""
    directories = (sysconfig.get_path("scripts"), os.path.dirname(sys.argv[0]), *os.get_exec_path())
    if found := shutil.which(PROGRAM, path=os.pathsep.join(filter(None, directories))):
        return os.path.abspath(found)
    raise KunturError(f"{PROGRAM} is not installed", "install Kuntur again")
