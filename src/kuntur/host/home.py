"""The folder in which this host keeps a pool's state."""

import os


class Home:
    """Daemons work in `root` and name sockets relative to it, since a socket's path is short."""

    API_SOCKET = "run/api.sock"
    AGENTS_SOCKET = "run/agents.sock"  # The manager listens on this one and the next.
    ACCESS_SOCKET = "run/access.sock"
    RUNNERS_SOCKET = "run/runners.sock"
    COURIERS_SOCKET = "run/couriers.sock"

    def __init__(self, root: str) -> None:
        self.root = os.path.abspath(root)

    @classmethod
    def locate(cls) -> "Home":
        if root := os.environ.get("KUNTUR_HOME"):
            return cls(root)
        import platformdirs

        # Home folders are often shared between hosts, and SQLite's files must not be.
        return cls(os.path.join(platformdirs.user_state_dir("kuntur"), os.uname().nodename))

    def path(self, *parts: str) -> str:
        return os.path.join(self.root, *parts)

    def lock(self, role: str) -> str:
        return self.path("run", f"{role}.lock")

    def log(self, role: str) -> str:
        return self.path("log", f"{role}.log")

    def create(self) -> None:
        os.makedirs(self.root, mode=0o700, exist_ok=True)
        for folder in ("run", "log", "spool", "execute"):
            os.makedirs(self.path(folder), mode=0o700, exist_ok=True)
