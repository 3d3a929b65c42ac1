"""What Podman or Docker keeps for a runner, and its removal: containers, images and processes.

On a shared host, Podman has a store of its own in each runner's directory. The account's usual
one may lie on NFS, its runtime directory is deleted at a logout, and a dedicated account has
neither.
"""

import contextlib
import os
import subprocess
import tempfile
import threading
import zlib

from kuntur.agent.execution import temporary
from kuntur.agent.protocol import RunnerSettings
from kuntur.host import directories, processes, system
from kuntur.host.process_tree import kill_until_gone

DIRECTORY_SUFFIX = ".container"  # Beside a run's scratch directory lies one for its runtime.
REMOVE_SECONDS = 60
# Without systemd's, Podman 4 uses the second and Podman 5 the third.
USUAL_RUNTIME_DIRECTORIES = ("/run/user/{}", "/tmp/podman-run-{}", "/tmp/storage-run-{}")
LOGINS = "containers/auth.json"

_lock = threading.Lock()


def _top(settings: RunnerSettings) -> str:
    return f"{settings.execute}/podman"


def _store(settings: RunnerSettings) -> str:
    """It is named after the command, which may change under a runner, even to Docker's."""
    return f"{_top(settings)}/{zlib.crc32(repr(settings.runtimes.engine).encode()):08x}"


def _mark(settings: RunnerSettings) -> str:
    """What marks the engine's own processes. No job's mark is like it."""
    return f"{_top(settings)}/processes"


def make_store(settings: RunnerSettings) -> None:
    os.makedirs(_top(settings), mode=0o700, exist_ok=True)
    os.makedirs(f"{_store(settings)}/run", mode=0o700, exist_ok=True)
    _link_logins(f"{_store(settings)}/run/{LOGINS}")


def _link_logins(link: str) -> None:
    """Let Podman find what `podman login` has put in the account's usual runtime directory. A
    variable could name that file, but Podman would then skip the files in the home directory."""
    uid = system.uid()
    for directory in (pattern.format(uid) for pattern in USUAL_RUNTIME_DIRECTORIES):
        with contextlib.suppress(OSError), _lock:
            # Anybody can make a directory of that name in /tmp.
            if os.lstat(directory).st_uid == uid and os.path.exists(f"{directory}/{LOGINS}"):
                os.makedirs(os.path.dirname(link), exist_ok=True)
                os.symlink(f"{directory}/{LOGINS}", f"{link}.new")
                os.replace(f"{link}.new", link)
                return
    with contextlib.suppress(FileNotFoundError):
        os.unlink(link)


def short_store(settings: RunnerSettings) -> str:
    """A short path to the store, since Podman 4 allows its runroot 50 characters. Calling this
    keeps cleaners of /tmp from finding the link old."""
    store, known = _store(settings), ""
    with _lock:
        with contextlib.suppress(OSError):
            known = os.readlink(f"{store}/link")
        link = temporary.link_to(settings.execute, known)
        with contextlib.suppress(OSError):
            os.symlink(link, f"{store}/link")
    return link + store.removeprefix(settings.execute)


def command(settings: RunnerSettings) -> list[str]:
    """The engine's command. The site's own options come last, and so they win."""
    program, *site_options = settings.runtimes.engine
    if not os.path.isdir(_store(settings)):
        return settings.runtimes.engine
    own = [
        f"--root={_store(settings)}/images",
        f"--runroot={short_store(settings)}/run",
        # With no subordinate ids, all of an image's files become the account's own.
        "--storage-opt=.ignore_chown_errors=true",
        "--cgroup-manager=cgroupfs",
        "--events-backend=none",
    ]
    return [program, *own, *site_options]


def environment(settings: RunnerSettings) -> dict[str, str]:
    variables = {**os.environ, processes.MARK: _mark(settings)}
    if os.path.isdir(_store(settings)):
        variables["XDG_RUNTIME_DIR"] = f"{_store(settings)}/run"
        # If it reached the user's systemd, Podman would move itself out of the job's cgroup.
        variables["DBUS_SESSION_BUS_ADDRESS"] = "unix:path=/dev/null"
        if not os.access(variables.get("HOME", ""), os.W_OK):
            variables["HOME"] = _store(settings)
    return variables


def container_name(settings: RunnerSettings, directory: str) -> str:
    run = os.path.basename(directory).removesuffix(DIRECTORY_SUFFIX)
    return f"{settings.cgroup_name}-{run}"


def remove_container(settings: RunnerSettings, directory: str) -> None:
    """Remove a run's container. `directory` is the run's one for its runtime."""
    _try(settings, "rm", "--force", "--volumes", container_name(settings, directory))


def clear(settings: RunnerSettings) -> None:
    """Remove the runner's own store, and end the pause process, which holds Podman's namespaces.
    If the user's own containers share that, Podman starts another from theirs."""
    top = _top(settings)
    if os.path.isdir(_store(settings)):
        # Only Podman can remove the files of subordinate ids, and it refuses to work with a store
        # whose processes were killed. So it gets a new one.
        _end_processes(settings)
        with contextlib.suppress(OSError):
            os.rename(_store(settings), tempfile.mkdtemp(dir=top))
            old = [f"{top}/{name}" for name in os.listdir(top)]
            make_store(settings)
            _try(settings, "unshare", "rm", "-rf", *old)
    if settings.runtimes.engine:
        _end_processes(settings)
    if os.path.lexists(top):
        directories.remove(top)


def _end_processes(settings: RunnerSettings) -> None:
    mark = _mark(settings)
    kill_until_gone(lambda: [pid for pid in processes.everyone() if processes.mark(pid) == mark])


def _try(settings: RunnerSettings, *words: str) -> None:
    if settings.runtimes.engine:
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            subprocess.run(
                [*command(settings), *words],
                env=environment(settings),
                capture_output=True,
                check=False,
                timeout=REMOVE_SECONDS,
            )
