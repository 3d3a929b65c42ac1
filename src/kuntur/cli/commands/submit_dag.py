"""condor_submit_dag, and condor_dagman, which is the program of a DAG's own job."""

import gc
import os
import re

from kuntur.cli.arguments.connect import POOL_OPTIONS, connect
from kuntur.cli.arguments.options import Arguments, Command, Option, warn
from kuntur.dag.request import FLAGS, Request
from kuntur.errors import KunturError
from kuntur.submit.files import checked_name

ALIASES = {"force": ("f",), "append": ("a",), "batch-name": ("batch_name",)}
OPTIONS = [Option(f.name, f.takes, f.help, aliases=ALIASES.get(f.name, ())) for f in FLAGS]
NO_EFFECT = "verbose dorecovery do_recurse no_recurse allowversionmismatch"
NOT_IMPLEMENTED = "remote dagman lockfile load_save valgrind dumprescue schedd-address-file"

COMMAND = Command(
    "condor_submit_dag [OPTION...] FILE...",
    "Check a DAG, and queue the job that runs it. A failed DAG resumes where it stopped.",
    [
        *OPTIONS,
        Option("no_submit", "", "Only check the DAG and write its .condor.sub file."),
        *POOL_OPTIONS,
        *(
            Option(name, "", "This option is accepted, and has no effect.")
            for name in NO_EFFECT.split()
        ),
        *(
            Option(name, "N", "This option is accepted, and has no effect.")
            for name in ("debug", "submitmethod")
        ),
        *(Option(name, "", "", implemented=False) for name in NOT_IMPLEMENTED.split()),
    ],
)
DAGMAN = Command(
    "condor_dagman -id CLUSTER -dag FILE [OPTION...]",
    "Run a DAG as the job that condor_submit_dag queues. It is not for use by hand.",
    [
        Option("id", "CLUSTER", "Run as this cluster."),
        Option("dag", "FILE", "Read this DAG file."),
        *OPTIONS,
    ],
)
FILES = {
    "File for submitting this DAG to HTCondor": ".condor.sub",
    "Log of DAGMan debugging messages": ".dagman.out",
    "Log of HTCondor library output": ".lib.out",
    "Log of HTCondor library error messages": ".lib.err",
    "Log of the life of condor_dagman itself": ".dagman.log",
}


def main(argv: list[str]) -> int:
    request, cluster, rescue_file = submit(argv)
    if rescue_file:
        print(f"Running rescue DAG {os.path.relpath(rescue_file)}")
    if cluster:
        print(f"Submitting job(s).\n1 job(s) submitted to cluster {cluster}.")
    print("\n" + "-" * 71)
    for label, suffix in FILES.items():
        moved = suffix == ".dagman.out" and request.last("outfile_dir")
        print(f"{label:51}: {request.out_path if moved else request.files[0] + suffix}")
    if not cluster:
        print(
            f"\nNothing was submitted. To run the DAG: condor_submit {request.files[0]}.condor.sub"
        )
    print("\n" + "-" * 71)
    return 0


def submit(argv: list[str]) -> tuple[Request, int | None, str]:
    """Check and queue a DAG.

    Returns the request, the DAG's cluster if it was queued, and the rescue file that it uses.
    """
    arguments = COMMAND.parse(_in_lower_case(argv))
    if not arguments.words:
        raise KunturError("no DAG file is named", f"usage: {COMMAND.usage}")
    from kuntur.dag import manager_job, starting

    gc.disable()  # A large graph holds no garbage.
    request = _request(arguments, arguments.words)
    dag, config, rescue_file = starting.prepare(request, warn)
    if arguments.has("no_submit"):
        manager_job.write_submit_file(request, *manager_job.describe(request, dag, config))
        return request, None, rescue_file
    return request, starting.submit(connect(arguments), request, dag, config, warn), rescue_file


def dagman(argv: list[str]) -> int:
    arguments = DAGMAN.parse(_in_lower_case(argv))
    if not (job := arguments.integer("id")) or not arguments.has("dag"):
        raise KunturError("condor_dagman runs only as a job", "run condor_submit_dag FILE")
    from kuntur.dag import driver
    from kuntur.host import installation

    installation.pin(["pcre2", "psutil"])
    return driver.run(_request(arguments, arguments.all("dag")), job)


def _in_lower_case(argv: list[str]) -> list[str]:
    """Put options in lower case: HTCondor's manual writes -MaxIdle, and users write -maxidle."""
    return [word.lower() if re.fullmatch(r"--?[A-Za-z_-]+", word) else word for word in argv]


def _request(arguments: Arguments, files: list[str]) -> Request:
    used = [flag for flag in FLAGS if arguments.has(flag.name)]
    for flag in used:
        if (
            flag.takes == "N"
            and (arguments.integer(flag.name) or 0) < 0
            and flag.name != "priority"
        ):
            raise KunturError(f"-{flag.name} takes a number from 0 up")
    flags = {flag.name: list(map(checked_name, arguments.all(flag.name))) for flag in used}
    return Request(checked_name(os.getcwd()), list(map(checked_name, files)), flags)
