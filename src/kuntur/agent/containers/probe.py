"""A process that runs a small job in each runtime, and prints what the machine may advertise.

Its image is empty and uses the machine's own shell, so nothing is downloaded.
"""

import contextlib
import itertools
import os
import signal
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path

import msgspec

from kuntur.agent.containers.apptainer import Apptainer
from kuntur.agent.containers.choice import is_podman
from kuntur.agent.containers.container import Container, error_text
from kuntur.agent.containers.engine import Engine
from kuntur.agent.containers.plan import DOCKER_URL, Mount, Plan
from kuntur.agent.execution import engine_state, temporary
from kuntur.agent.protocol import RunnerSettings
from kuntur.classad import Value, unparse
from kuntur.errors import KunturError

Found = dict[str, Value]

HOST_DIRECTORIES = ("/bin", "/lib", "/lib64", "/usr")
MOUNT_POINTS = ("/dev", "/etc", "/proc", "/sys", "/tmp", "/var/tmp", "/work")
STEP_SECONDS = 60
MEMORY_MIB = 64
NICE = 10
SOME_GROUP = 42
LIMITS = [["cpu", "memory"], ["memory"], []]


class Probe:
    """Tries each container runtime, and returns the attributes that say what works."""

    def __init__(self, settings: RunnerSettings, directory: str) -> None:
        self._settings, self._directory = settings, directory
        self._root = f"{directory}/root"
        for name in (*HOST_DIRECTORIES, *MOUNT_POINTS):
            os.makedirs(self._root + name)

    def apptainer(self) -> Found:
        command, file = self._settings.runtimes.apptainer, f"{self._directory}/image.sif"
        version = _run([*command, "--version"])
        found: Found = {"SingularityVersion": version}
        self._try(Apptainer(self._plan(self._root), self._settings, version, unpacks=False))
        found |= dict.fromkeys(("HasContainer", "HasSingularity", "HasSandboxImage"), True)
        for unpacks in (False, True):
            with contextlib.suppress(KunturError):
                if not os.path.exists(file):
                    _run([*command, "build", file, self._root])
                self._try(Apptainer(self._plan(file), self._settings, version, unpacks=unpacks))
                more = {"HasSIF": True, "HasDockerURL": True, "SingularityUnpacksImages": unpacks}
                return found | more
        return found

    def engine(self) -> Found:
        settings, archive = self._settings, f"{self._directory}/image.tar"

        def engine(*words: str) -> str:
            return _run(
                [*engine_state.command(settings), *words], engine_state.environment(settings)
            )

        version = engine("--version")
        if is_podman(version) and settings.runtimes.is_shared:
            engine_state.make_store(settings)
        image = f"localhost/{settings.cgroup_name}-probe"
        with tarfile.open(archive, "w") as tar:
            tar.add(self._root, ".", filter=_as_in_an_image)
        try:
            engine("import", archive, image)
            found = self._try_options(DOCKER_URL + image, podman=is_podman(version))
        finally:
            with contextlib.suppress(KunturError):
                engine("rmi", image)
        found |= {"DockerVersion": version, "DockerNetworks": ",".join(settings.runtimes.networks)}
        return found | dict.fromkeys(("HasContainer", "HasDocker", "HasDockerURL"), True)

    def _try_options(self, image: str, *, podman: bool) -> Found:
        """Run a test job with as many limits as work, and with its own network if that works.
        Before version 252, systemd gives users no cpu controller."""
        in_group = podman and self._settings.runtimes.is_shared
        # Root's usual network would leave a bridge and firewall rules on the machine.
        networks = ("" if os.getuid() else "none", "host")
        for limits, network in itertools.product([[]] if in_group else LIMITS, networks):
            plan = msgspec.structs.replace(self._plan(image), network=network)
            try:
                self._try(Engine(plan, self._settings, limits, podman=podman))
            except KunturError as error:
                failure = error
            else:
                return {"DockerLimits": ",".join(limits), "DockerSharesNetwork": network == "host"}
        raise failure

    def _plan(self, image: str) -> Plan:
        scratch = tempfile.mkdtemp(dir=self._directory, prefix="probe")
        from_host = [
            Mount(name, name, read_only=True) for name in HOST_DIRECTORIES if os.path.isdir(name)
        ]
        shared = [Mount(name, name) for name in self._settings.runtimes.directories]
        return Plan(
            image=image,
            scratch=scratch,
            cwd="/work",
            program="/bin/sh",
            arguments=["-c", 'echo "$PROBE" >ran'],
            environment={"PROBE": "arrived"},
            mounts=[*from_host, *shared, Mount(scratch, "/work")],
            memory_mib=MEMORY_MIB,
        )

    def _try(self, container: Container) -> None:
        with contextlib.closing(container):
            command = container.prepare()
            _run(command.argv, command.environment)
        # Under Docker Desktop or a remapped user, the job's processes would not be ours.
        if os.stat(f"{container.plan.scratch}/ran").st_uid != os.getuid():
            raise KunturError("its containers run as another user")
        if Path(container.plan.scratch, "ran").read_text() != "arrived\n":
            raise KunturError("a job's variables do not reach its containers")


def _as_in_an_image(member: tarfile.TarInfo) -> tarfile.TarInfo:
    """Most of a real image's files are root's, and a few are another group's."""
    member.uid, member.gid = 0, SOME_GROUP if member.name.endswith("/etc") else 0
    member.uname = member.gname = ""
    return member


def _run(argv: list[str], environment: dict[str, str] | None = None) -> str:
    done = subprocess.run(
        argv, env=environment, capture_output=True, errors="replace", timeout=STEP_SECONDS
    )
    if done.returncode:
        raise KunturError(error_text(done))
    return done.stdout.strip()


def _attempt(name: str, probe: Callable[[], Found]) -> Found:
    try:
        return probe()
    except (KunturError, OSError, subprocess.SubprocessError) as error:
        return {f"{name}OfflineReason": str(error)}


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # So as to clean up.
    os.nice(NICE)
    settings, found = msgspec.json.decode(sys.stdin.buffer.read(), type=RunnerSettings), Found()
    os.makedirs(settings.execute, mode=0o700, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=settings.execute, prefix="probe") as directory,
        contextlib.ExitStack() as stack,
    ):
        settings.execute = directory  # Or a runner's sweep would take the engine from under it.
        stack.callback(temporary.remove_links, directory)
        stack.callback(engine_state.clear, settings)
        probe = Probe(settings, directory)
        if settings.runtimes.apptainer:
            found |= _attempt("Singularity", probe.apptainer)
        if settings.runtimes.engine:
            found |= _attempt("Docker", probe.engine)
    with contextlib.suppress(BrokenPipeError), open(1, "wb") as output:  # The agent may have died.
        output.write(msgspec.json.encode({name: unparse(found[name]) for name in found}))


if __name__ == "__main__":
    main()
