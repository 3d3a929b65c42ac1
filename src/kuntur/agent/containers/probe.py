"""A process that runs a small job in each runtime, and prints what the machine may advertise.

Its image is empty and uses the machine's own shell, so nothing is downloaded.
"""

import contextlib
import os
import signal
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable

import msgspec

from kuntur.agent.containers.apptainer import Apptainer
from kuntur.agent.containers.choice import is_podman
from kuntur.agent.containers.container import Container, error_text
from kuntur.agent.containers.engine import Engine
from kuntur.agent.containers.plan import DOCKER_URL, Mount, Plan
from kuntur.agent.protocol import RunnerSettings
from kuntur.classad import Value, unparse
from kuntur.errors import KunturError

Found = dict[str, Value]

HOST_DIRECTORIES = ("/bin", "/lib", "/lib64", "/usr")
MOUNT_POINTS = ("/dev", "/etc", "/proc", "/sys", "/tmp", "/var/tmp", "/work")
STEP_SECONDS = 60
MEMORY_MIB = 64
NICE = 10


class Probe:
    """Tries each container runtime, and returns the attributes that say what works."""

    def __init__(self, settings: RunnerSettings, directory: str) -> None:
        self._settings, self._directory = settings, directory
        self._root = f"{directory}/root"
        for name in (*HOST_DIRECTORIES, *MOUNT_POINTS):
            os.makedirs(self._root + name)

    def apptainer(self) -> Found:
        command, file = self._settings.runtimes.apptainer, f"{self._directory}/image.sif"
        found: Found = {"SingularityVersion": _run([*command, "--version"])}
        self._try(Apptainer(self._plan(self._root), self._settings, unpacks=False))
        found |= dict.fromkeys(("HasContainer", "HasSingularity", "HasSandboxImage"), True)
        for unpacks in (False, True):
            with contextlib.suppress(KunturError):
                if not os.path.exists(file):
                    _run([*command, "build", file, self._root])
                self._try(Apptainer(self._plan(file), self._settings, unpacks=unpacks))
                more = {"HasSIF": True, "HasDockerURL": True, "SingularityUnpacksImages": unpacks}
                return found | more
        return found

    def engine(self) -> Found:
        runtimes, archive = self._settings.runtimes, f"{self._directory}/image.tar"
        version = _run([*runtimes.engine, "--version"])
        image = f"localhost/{self._settings.cgroup_name}-probe"
        with tarfile.open(archive, "w") as tar:
            tar.add(self._root, ".")
        try:
            _run([*runtimes.engine, "import", archive, image])
            shares_network = self._try_networks(DOCKER_URL + image, podman=is_podman(version))
        finally:
            with contextlib.suppress(KunturError):
                _run([*runtimes.engine, "rmi", image])
        found: Found = {"DockerVersion": version, "DockerNetworks": ",".join(runtimes.networks)}
        found["DockerSharesNetwork"] = shares_network
        return found | dict.fromkeys(("HasContainer", "HasDocker", "HasDockerURL"), True)

    def _try_networks(self, image: str, *, podman: bool) -> bool:
        """Run a test job. True if only the host's network works, as without /dev/net/tun."""

        def run_on(network: str) -> None:
            plan = msgspec.structs.replace(self._plan(image), network=network)
            self._try(Engine(plan, self._settings, podman=podman))

        try:
            # Root's usual network would leave a bridge and firewall rules on the machine.
            run_on("" if os.getuid() else "none")
        except KunturError:
            run_on("host")
            return True
        return False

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
            arguments=["-c", ": >ran"],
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
    with tempfile.TemporaryDirectory(dir=settings.execute, prefix="probe") as directory:
        probe = Probe(settings, directory)
        if settings.runtimes.apptainer:
            found |= _attempt("Singularity", probe.apptainer)
        if settings.runtimes.engine:
            found |= _attempt("Docker", probe.engine)
    with contextlib.suppress(BrokenPipeError), open(1, "wb") as output:  # The agent may have died.
        output.write(msgspec.json.encode({name: unparse(found[name]) for name in found}))


if __name__ == "__main__":
    main()
