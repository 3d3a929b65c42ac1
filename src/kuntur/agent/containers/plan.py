"""Describes a job's container in terms that do not depend on the runtime."""

import csv
import io
import os

from msgspec import Struct

from kuntur.agent.containers.gpus import Gpus, assigned
from kuntur.agent.execution.context import POOL_VARIABLES
from kuntur.agent.protocol import RunnerSettings
from kuntur.classad import Ad
from kuntur.config.setting import words
from kuntur.host.spawn import Launch
from kuntur.host.system import USUAL_UMASK
from kuntur.model.codes import Hold
from kuntur.model.file_names import scheme_of
from kuntur.submit.variables import HOST_PATHS, TEMPORARY, job_variables, shell_variables
from kuntur.transfer.files.walk import is_inside
from kuntur.transfer.protocol.messages import TransferError
from kuntur.transfer.sandbox.spec import Rules, last_part

DOCKER_URL = "docker://"
HOST_VARIABLES = {"PATH", "HOME", "_CONDOR_BIN", *POOL_VARIABLES}  # They would mislead inside.
OWN_DIRECTORY = ".kuntur.container"  # In scratch, so that what is written there counts as disk.


class Mount(Struct):
    """A bind mount of a host's path into the container."""

    source: str
    target: str
    read_only: bool = False

    def option(self) -> str:
        """The --mount option. Every runtime reads its value as a row of CSV."""
        row = io.StringIO()
        cells = ["type=bind", f"source={self.source}", f"destination={self.target}"]
        csv.writer(row, lineterminator="").writerow(cells + ["readonly"] * self.read_only)
        return f"--mount={row.getvalue()}"


class Plan(Struct, kw_only=True):
    """All that a runtime needs to know to make one job's container."""

    image: str  # A URL, or an absolute path.
    scratch: str
    cwd: str
    program: str  # Empty for the image's own.
    arguments: list[str]
    mounts: list[Mount]
    environment: dict[str, str] = {}
    keeps_entry_point: bool = False
    always_pull: bool = False
    reads_input: bool = False
    network: str = ""  # Empty for the runtime's usual one.
    ports: dict[str, int] = {}
    gpus: Gpus = Gpus()
    cpus: int = 1
    memory_mib: int = 0
    stack_kib: int = 0
    core_bytes: int = 0
    umask: int = USUAL_UMASK


def start_error(reason: str) -> TransferError:
    return TransferError(Hold.FAILED_TO_CREATE_PROCESS, 0, f"Cannot start the container: {reason}")


def plan(
    job: Ad, slot: Ad, command: Launch, scratch: str, settings: RunnerSettings, memory_mib: int
) -> Plan:
    """Describe the container for a job. `command` is what would run with no container."""
    rules = Rules(job, slot)
    target = job.string("ContainerTargetDir")
    cwd = _inner(target, "container_target_dir") if target else command.cwd
    image, program = _image(job, rules, scratch), job.string("Cmd")
    carried = job.boolean("TransferExecutable", default=True)
    if program and (carried or os.path.isfile(command.argv[0])):
        program = command.argv[0]
    mounts = [
        *(Mount(directory, directory) for directory in settings.runtimes.directories),
        *_shared_inputs(rules, [program] if carried else [], image),
        *_under_scratch(job, scratch),
        Mount(scratch, scratch),
        Mount(command.cwd, _inner(command.cwd, "initialdir")),
        Mount(command.cwd, cwd),
    ]
    services = words(job.string("ContainerServiceNames"))
    return Plan(
        image=image,
        scratch=scratch,
        cwd=cwd,
        program=program,
        arguments=command.argv[1:],
        mounts=sorted({one.target: one for one in mounts}.values(), key=lambda one: one.target),
        environment=_environment(job, command, scratch, cwd, settings, mounts),
        keeps_entry_point="DockerImage" in job and not job.boolean("DockerOverrideEntrypoint"),
        always_pull=job.string("DockerPullPolicy").lower() == "always",
        reads_input=job.string("In", os.devnull) != os.devnull,
        network=_network(job, slot, settings),
        ports={name: job.integer(f"{name}_ContainerPort") for name in services},
        gpus=assigned(slot),
        cpus=slot.integer("Cpus", 1),
        memory_mib=memory_mib,
        stack_kib=command.stack_kib,
        core_bytes=command.core_bytes,
        umask=command.umask,
    )


def _inner(path: str, command: str) -> str:
    """Normalize and check a path inside the container, which the submit `command` gave."""
    plain = "/" + os.path.normpath(path).lstrip("/")
    if not path.startswith("/") or plain == "/" or not path.isprintable():
        raise start_error(f"{command} is {path!r}. Name a directory below /, such as /work")
    return plain


def _image(job: Ad, rules: Rules, scratch: str) -> str:
    if name := job.string("DockerImage"):
        return DOCKER_URL + name.removeprefix(DOCKER_URL)
    name = job.string("ContainerImage")
    if scheme_of(name):
        return name
    # condor_submit leaves only the last part of the name, and lists the whole among the inputs.
    listed = next((one for one in reversed(rules.inputs) if last_part(one) == name), "")
    if listed and rules.transfers:
        return os.path.join(scratch, rules.transferred_name(listed))
    return os.path.join(rules.iwd, listed or name)


def _shared_inputs(rules: Rules, programs: list[str], image: str) -> list[Mount]:
    """Read-only mounts for inputs outside the initial directory, if files are not transferred."""
    names = [] if rules.transfers else [*programs, *rules.inputs]
    paths = {os.path.normpath(rules.submit_path(name)) for name in names} - {
        os.path.normpath(image)
    }
    outside = (path for path in paths if not is_inside(path, rules.iwd) and os.path.exists(path))
    return [Mount(path, path, read_only=True) for path in outside]


def _under_scratch(job: Ad, scratch: str) -> list[Mount]:
    mounts = []
    for number, name in enumerate(words(job.string("MountUnderScratch"))):
        mounts.append(
            Mount(f"{scratch}/{OWN_DIRECTORY}/{number}", _inner(name, "mount_under_scratch"))
        )
        os.makedirs(mounts[-1].source)
    return mounts


def with_temporary_directories(plan: Plan) -> list[Mount]:
    """The plan's mounts, and /tmp and /var/tmp in scratch, as Apptainer has them by itself."""
    mounts = {one.target: one for one in plan.mounts}
    for name in {"/tmp", "/var/tmp"} - mounts.keys():
        mounts[name] = Mount(f"{plan.scratch}/{OWN_DIRECTORY}{name}", name)
        os.makedirs(mounts[name].source, exist_ok=True)
        # An engine would make these as root, and then the runner could not remove them.
        for one in (one for one in plan.mounts if is_inside(one.target, name)):
            point = f"{plan.scratch}/{OWN_DIRECTORY}{one.target}"
            os.makedirs(
                point if os.path.isdir(one.source) else os.path.dirname(point), exist_ok=True
            )
    return [mounts[target] for target in sorted(mounts)]


def _environment(
    job: Ad, command: Launch, scratch: str, cwd: str, settings: RunnerSettings, mounts: list[Mount]
) -> dict[str, str]:
    """The job's variables, without those that would hide the image's own or lead nowhere."""
    own, variables = job_variables(job), dict(command.environment)
    from_shell = set(shell_variables(job)) & variables.keys()
    chosen = own.keys() - from_shell
    for name in HOST_VARIABLES - chosen:
        variables.pop(name, None)
    for name in filter(HOST_PATHS.fullmatch, from_shell):
        if visible := _visible(variables.pop(name), mounts):
            variables[name] = visible
    for name in set(TEMPORARY) - chosen:
        if os.path.isabs(variables[name]):
            variables[name] = "/tmp"  # It is the job's own, and lies in scratch.
    by_site = {name: text for name, text in settings.environment.items() if name not in variables}
    return {"HOME": scratch, **by_site, **variables, "PWD": cwd, "_CONDOR_JOB_IWD": cwd}


def _visible(paths: str, mounts: list[Mount]) -> str:
    """The entries of a list such as PYTHONPATH that mean the same inside the container."""
    shared = [mount.target for mount in mounts if mount.source == mount.target]
    return ":".join(
        path
        for path in filter(None, paths.split(":"))
        if not os.path.isabs(path) or any(is_inside(os.path.normpath(path), top) for top in shared)
    )


def _network(job: Ad, slot: Ad, settings: RunnerSettings) -> str:
    name, known = job.string("DockerNetworkType"), ["host", "none", *settings.runtimes.networks]
    if name in known:
        return name
    if name not in ("", "nat"):
        raise start_error(
            f"docker_network_type is {name!r}, and this machine has {', '.join(known)}"
        )
    if not job.boolean("WantJobNetworking", default=True):
        return "none"
    # Chirp listens on the host's loopback.
    chirps = job.boolean("WantIOProxy") and not job.string("ContainerServiceNames")
    return "host" if (chirps and not name) or slot.boolean("DockerSharesNetwork") else ""
