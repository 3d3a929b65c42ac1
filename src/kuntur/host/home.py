"""The directory in which this host keeps a pool's state."""

import os
import sys

from kuntur.host import system

SHARED_ROOT = system.shared_root()


class Home:
    """The paths in a pool's directory, KUNTUR_HOME. Daemons work in `root` and name sockets
    relative to it, since a socket's path must be short."""

    API_SOCKET = "run/api.sock"
    AGENTS_SOCKET = "run/agents.sock"  # The manager listens on this one and the next.
    ACCESS_SOCKET = "run/access.sock"
    RUNNERS_SOCKET = "run/runners.sock"
    COURIERS_SOCKET = "run/couriers.sock"
    HELPER_SOCKET = "run/helper.sock"

    def __init__(self, root: str) -> None:
        self.root = os.path.abspath(root)

    @classmethod
    def locate(cls) -> "Home":
        """This user's pool: KUNTUR_HOME, else the shared host's, else the personal one."""
        if root := os.environ.get("KUNTUR_HOME"):
            return cls(root)
        if (shared := cls(SHARED_ROOT)).is_shared and system.is_roots(SHARED_ROOT):
            return shared
        if os.path.isdir(named := named_root()):
            return cls(named)
        from kuntur.host import placement  # Most commands do without.

        return cls(placement.default_root(named))

    @classmethod
    def visited(cls, manager: str) -> "Home":
        """Where a remote user keeps the token for a pool other than this host's."""
        return cls(os.path.join(user_state(), "pools", manager.lower()))

    @property
    def is_shared(self) -> bool:
        """Whether root has set this host up to serve all of its users."""
        return os.path.isdir(self.path("users"))

    def of(self, account: str) -> "Home":
        """Where an account's courier and runner keep their files."""
        return Home(self.path("users", account)) if self.is_shared else self

    def daemon_name(self, role: str, account: str) -> str:
        return f"{role}.{account}" if self.is_shared else role

    def path(self, *parts: str) -> str:
        return os.path.join(self.root, *parts)

    def lock(self, role: str) -> str:
        return self.path("run", f"{role}.lock")

    def log(self, role: str) -> str:
        return self.path("log", f"{role}.log")

    def create(self) -> None:
        from kuntur.host import placement

        os.makedirs(self.root, mode=0o700, exist_ok=True)
        for directory in ("run", "log", "spool", "execute"):
            os.makedirs(self.path(directory), mode=0o700, exist_ok=True)
        if not os.path.exists(self.path(system.HOST_NAME_FILE)):
            self.keep_host_name()
        placement.remember(self.root)

    def keep_host_name(self) -> None:
        """Write down the present name. A full disk must not stop `kuntur down`, so this may be
        left to a later start."""
        path = self.path(system.HOST_NAME_FILE)
        try:
            with open(draft := f"{path}.{os.getpid()}", "xb") as file:
                system.set_mode(file.fileno(), draft, 0o644)
                file.write(os.fsencode(f"{system.node_name()}\n"))
            os.replace(draft, path)
        except OSError:
            if os.path.exists(draft):
                os.unlink(draft)


def user_state() -> str:
    """The user's state directory. Importing platformdirs adds a third to a command's time, so the
    usual case does without."""
    home = os.environ.get("HOME", "")
    directory = os.environ.get("XDG_STATE_HOME") or os.path.join(home, ".local/state")
    if sys.platform == "linux" and os.path.isabs(directory):
        return os.path.join(directory, "kuntur")
    import platformdirs

    return platformdirs.user_state_dir("kuntur", appauthor=False)


def named_root() -> str:
    """The usual directory of a personal pool, which has the host's name."""
    return os.path.abspath(os.path.join(user_state(), system.node_name()))
