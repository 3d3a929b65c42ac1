"""Finds the command that was asked for, runs it, and prints its error if it has one."""

import gc
import io
import os
import sys

from kuntur.errors import KunturError, did_you_mean
from kuntur.host import system

# `condor_NAME` and `kuntur NAME` call the function `module:name` with the remaining words.
COMMANDS = {
    "submit": ("submit:main", "Queue the jobs that a submit file describes."),
    "run": ("run:run", "Queue a command, with no submit file."),
    "rerun": ("run:rerun", "Queue a batch's failed jobs again."),
    "job": ("job:main", "Submit a job, or say how it is doing."),
    "jobset": ("jobset:main", "Submit, list and remove sets of jobs."),
    "submit_dag": ("submit_dag:main", "Queue a workflow of jobs that depend on each other."),
    "dag": ("dag:main", "Show a workflow's status, rerun its nodes, or halt it."),
    "dagman": ("submit_dag:dagman", "The program that runs a workflow."),
    "q": ("q:main", "Show the queue."),
    "status": ("status:main", "Show the machines and their slots."),
    "history": ("history:main", "Show jobs that have left the queue."),
    "why": ("why:main", "Say why a job waits, is held or was evicted, and what to do."),
    "usage": ("usage:main", "Compare what jobs requested with what they used."),
    "userprio": ("userprio:main", "Show or set users' priorities."),
    "watch_q": ("watch_q:main", "Show the progress of batches as it happens."),
    "web": ("web:main", "Serve a dashboard to your browser."),
    "wait": ("wait:main", "Wait until the jobs in an event log have ended."),
    "rm": ("job_actions:remove", "Remove jobs."),
    "hold": ("job_actions:hold", "Stop jobs, and keep them from starting."),
    "release": ("job_actions:release", "Let held jobs run."),
    "suspend": ("job_actions:suspend", "Freeze running jobs."),
    "continue": ("job_actions:resume", "Let suspended jobs go on."),
    "vacate_job": ("job_actions:vacate", "Evict running jobs, which then run again."),
    "vacate": ("machine_actions:vacate", "Evict the jobs that run on a machine."),
    "drain": ("machine_actions:drain", "Empty a machine, and keep it empty."),
    "off": ("machine_actions:off", "Take a machine out of the pool."),
    "on": ("machine_actions:on", "Bring it back, or wake it."),
    "restart": ("machine_actions:restart", "Restart a machine's agent."),
    "energy": ("energy:main", "Show what sleeping machines have saved."),
    "qedit": ("edit:qedit", "Change attributes of queued jobs."),
    "prio": ("edit:prio", "Change the order of your own jobs."),
    "ssh_to_job": ("attach:ssh", "Open a shell in a running job."),
    "tail": ("attach:tail", "Print the end of a running job's output."),
    "transfer_data": ("transfer_data:main", "Fetch the outputs of jobs submitted with -spool."),
    "store_cred": ("store_cred:main", "Keep a token for jobs to use."),
    "chirp": ("chirp:main", "From inside a job, reach its ad, its log and its owner's files."),
    "mpirun": ("mpi:mpirun", "From inside a parallel job, run an MPI program on all its nodes."),
    "rsh": ("mpi:rsh", "From inside a parallel job, run a command in another node."),
    "config_val": ("config_val:main", "Print settings."),
    "reconfig": ("daemons:reconfig", "Make the pool read its configuration again."),
    "completion": ("completion:main", "Print a script with which a shell completes commands."),
    "bindings": ("bindings:main", "Let programs for HTCondor's Python bindings use Kuntur."),
    "version": ("version:main", "Print the version."),
    "up": ("daemons:up", "Start this host's daemons, or those that have died."),
    "down": ("daemons:down", "Stop this host's daemons. Running jobs go back to the queue."),
    "init": ("members:init", "Make a pool that other machines can join."),
    "invite": ("members:invite", "Print the line with which a machine or a user joins."),
    "join": ("members:join", "Join a pool, with the line from an invite."),
    "members": ("members:members", "List the pool's hosts and remote users."),
    "revoke": ("members:revoke", "Shut a host or a user out of the pool."),
    "slurm": ("slurm:main", "Borrow machines from Slurm while jobs wait."),
    "doctor": ("doctor:main", "Look for faults on this host and in its pool."),
    "ps": ("daemons:ps", "List this host's daemons."),
    "backup": ("database:backup", "Write the queue and history to a file."),
    "restore": ("database:restore", "Put a backup in the pool's store."),
    "move_database": ("database:move", "Move the pool's store from SQLite to PostgreSQL."),
}


def main() -> None:
    gc.set_threshold(100_000)  # Imports and long listings make many objects, and little garbage.
    try:
        status = _run_and_flush()
    except BrokenPipeError:
        status = 141  # As if by SIGPIPE.
    except KeyboardInterrupt:
        status = 130
    except Exception as error:
        print(f"ERROR: {_explained(error)}", file=sys.stderr)
        status = 1
    gc.freeze()  # Or Python would search all objects for cycles as it exits.
    sys.exit(status)


def _explained(error: Exception) -> KunturError:
    if isinstance(error, KunturError):
        return error
    if isinstance(error, OSError):
        return KunturError(error.strerror or str(error), where=str(error.filename or ""))
    if os.environ.get("KUNTUR_DEBUG"):
        raise error
    fix = "please report it, with what the command prints when KUNTUR_DEBUG=1 is set"
    return KunturError(f"a bug in Kuntur: {error!r}", fix)


def _run_and_flush() -> int:
    if sys.stdout is None:  # It was closed.
        sys.stdout = io.TextIOWrapper(io.FileIO(os.devnull, "w"))
    if isinstance(sys.stdout, io.TextIOWrapper):
        # File names need not be UTF-8. They go out as the bytes that came in.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        return _run(os.path.basename(sys.argv[0]), sys.argv[1:])
    finally:
        try:
            sys.stdout.flush()
        except OSError:
            sys.stdout = sys.stderr  # Or Python would try again, and complain, as it exits.
            raise


def _run(program: str, argv: list[str]) -> int:
    if program.startswith("condor_"):
        name = program.removeprefix("condor_")
    elif not argv or argv[0].lstrip("-") in ("h", "help"):
        print("Usage: kuntur COMMAND [-help]\n\nCommands, most of them also condor_COMMAND:")
        print("\n".join(f"  {name:13} {about}" for name, (_, about) in COMMANDS.items()))
        return 0
    else:
        name, *argv = argv
        name = name.lstrip("-")
    if name not in COMMANDS:
        guess = did_you_mean(name, list(COMMANDS))
        fix = f"did you mean {guess}?" if guess else "`kuntur help` lists the commands"
        raise KunturError(f"there is no command {name}", fix)
    system.require(name, f"kuntur {name}")
    module, function = COMMANDS[name][0].split(":")
    status: int = getattr(
        __import__(f"kuntur.cli.commands.{module}", fromlist=[function]), function
    )(argv)
    return status
