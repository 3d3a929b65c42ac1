"""Starting a process that has its cgroup, limits and umask before its first instruction.

No shell or other program stands between the runner and the job. One would change the job's
variables, and would turn a failure to start into an exit code.

The quick way is the C library's posix_spawn. `subprocess` needs four more system calls for each
process, and `os.posix_spawn` would stop every thread while a program loads from a hung mount.
What posix_spawn cannot set, a fork of the runner sets for itself before it becomes the job.
"""

import contextlib
import ctypes
import errno
import os
import resource
import shutil
import subprocess
import time
from array import array
from collections.abc import Iterator
from itertools import accumulate

from kuntur.host.linux.cgroups import Group
from kuntur.host.program import Launch, Process, SetUpError

SETSIGDEF, SETSIGMASK, SETSID, SETCGROUP = 0x04, 0x08, 0x80, 0x100
CLONE_FS = 0x200
Opaque = ctypes.c_uint64 * 64  # Larger than any C library's attributes, file actions or signal set.
POLL_SECONDS = 0.005

_blocking = ctypes.CDLL(None)
_quick = ctypes.PyDLL(None)  # Its calls keep the interpreter.
SETS_DIRECTORY = hasattr(_quick, "posix_spawn_file_actions_addchdir_np")  # Since glibc 2.29.
SETS_CGROUP = hasattr(_quick, "posix_spawnattr_setcgroup_np")  # Since glibc 2.39.


def _attributes(cgroup: int | None = None) -> ctypes.Array[ctypes.c_uint64]:
    attributes, flags = Opaque(), SETSIGDEF | SETSIGMASK | SETSID
    _quick.posix_spawnattr_init(attributes)
    _quick.posix_spawnattr_setsigdefault(attributes, Opaque(*[-1] * 64))
    _quick.posix_spawnattr_setsigmask(attributes, Opaque())
    if cgroup is not None:
        _quick.posix_spawnattr_setcgroup_np(attributes, cgroup)
        flags |= SETCGROUP
    _quick.posix_spawnattr_setflags(attributes, flags)
    return attributes


_USUAL_ATTRIBUTES = _attributes()


class Child:
    """A process that posix_spawn has started, with the methods of `Popen` that the runner uses."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.returncode: int | None = None

    def poll(self) -> int | None:
        if self.returncode is None and (reaped := os.waitpid(self.pid, os.WNOHANG))[0]:
            self.returncode = os.waitstatus_to_exitcode(reaped[1])
        return self.returncode

    def wait(self, timeout: float | None = None) -> int:
        began = time.monotonic()
        while (status := self.poll()) is None:
            if timeout is not None and time.monotonic() > began + timeout:
                raise subprocess.TimeoutExpired("", timeout)
            time.sleep(POLL_SECONDS)
        return status


class SpawnRequest:
    """A process to start. It leads a new session, and has the default handling of all signals."""

    def __init__(self, launch: Launch, group: Group | None) -> None:
        if "=" in "".join(launch.environment):
            raise ValueError("the name of an environment variable has an = in it")
        program = launch.argv[0]
        if "/" not in program:
            program = shutil.which(program, path=launch.environment.get("PATH")) or program
        if "\0" in program + launch.cwd:
            raise ValueError("embedded null byte")
        self._launch, self._program = launch, program
        self._cgroup = group.unified_directory if group else ""
        # Some kernels kill a process that is started in a group after any use of its cgroup.kill.
        self._must_move = bool(group and self._cgroup and (group.was_killed or not SETS_CGROUP))

    def start(self, streams: tuple[int, int, int]) -> Process:
        """Start the process: with posix_spawn where that can set everything, or else with a
        fork."""
        launch = self._launch
        has_limits = launch.stack_kib or launch.core_bytes or launch.nice
        can_spawn = SETS_DIRECTORY and not has_limits and not self._must_move
        if can_spawn and _quick.unshare(CLONE_FS) == 0:  # A container's rules may forbid that.
            try:
                with _umask_of_thread(launch.umask):
                    return self._spawn(streams)
            except OSError as error:
                # Linux before 5.7 cannot start a process in a group. A fork also tells a fault
                # of the group from one of the program, which posix_spawn does not.
                if not self._cgroup or error.errno == errno.ETXTBSY:
                    raise
        return self._fork(streams)

    def _spawn(self, streams: tuple[int, int, int]) -> Child:
        """Start the process with the C library's posix_spawn."""
        launch, actions, pid = self._launch, Opaque(), ctypes.c_int()
        program, argv = os.fsencode(self._program), _Strings(launch.argv)
        environment = _Strings(list(map("=".join, launch.environment.items())))
        cgroup = os.open(self._cgroup, os.O_PATH) if self._cgroup else None
        attributes = _USUAL_ATTRIBUTES if cgroup is None else _attributes(cgroup)
        _quick.posix_spawn_file_actions_init(actions)
        for number, stream in enumerate(streams):
            if stream == subprocess.DEVNULL:
                _quick.posix_spawn_file_actions_addopen(actions, number, b"/dev/null", os.O_RDWR, 0)
            else:
                _quick.posix_spawn_file_actions_adddup2(actions, stream, number)
        _quick.posix_spawn_file_actions_addchdir_np(actions, os.fsencode(launch.cwd))
        error = _blocking.posix_spawn(
            ctypes.byref(pid), program, actions, attributes, argv, environment
        )
        _quick.posix_spawn_file_actions_destroy(actions)
        if cgroup is not None:
            os.close(cgroup)
        if error:
            raise OSError(error, os.strerror(error), self._program)
        return Child(pid.value)

    def _fork(self, streams: tuple[int, int, int]) -> Process:
        """Start the process with fork, which can run `_set_up` in the child."""
        launch = self._launch
        try:
            return subprocess.Popen(
                launch.argv,
                executable=self._program,
                env=launch.environment,
                cwd=launch.cwd,
                stdin=streams[0],
                stdout=streams[1],
                stderr=streams[2],
                start_new_session=True,
                umask=launch.umask,
                preexec_fn=self._set_up,
            )
        except subprocess.SubprocessError:
            raise SetUpError(f"it could not be put in its cgroup, {self._cgroup}") from None

    def _set_up(self) -> None:
        """Set the cgroup and limits in the fork. It takes no lock, which another thread may have
        held."""
        launch = self._launch
        if self._cgroup:
            os.write(os.open(f"{self._cgroup}/cgroup.procs", os.O_WRONLY), b"0")
        if launch.stack_kib:
            _set_soft_limit(resource.RLIMIT_STACK, launch.stack_kib << 10)
        if launch.core_bytes:
            _set_soft_limit(resource.RLIMIT_CORE, launch.core_bytes)
        os.nice(launch.nice)


@contextlib.contextmanager
def _umask_of_thread(umask: int) -> Iterator[None]:
    """Set the umask for a block. After unshare(CLONE_FS), a thread's umask is its own."""
    before = os.umask(umask)
    try:
        yield
    finally:
        os.umask(before)


def _set_soft_limit(kind: int, size: int) -> None:
    """Set a limit as near to `size` as the hard limit allows. A negative size means no limit."""
    hard = resource.getrlimit(kind)[1]
    sizes = [one for one in (size, hard) if 0 <= one < 1 << 63]
    resource.setrlimit(kind, (min(sizes, default=resource.RLIM_INFINITY), hard))


class _Strings:
    """A list of strings as C's char**. An array of c_char_p takes several times as long to make."""

    def __init__(self, texts: list[str]) -> None:
        self._bytes = os.fsencode("\0".join(texts))
        parts = self._bytes.split(b"\0") if texts else []
        if len(parts) != len(texts):
            raise ValueError("embedded null byte")
        start = ctypes.c_size_t.from_buffer(ctypes.c_char_p(self._bytes)).value
        self._pointers = array("L", accumulate([len(p) + 1 for p in parts], initial=start))
        self._pointers[-1] = 0
        self._as_parameter_ = ctypes.c_void_p(self._pointers.buffer_info()[0])
