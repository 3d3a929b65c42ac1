"""`kuntur rsh` and `kuntur mpirun`, which the nodes of a parallel job call."""

import contextlib
import os
import shlex
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from msgspec import msgpack

from kuntur.cli.arguments.options import Command
from kuntur.cli.commands.attach import relay
from kuntur.cli.commands.chirp import Proxy
from kuntur.cli.render.tables import printable
from kuntur.errors import KunturError
from kuntur.model.attach import Kind, Shell
from kuntur.net.frame_channel import FrameChannel

RSH = Command(
    "kuntur rsh NODE COMMAND...",
    "From inside a parallel job, run a command in another of its nodes, as ssh would.\n"
    "NODE is a number, or `node-` and a number. The exit status is the command's.",
    [],
)
MPIRUN = Command(
    "kuntur mpirun [MPIRUN'S OPTIONS --] PROGRAM [ARGUMENTS...]",
    "Run an Open MPI program on all nodes of a parallel job, with a rank for each core.\n"
    "Every node calls this. Node 0 gets the program's output and exit status.",
    [],
)
DONE = ".mpi.done"  # In a node's scratch directory.
POLL_SECONDS = 0.1
CALLS_AT_ONCE = 16
# Ranks would start in node 0's directory. Two nodes on a machine must not share memory files.
ENTER = (
    'cd "$_CONDOR_JOB_IWD" && export OMPI_MCA_btl_vader_backing_directory="$_CONDOR_SCRATCH_DIR"'
    ' && exec "$@"'
)
OPEN_MPI = {
    "plm_rsh_no_tree_spawn": "1",  # Its daemons then detach, and stop using the pool's links.
    "if_base_do_not_resolve": "1",  # The nodes' names are made up.
    "hwloc_base_binding_policy": "none",  # It would take cores that other jobs use.
}


def rsh(argv: list[str]) -> int:
    RSH.parse(argv[:1])
    count, number = _node_and_count()[1], "".join(argv[:1]).removeprefix("node-")
    if len(argv) < 2 or not (number.isascii() and number.isdigit() and int(number[:9]) < count):
        raise KunturError(
            f"name a node from 0 to {count - 1}, and a command", f"usage: {RSH.usage}"
        )
    return _run_in(int(number), " ".join(argv[1:]))


def _run_in(node: int, command: str, *, reads: bool = True) -> int:
    request = Shell(command, [])
    with _proxy().detach("node", node) as connection:
        line = FrameChannel(connection)
        line.send(Kind.REQUEST, msgpack.encode(request))
        kind, last = relay(line, request, reads=reads)
    if kind != Kind.EXIT:
        raise KunturError(f"node {node}: {printable(last.decode(errors='replace'))}")
    return int(last)


def _proxy() -> Proxy:
    return Proxy(RSH.parse([]), "reaching another node")


def _node_and_count() -> tuple[int, int]:
    try:
        return int(os.environ["_CONDOR_PROCNO"]), int(os.environ["_CONDOR_NPROCS"])
    except (KeyError, ValueError):
        fix = "call it from the executable of a job with universe = parallel and a machine_count"
        raise KunturError("this is not a node of a parallel job", fix) from None


def mpirun(argv: list[str]) -> int:
    if argv[:1] in (["-h"], ["-help"], ["--help"]):
        MPIRUN.parse(argv[:1])
    at = argv.index("--") if "--" in argv and argv[0].startswith("-") else -1
    options, program = argv[: max(at, 0)], argv[at + 1 :]
    if not program or program[0].startswith("-"):
        raise KunturError("no program is named", f"usage: {MPIRUN.usage}")
    (node, count), scratch = _node_and_count(), os.environ["_CONDOR_SCRATCH_DIR"]
    if node:
        while not os.path.exists(f"{scratch}/{DONE}"):
            time.sleep(POLL_SECONDS)
        os.remove(f"{scratch}/{DONE}")
        return 0
    try:
        status = _launch(options, program)
    finally:
        with ThreadPoolExecutor(CALLS_AT_ONCE) as threads:
            list(threads.map(_signal_done, range(1, count)))
    return status if status >= 0 else 128 - status


def _launch(options: list[str], program: list[str]) -> int:
    if not shutil.which("mpirun"):
        raise KunturError("mpirun is not on the job's PATH", "install Open MPI on the machines")
    cores = _proxy().text("get_job_attr", "KunturNodeCpus").decode().strip('"').split(",")
    names = ["localhost", *(f"node-{number}" for number in range(1, len(cores)))]
    hosts = ",".join(f"{name}:{count}" for name, count in zip(names, cores, strict=True))
    settings = OPEN_MPI | {"plm_rsh_agent": f"{shlex.quote(sys.executable)} -m kuntur rsh"}
    environment = {f"OMPI_MCA_{name}": text for name, text in settings.items()} | os.environ
    words = ["mpirun", "--host", hosts, *["--allow-run-as-root"] * (os.getuid() == 0), *options]
    return subprocess.call([*words, "/bin/sh", "-c", ENTER, "sh", *program], env=environment)


def _signal_done(node: int) -> None:
    """Tell the `kuntur mpirun` that waits on another node that the program has ended."""
    with contextlib.suppress(KunturError):  # The node may end before it has answered.
        _run_in(node, f': > "$_CONDOR_SCRATCH_DIR/{DONE}"', reads=False)
