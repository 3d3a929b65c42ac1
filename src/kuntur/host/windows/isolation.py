"""Windows has no mount namespaces, so a runner there has no launcher."""

from kuntur.host.program import Isolation, SetUpError
from kuntur.host.windows.cgroups import Group


def why_no_mounts(*, is_shared: bool) -> str:
    return "that is not implemented for Windows"


class Launcher:
    """Stands for Linux's launcher, and cannot be started."""

    inherited: "Launcher | None" = None

    @classmethod
    def start(cls, bases: dict[str, str], name: str) -> "Launcher":
        raise SetUpError(why_no_mounts(is_shared=False))

    def close(self) -> None:
        pass


class IsolatedGroup(Group):
    """Stands for Linux's, and cannot be made."""

    has_shim = has_files = has_lost_child = False

    def __init__(self, launcher: Launcher, isolation: Isolation, storage: str) -> None:
        raise SetUpError(why_no_mounts(is_shared=False))

    def reset(self) -> bool:
        return False

    def keep_open(self) -> None:
        pass

    def reached_process_cap(self) -> bool:
        return False
