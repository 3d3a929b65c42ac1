"""The base class of the container runtimes."""

import os
import re
import signal
import subprocess
from abc import ABC, abstractmethod

from kuntur.agent.containers.plan import Plan, start_error
from kuntur.agent.execution.engine_state import DIRECTORY_SUFFIX
from kuntur.agent.protocol import RunnerSettings
from kuntur.host import directories
from kuntur.host.cgroups import Group
from kuntur.host.process_tree import ProcessTree
from kuntur.host.program import Process
from kuntur.host.spawn import Launch
from kuntur.model.api import Attributes
from kuntur.model.codes import Hold
from kuntur.transfer.client.courier_client import Cancellation
from kuntur.transfer.protocol.messages import TransferError

Done = subprocess.CompletedProcess[str]

TOOL_SECONDS = 300
MAX_ERROR_CHARS = 500
ERROR = re.compile(r"^(FATAL|ERROR|Error) *: *")
REMARK = re.compile(r'WARN|INFO|time="[^"]*" level=(warning|info)')
NO_PROGRAM, NO_INTERPRETER = 93, 94
# Run in the container after a failure. The program's name is $0.
CHECK = f"""
path=$(command -v "$0") || exit {NO_PROGRAM}
case $path in */*) [ -x "$path" ] || exit {NO_PROGRAM};; *) exit;; esac
read -r line <"$path"
case $line in '#!'*) set -f; set -- ${{line#??}}; [ -x "$1" ] && exit;; *) exit;; esac
printf %s "$1"; exit {NO_INTERPRETER}
"""


class Container(ABC):
    """One run's container. Each method may raise TransferError, which holds the job. Only
    `cancellation` may be used from other threads."""

    stays_in_group = True  # Whether its processes descend from the command that starts it.

    def __init__(self, plan: Plan, settings: RunnerSettings) -> None:
        self.plan, self.settings = plan, settings
        self.cancellation = Cancellation()
        self.attributes: Attributes = {}  # For the job's ad, once it has started.
        self.directory = plan.scratch + DIRECTORY_SUFFIX
        os.makedirs(self.directory, mode=0o700, exist_ok=True)

    @abstractmethod
    def prepare(self) -> Launch:
        """Get the image ready, and return the command that runs the job."""

    @abstractmethod
    def enter(self, argv: list[str], terminal: str) -> Launch:
        """The command that runs `argv` beside the job. `terminal` is its TERM, if it has one."""

    @abstractmethod
    def check_exit(self, status: int) -> None:
        """Raise if the job's program never ran."""

    def process_tree(self, leader: Process, group: Group | None, mark: str) -> ProcessTree:
        """The job's processes, once `leader` has been started."""
        return ProcessTree(leader, group, mark)

    def ran_out(self) -> bool:
        """Whether the job exceeded a memory limit that the runtime set, outside the job's
        cgroup."""
        return False

    def close(self) -> None:
        directories.remove(self.directory)

    def environment(self) -> dict[str, str]:
        """The runtime's environment. The job's variables, such as LD_PRELOAD, are not for it."""
        return dict(os.environ)

    def run_tool(self, *argv: str, slow: bool = False, more: dict[str, str] | None = None) -> Done:
        """Run a command of the runtime, with the variables `more` added. A `slow` one has no
        timeout, and is killed if the run is stopped."""
        try:
            process = subprocess.Popen(
                argv,
                env=self.environment() | (more or {}),
                cwd=self.directory,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise start_error(str(error)) from None

        def kill() -> None:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)

        with process, (self.cancellation if slow else Cancellation()).by(kill):
            try:
                streams = process.communicate(timeout=None if slow else TOOL_SECONDS)
            except subprocess.TimeoutExpired:
                raise start_error(f"{argv[0]} did not answer in {TOOL_SECONDS} s") from None
            finally:
                kill()
        return Done(argv, process.returncode, *(one.decode(errors="replace") for one in streams))

    def bad_image(self, why: str) -> TransferError:
        name = self.plan.image.removeprefix(f"{self.plan.scratch}/")
        reason = f"Cannot use the container image {name}: {why}"
        return TransferError(Hold.INVALID_CONTAINER_IMAGE, 0, reason)

    def raise_if_unrunnable(self, checked: Done) -> None:
        """Raise if the script CHECK found that the program or its interpreter is missing."""
        program = self.plan.program.removeprefix(f"{self.plan.scratch}/")
        if checked.returncode == NO_PROGRAM:
            fix = "To send the submit machine's file, set transfer_executable = true"
            raise start_error(f"it has no program {program} that may be run. {fix}")
        if checked.returncode == NO_INTERPRETER and checked.stdout.endswith("\r"):
            raise start_error(f"{program} has Windows line ends. Fix that with dos2unix")
        if checked.returncode == NO_INTERPRETER:
            raise start_error(
                f"{program} names the interpreter {checked.stdout}, which the image lacks"
            )


def error_text(done: Done) -> str:
    """The error message of a runtime's command. Warnings and advice may follow it."""
    lines = re.sub(r"\x1b\[[0-9;]*m", "", done.stderr).splitlines()
    lines = [line for line in lines if line.strip() and "--help" not in line]
    errors = [*filter(ERROR.match, lines)] or [line for line in lines if not REMARK.match(line)]
    last = (errors or lines or [f"{done.args[0]} exited with {done.returncode}"])[-1]
    return ERROR.sub("", last)[:MAX_ERROR_CHARS].strip()
