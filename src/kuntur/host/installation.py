"""The installed files that this process runs. They may be upgraded or deleted while it lives."""

import contextlib
import functools
import hashlib
import importlib
import importlib.util
import json
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import CodeType
from typing import NamedTuple

from kuntur.errors import KunturError
from kuntur.host.home import Home

PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
RECOVER = "run `kuntur up` from an installation that works"


def _read(path: str) -> bytes:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read()
    return b""


def _sources(package: str) -> dict[str, bytes]:
    """Each module's text, by its path below the package."""
    found = {}
    for directory, below, names in os.walk(package):
        below[:] = [name for name in below if name != "__pycache__"]
        for path in (os.path.join(directory, name) for name in names if name.endswith(".py")):
            found[path[len(package) + 1 :]] = _read(path)
    return found


def _digest(sources: dict[str, bytes]) -> str:
    """A short hash of the modules' names and texts."""
    digest = hashlib.sha256()
    for path, text in sorted(sources.items()):
        digest.update(b"%b %d %b" % (os.fsencode(path), len(text), text))
    return digest.hexdigest()[:16]


class _KeptLoader(SourceFileLoader):
    """Loads a module from its text in memory, since its file has changed."""

    text: bytes

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.text, self.path, "exec", dont_inherit=True)


class _Snapshot:
    """An import finder that knows Kuntur's modules as they were when it was made."""

    def __init__(self) -> None:
        sources = _sources(PACKAGE)
        self.digest = _digest(sources)
        loaded = {getattr(module, "__file__", "") for module in list(sys.modules.values())}
        self._unloaded = {
            path: text
            for below, text in sources.items()
            if (path := os.path.join(PACKAGE, below)) not in loaded
        }

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        top, *parts = name.split(".")
        if top != "kuntur":
            return None
        stem = os.path.join(PACKAGE, *parts)
        for file in (os.path.join(stem, "__init__.py"), f"{stem}.py"):
            if (text := self._unloaded.get(file)) is not None:
                loader = SourceFileLoader(name, file)  # It uses the compiled file.
                if not text or _read(file) != text:
                    loader = kept = _KeptLoader(name, file)
                    kept.text = text
                return importlib.util.spec_from_file_location(name, file, loader=loader)
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)


@functools.cache
def _snapshot() -> _Snapshot:
    sys.meta_path.insert(0, snapshot := _Snapshot())
    return snapshot


def pin(libraries: Sequence[str] = ()) -> None:
    """Make every later import of Kuntur's modules give the code that is installed now.

    Each long-lived process calls this at its start, so that an upgrade cannot mix two releases in
    it. `libraries` are other packages that it would import on first use. They are imported now.
    """
    _snapshot()
    release()
    for library in libraries:
        importlib.import_module(library)


@functools.cache
def release() -> str:
    """A hash that is equal in processes that run the same code and libraries from the same
    place."""
    libraries = []
    for directory in filter(os.path.isabs, sys.path):
        with contextlib.suppress(OSError):
            libraries += [name for name in os.listdir(directory) if name.endswith(".dist-info")]
    facts = [_snapshot().digest, sys.version, sys.prefix, PACKAGE, *sorted(libraries)]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]


class Installation(NamedTuple):
    """Where a daemon's code came from."""

    python: str
    package: str = ""  # Empty, like the next, if the daemon has not recorded it.
    digest: str = ""

    @classmethod
    def own(cls) -> "Installation":
        return cls(sys.executable, PACKAGE, _snapshot().digest)

    @property
    def missing(self) -> str:
        """The file that has been moved or deleted, if there is one."""
        needed = [self.python, self.package and os.path.join(self.package, "__init__.py")]
        return next((path for path in needed if os.path.isabs(path) and _is_absent(path)), "")

    @property
    def has_changed(self) -> bool:
        return not self.package or _digest(_sources(self.package)) != self.digest


def _is_absent(path: str) -> bool:
    try:
        os.stat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def gone(missing: str) -> KunturError:
    cause = f"the installation that started the daemons was moved or deleted: {missing} is missing"
    return KunturError(cause, RECOVER)


def check_present() -> None:
    """Raise if this installation is gone. Call it before starting another process from it."""
    if missing := Installation(sys.executable, PACKAGE).missing:
        raise gone(missing)


def _record_path(home: Home, role: str) -> str:
    return home.path("run", f"{role}.installation")


def record(home: Home, role: str) -> None:
    """Tell later commands which installation this daemon runs."""
    with contextlib.suppress(OSError):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(_record_path(home, role))
        with open(_record_path(home, role), "x") as file:
            json.dump([os.getpid(), *Installation.own()], file)


def of_daemon(home: Home, role: str, pid: int) -> Installation:
    """The installation that a daemon has recorded, or else only the Python on its command line."""
    with contextlib.suppress(ValueError, TypeError):
        writer, *fields = json.loads(_read(_record_path(home, role)))
        if writer == pid:
            return Installation(*map(str, fields))
    return Installation(os.fsdecode(_read(f"/proc/{pid}/cmdline").partition(b"\0")[0]))


def of_daemons(home: Home, running: dict[str, int]) -> dict[str, Installation]:
    """Each daemon's installation, by role. Runners and couriers are left out, since their parents
    replace them."""
    roles = ("helper", "manager", "access", "agent")
    return {role: of_daemon(home, role, running[role]) for role in roles if role in running}


def is_gone(home: Home, running: dict[str, int]) -> bool:
    return any(one.missing for one in of_daemons(home, running).values())
