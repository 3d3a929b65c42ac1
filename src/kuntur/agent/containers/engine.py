"""Runs a job with Podman or Docker. The runner sends the signals.

On a shared host, Podman's processes stay in the job's cgroup. Otherwise the engine sets the limits.
"""

import contextlib
import json
import os
import re
import resource
import signal
import subprocess
import time
from pathlib import Path
from typing import Any

from kuntur.agent.containers import gpus
from kuntur.agent.containers.container import CHECK, TOOL_SECONDS, Container, error_text
from kuntur.agent.containers.plan import DOCKER_URL, Plan, start_error, with_temporary_directories
from kuntur.agent.execution import engine_state
from kuntur.agent.execution.launch import JOB_AD, ad_file
from kuntur.agent.protocol import RunnerSettings
from kuntur.host import processes, system
from kuntur.host.cgroups import Group, group_of
from kuntur.host.process_tree import ProcessTree, kill_until_gone
from kuntur.host.program import Process
from kuntur.host.spawn import Launch
from kuntur.transfer.protocol.messages import TransferError

INIT_FAILURES = (1, 126, 127)  # How catatonit and tini exit if they cannot start the program.
MIN_MEMORY_MIB = 6  # Docker refuses less.
MAX_FILE_VALUE = 8000  # Engines read lines of up to 64 KiB.
POLL_SECONDS = 0.25  # About as long as an engine takes to start a container.
AFFECTS_ENGINE = re.compile(r"^(LD_|XDG_|_?CONTAINER|DOCKER|PODMAN|PATH$|HOME$)|\*$")


class Engine(Container):
    """A container that Podman or Docker runs."""

    def __init__(
        self, plan: Plan, settings: RunnerSettings, limits: list[str], *, podman: bool
    ) -> None:
        """`limits` are the cgroup controllers that the engine is asked to use."""
        super().__init__(plan, settings)
        self.stays_in_group = podman and settings.runtimes.is_shared
        if self.stays_in_group:
            engine_state.make_store(settings)
        self._command = engine_state.command(settings)
        self._podman, self._limits = podman, limits
        self._name = engine_state.container_name(settings, self.directory)
        self._image = plan.image.removeprefix(DOCKER_URL)
        self._runs_program = False  # As opposed to an entry point.
        self._created = False
        self._state: dict[str, Any] = {}
        self._group: Group | None = None  # The engine's, which is gone once the job has ended.
        self._ran_out = False

    def environment(self) -> dict[str, str]:
        return engine_state.environment(self.settings)

    def prepare(self) -> Launch:
        plan = self.plan
        has_entry_point = bool(self._get_image().get("Entrypoint"))
        self._runs_program = bool(plan.program) and not (has_entry_point and plan.keeps_entry_point)
        words = [*filter(None, [plan.program]), *plan.arguments]
        if (done := self._create(words, entry_point=self._runs_program)).returncode:
            raise start_error(error_text(done))
        return Launch(self._start(plan.reads_input), self.environment(), self.directory)

    def enter(self, argv: list[str], terminal: str) -> Launch:
        options = ["--interactive", *(["--tty", f"--env=TERM={terminal}"] if terminal else [])]
        argv = [*self._command, "exec", *options, self._name, *argv]
        return Launch(argv, self.environment(), self.directory)

    def process_tree(self, leader: Process, group: Group | None, mark: str) -> ProcessTree:
        try:
            found = self._await_start(leader.pid)
        except TransferError:
            processes.send([leader.pid])
            leader.wait()
            raise
        self._group = group_of(found["State"]["Pid"], found["Id"])
        tree = _Contained(leader, found["State"]["Pid"], self)
        for pid in tree.members() if self.settings.nice else []:
            with contextlib.suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, pid, self.settings.nice)
        self._note_ports(found["NetworkSettings"]["Ports"] or {})
        return tree

    def inspect(self) -> dict[str, Any]:
        done = self.run_tool(*self._command, "container", "inspect", self._name)
        if done.returncode:
            raise start_error(error_text(done))
        found: dict[str, Any] = json.loads(done.stdout)[0]
        self._state = found["State"]
        return found

    def ran_out(self) -> bool:
        self._ran_out |= bool(self._group and self._group.ran_out())
        # Podman 4 leaves OOMKilled false, but its monitor makes this file.
        reported = self._state.get("OOMKilled") or os.path.exists(f"{self.directory}/oom")
        return self._ran_out or bool(reported)

    def check_exit(self, status: int) -> None:
        if self._state["StartedAt"].startswith("0001"):
            raise start_error(
                self._state["Error"] or error_text(self.run_tool(*self._start(False)))
            )
        if status in INIT_FAILURES and self._runs_program:
            engine_state.remove_container(self.settings, self.directory)
            self._create(["/bin/sh", "-c", CHECK, self.plan.program], entry_point=True)
            self.raise_if_unrunnable(self.run_tool(*self._start(False)))

    def close(self) -> None:
        if self._created:
            engine_state.remove_container(self.settings, self.directory)
        super().close()

    def _await_start(self, leader: int) -> dict[str, Any]:
        """Wait until the container runs or has ended, and return what `inspect` says."""
        deadline = time.monotonic() + TOOL_SECONDS
        while time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
            ended = not processes.is_alive(leader)
            if (found := self.inspect())["State"]["Pid"] or ended:
                return found
        raise start_error(f"{self._command[0]} did not start it in {TOOL_SECONDS} s")

    def _get_image(self) -> dict[str, Any]:
        """Pull the image if that is needed, and return its configuration."""
        inspect_image = (*self._command, "image", "inspect", "--")
        if self.plan.always_pull or (done := self.run_tool(*inspect_image, self._image)).returncode:
            self._image = qualified(self._image)
            done = self.run_tool(*self._command, "pull", "--quiet", "--", self._image, slow=True)
            done = done if done.returncode else self.run_tool(*inspect_image, self._image)
        if done.returncode:
            raise self.bad_image(error_text(done))
        image = json.loads(done.stdout)[0]
        self._image = image["Id"]
        return image.get("Config") or {}

    def _start(self, reads_input: bool) -> list[str]:
        return [*self._command, "start", "--attach", *["--interactive"] * reads_input, self._name]

    def _create(self, words: list[str], *, entry_point: bool) -> subprocess.CompletedProcess[str]:
        """Create the container. With `entry_point`, the first word replaces the image's own."""
        plan, self._created = self.plan, True
        variable_options, passed_on = self._variables()
        options = [
            f"--name={self._name}",
            "--init",  # A first process ignores every signal that it has no handler for.
            "--log-driver=none",
            "--cap-drop=all",
            "--security-opt=no-new-privileges",
            *self._user(),
            f"--workdir={plan.cwd}",
            *["--interactive"] * plan.reads_input,
            *(mount.option() for mount in with_temporary_directories(plan)),
            *([f"--network={plan.network}"] if plan.network else []),
            *(f"--publish={port}" for port in {*plan.ports.values()} if plan.network != "host"),
            *_cgroup_limits(plan, self._limits),
            *_process_limits(plan),
            *_shared_memory(plan, self.settings.runtimes.engine_options),
            *variable_options,
            *(_for_podman(plan) if self._podman else _for_docker(plan, self.settings)),
            *gpus.engine_options(plan.gpus, podman=self._podman),
            *self.settings.runtimes.engine_options,
        ]
        if entry_point:
            first, *words = words
            options.append(f"--entrypoint={json.dumps([first]) if self._podman else first}")
        return self.run_tool(
            *self._command, "create", *options, self._image, *words, more=passed_on
        )

    def _user(self) -> list[str]:
        """The options that make the job's processes and files the account's own."""
        user = f"--user={os.getuid()}:{os.getgid()}"
        if not (self._podman and os.getuid()):
            return [user]
        ranges = self.run_tool(*self._command, "unshare", "cat", "/proc/self/uid_map").stdout
        # With no subordinate ids there is one id, and runc needs that to be 0 inside.
        return ["--user=0:0"] if len(ranges.splitlines()) == 1 else [user, "--userns=keep-id"]

    def _variables(self) -> tuple[list[str], dict[str, str]]:
        """Return the options that set the job's variables, and the variables for the engine to pass
        on.

        Anyone can read a command line, so a value stands there only if it fits no line of a file
        and could affect the engine.
        """
        variables, ids = dict(self.plan.environment), self.plan.gpus.nvidia_ids
        variables["NVIDIA_VISIBLE_DEVICES"] = ",".join(ids) or "void"
        if ids and "CUDA_VISIBLE_DEVICES" in variables:  # It counts from 0 inside.
            variables["CUDA_VISIBLE_DEVICES"] = ",".join(map(str, range(len(ids))))
        options = [f"--env-file={self.directory}/environment"]
        passed_on = {}
        with open(f"{self.directory}/environment", "w", encoding="utf-8") as file:
            for name, value in variables.items():
                if name.isidentifier() and value.isprintable() and len(value) < MAX_FILE_VALUE:
                    file.write(f"{name}={value}\n")
                elif name in os.environ or AFFECTS_ENGINE.search(name):
                    options.append(f"--env={name}={value}")
                else:
                    options.append(f"--env={name}")
                    passed_on[name] = value
        return options, passed_on

    def _note_ports(self, published: dict[str, Any]) -> None:
        """Publish each service's port on the host, in the job's ad and in its ad file."""
        for name, port in self.plan.ports.items():
            if self.plan.network == "host":
                self.attributes[f"{name}_HostPort"] = str(port)
            elif bound := published.get(f"{port}/tcp"):
                self.attributes[f"{name}_HostPort"] = bound[0]["HostPort"]
        if self.attributes:
            with contextlib.suppress(OSError), open(f"{self.plan.scratch}/{JOB_AD}", "ab") as file:
                file.write(ad_file(self.attributes))


class _Contained(ProcessTree):
    """A container's processes. All descend from `init`; the leader only relays the streams."""

    def __init__(self, leader: Process, init: int, engine: Engine) -> None:
        super().__init__(leader, None, "")
        self._init = processes.identity(init)
        self._engine = engine

    def members(self) -> list[int]:
        pid = self._init[0]
        if self._engine.stays_in_group:
            engine_state.short_store(self._engine.settings)
        if not pid or processes.identity(pid) != self._init:
            return []
        return list(filter(processes.is_alive, processes.with_descendants([pid])))

    def signal_leader(self, number: int) -> None:
        processes.send(self.members()[:1], number)

    def signal_all(self, number: int) -> int:
        if number == signal.SIGKILL and not self.members():  # The engine may have hung.
            super().signal_leader(number)
        return super().signal_all(number)

    def wait(self) -> tuple[int, resource.struct_rusage]:
        super().wait()
        kill_until_gone(self.members)
        state = self._engine.inspect()["State"]
        # As a constant it would outlive its type, and Python 3.11 would exit with a SystemError.
        no_usage = resource.struct_rusage((0,) * 16)
        return -signal.SIGKILL if state["Running"] else state["ExitCode"], no_usage


def qualified(image: str) -> str:
    """The image's name with its registry. None means Docker Hub, which Podman does not assume."""
    host, slash, _ = image.partition("/")
    has_registry = slash and ("." in host or ":" in host or host == "localhost")
    return image if has_registry else f"docker.io/{image}"


def _cgroup_limits(plan: Plan, controllers: list[str]) -> list[str]:
    options = [f"--cpu-shares={1024 * plan.cpus}"] if "cpu" in controllers else []
    if plan.memory_mib and "memory" in controllers:
        size = max(plan.memory_mib, MIN_MEMORY_MIB)
        options += [f"--memory={size}m", f"--memory-swap={size}m"]
    return options


def _process_limits(plan: Plan) -> list[str]:
    """The ulimits that any other job has. Podman's own can be more than it is allowed to set."""
    options = []
    wanted = {"nofile": None, "nproc": None, "stack": plan.stack_kib << 10 or None}
    for name, size_wanted in (wanted | {"core": plan.core_bytes}).items():
        soft, hard = resource.getrlimit(getattr(resource, f"RLIMIT_{name.upper()}"))
        if name == "nproc":  # Podman lowers its own to the number of ids that there are.
            ids = int(Path("/proc/sys/kernel/pid_max").read_text())
            soft, hard = (ids if one < 0 else min(one, ids) for one in (soft, hard))
        if size_wanted is not None:
            soft = min((one for one in (size_wanted, hard) if one >= 0), default=-1)
        options.append(f"--ulimit={name}={soft}:{hard}")
    return options


def _shared_memory(plan: Plan, site_options: list[str]) -> list[str]:
    """The option for the size of /dev/shm. It counts as memory, so it needs no smaller limit."""
    if any(option.startswith("--ipc") for option in site_options):
        return []  # Podman refuses a size for a /dev/shm that is not the container's own.
    return [f"--shm-size={plan.memory_mib or system.memory_mib()}m"]


def _for_podman(plan: Plan) -> list[str]:
    return [
        "--security-opt=label=disable",  # SELinux would keep the job from its own directories.
        "--stop-timeout=0",
        f"--umask={plan.umask:04o}",
        "--pids-limit=-1",
    ]


def _for_docker(plan: Plan, settings: RunnerSettings) -> list[str]:
    cap = settings.processes_per_cpu * max(plan.cpus, 1)
    return [f"--pids-limit={cap}"] if cap and settings.runtimes.is_shared else []
