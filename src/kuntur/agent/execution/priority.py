"""Lowers one job's priority, as far as its runner can without root."""

from kuntur.agent.protocol import RunnerSettings
from kuntur.host import priority
from kuntur.host.process_tree import ProcessTree


class JobPriority:
    """One run's priority for the CPU and for memory."""

    def __init__(self, settings: RunnerSettings) -> None:
        self._settings = settings
        self._lowered: ProcessTree | None = None

    def lower(self, tree: ProcessTree, *, is_limited: bool) -> None:
        """Renice the job's session, and offer it to the kernel's killer unless its memory
        `is_limited`. Call this at each poll, since the kernel may refuse at first."""
        if self._lowered is tree:
            return
        if self._settings.total_memory_mib and not is_limited:
            priority.kill_first(tree.members())
        nice = self._settings.group_nice
        if not nice or priority.renice_session(tree.leader.pid, nice):
            self._lowered = tree
