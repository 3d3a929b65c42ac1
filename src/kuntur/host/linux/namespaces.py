"""Makes a job's mount and IPC namespaces. A shim runs this as root, on the word of its runner.

So each path that the runner names is opened with the account's rights, and root mounts only from
one open descriptor onto another. There is no PID namespace: in one, all jobs have the same `$$`,
and jobs that share a directory would overwrite each other's temporary files.
"""

import contextlib
import ctypes
import os
import stat
import struct
from collections.abc import Iterator

from kuntur.host.linux.isolation import Plan
from kuntur.host.program import SHARED_MEMORY, Isolation

CLONE_NEWNS, CLONE_NEWIPC = 0x20000, 0x8000000
NOSUID, NODEV, NOEXEC, REMOUNT, BIND, RECURSIVE, SLAVE = 2, 4, 8, 32, 1 << 12, 1 << 14, 1 << 19
PR_SET_NO_NEW_PRIVS = 38
LANDLOCK_CREATE_RULESET, LANDLOCK_RESTRICT_SELF, LANDLOCK_SCOPE_SIGNAL = 444, 446, 2
LOGIN_SERVICES = "/run/user"  # The sockets of `systemd --user` and of the session bus.
MESSAGE_QUEUES = "/dev/mqueue"
PUBLIC = stat.S_ISVTX | stat.S_IWOTH

_libc = ctypes.CDLL(None, use_errno=True)


def enter(plan: Plan, isolation: Isolation, storage: str) -> list[str]:
    """Move this process into new namespaces. Returns the directories that are its own there."""
    try:
        kinds = CLONE_NEWNS | (CLONE_NEWIPC if isolation.has_own_shared_memory else 0)
        _check(_libc.unshare(kinds), "a mount namespace")
        _mount("none", "/", "", RECURSIVE | SLAVE)  # The host's mounts arrive, and ours stay here.
    except OSError as error:
        if isolation.directories or isolation.has_own_shared_memory:
            raise
        if isolation.denied_devices:
            fix = "STARTER_HIDE_GPU_DEVICES = false lets jobs run without that"
            raise OSError(f"no cgroup or mount can deny it other jobs' GPUs ({fix})") from error
        return []
    os.setgroups(plan.groups)
    os.setegid(plan.gid)
    with contextlib.ExitStack() as stack:
        mounts = _Mounts(plan.uid, stack)
        kept = {path: mounts.open_if_there(path) for path in isolation.kept}
        count = len(isolation.directories)
        sources = [mounts.open(f"{storage}/{n}", os.O_DIRECTORY) for n in range(count)]
        targets = [mounts.open(path, os.O_DIRECTORY) for path in isolation.directories]
        for path in isolation.denied_devices:
            _deny(path)
        private = _hide_others(plan) if plan.uid else []
        if isolation.has_own_shared_memory:
            _mount("tmpfs", SHARED_MEMORY, "tmpfs", NOSUID | NODEV, "mode=1777")
            private.append(SHARED_MEMORY)
            if os.path.ismount(MESSAGE_QUEUES):  # It would go on showing the host's.
                _mount("mqueue", MESSAGE_QUEUES, "mqueue", NOSUID | NODEV | NOEXEC)
                private.append(MESSAGE_QUEUES)
        for source, target in zip(sources, targets, strict=True):
            mounts.cover(source, target)
        for path, descriptor in kept.items():
            if descriptor is not None:
                mounts.keep(descriptor, path)
    return [*private, *isolation.directories]


def confine() -> None:
    """Keep this process and its descendants from signalling, tracing or looking into any other, of
    whatever account. This takes Landlock and Linux 6.12, and does nothing without them."""
    rules = struct.pack("3Q", 0, 0, LANDLOCK_SCOPE_SIGNAL)  # None for files or the network.
    size = ctypes.c_size_t(len(rules))
    if (ruleset := _libc.syscall(LANDLOCK_CREATE_RULESET, rules, size, 0)) >= 0:
        _check(_libc.syscall(LANDLOCK_RESTRICT_SELF, ruleset, 0), "Landlock")
        os.close(ruleset)


def _hide_others(plan: Plan) -> list[str]:
    """Hide other users' processes, and the services that would start a process outside the job."""
    with contextlib.suppress(OSError):  # Linux before 5.8 has one set of options for all mounts.
        _mount("proc", "/proc", "proc", NOSUID | NODEV | NOEXEC, "hidepid=invisible")
    if not os.path.isdir(LOGIN_SERVICES):
        return []
    _mount("tmpfs", LOGIN_SERVICES, "tmpfs", NOSUID | NODEV, "mode=755")
    os.mkdir(own := f"{LOGIN_SERVICES}/{plan.uid}", 0o700)
    os.chown(own, plan.uid, plan.gid)
    return [own]


def _deny(path: str) -> None:
    """Make a device impossible to open, where no cgroup can do that."""
    if os.path.exists(path := os.path.realpath(path)) and path.startswith("/dev/"):
        if path.startswith(f"{SHARED_MEMORY}/") or not stat.S_ISCHR(os.lstat(path).st_mode):
            return
        _mount(path, path, "", BIND)
        _mount("none", path, "", REMOUNT | BIND | NOSUID | NODEV)


class _Mounts:
    """Bind mounts between paths that the account has named."""

    def __init__(self, uid: int, stack: contextlib.ExitStack) -> None:
        self._uid, self._stack = uid, stack
        os.chdir("/proc/self/fd")  # A descriptor's number is now its path, whatever gets covered.

    @contextlib.contextmanager
    def _as_account(self) -> Iterator[None]:
        os.seteuid(self._uid)
        try:
            yield
        finally:
            os.seteuid(0)

    def open(self, path: str, flags: int) -> int:
        with self._as_account():
            descriptor = os.open(os.path.join("/", path), os.O_PATH | flags)
        self._stack.callback(os.close, descriptor)
        return descriptor

    def open_if_there(self, path: str) -> int | None:
        with contextlib.suppress(OSError):
            return self.open(path, os.O_NOFOLLOW)
        return None

    def cover(self, source: int, target: int) -> None:
        """Put one of the account's directories in the place of any other. If that is not one like
        /tmp, it could mislead a setuid program, so those lose their rights."""
        status = os.fstat(target)
        if self._uid and (status.st_uid or status.st_mode & PUBLIC != PUBLIC):
            _check(_libc.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "no_new_privs")
        _mount(str(source), str(target), "", BIND | RECURSIVE)

    def keep(self, source: int, path: str) -> None:
        """Show at `path` what was there before its directory was covered."""
        try:
            mode, owner = (status := os.fstat(source)).st_mode, status.st_uid
        except PermissionError:  # A user's FUSE mount does not answer root.
            mode, owner = stat.S_IFDIR, self._uid
        path = os.path.join("/", path)
        with self._as_account():
            if stat.S_ISLNK(mode):
                # Linux follows no other user's link in /tmp, but it would follow the copy.
                if owner in (0, self._uid):
                    os.symlink(os.readlink("", dir_fd=source), path)
                return
            os.mkdir(path) if stat.S_ISDIR(mode) else os.mknod(path)
        if os.fstat(target := self.open(path, os.O_NOFOLLOW)).st_uid != self._uid:
            raise PermissionError(0, "it is another user's", path)
        _mount(str(source), str(target), "", BIND | RECURSIVE)


def _mount(source: str, target: str, kind: str, flags: int, options: str = "") -> None:
    paths = os.fsencode(source), os.fsencode(target), kind.encode()
    _check(_libc.mount(*paths, ctypes.c_ulong(flags), options.encode()), "a mount")


def _check(result: int, what: str) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), what)
