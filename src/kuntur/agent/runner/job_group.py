"""The cgroup in which one run's job lives, with its own directories if the machine gives those."""

from collections.abc import Callable

from kuntur.agent.execution import isolation
from kuntur.agent.execution.context import RunnerContext
from kuntur.agent.execution.meter import Meter
from kuntur.classad import Ad
from kuntur.host.cgroups import Group
from kuntur.host.program import Launch
from kuntur.transfer.sandbox.sandbox import Sandbox


class JobGroup:
    """Takes a job's group, tells the job's owner what its limits did, and gives it back."""

    def __init__(
        self, context: RunnerContext, scratch: str, meter: Meter, note: Callable[[str], None]
    ) -> None:
        """`note` writes to the job's event log."""
        self.group: Group | None = None
        self._context, self._scratch, self._meter, self._note = context, scratch, meter, note
        self._isolated: isolation.Isolated | None = None  # If the group is the launcher's.
        self._told_of_cap = False

    def take(
        self, job: Ad, slot: Ad, sandbox: Sandbox, command: Launch, *, is_contained: bool
    ) -> None:
        context, memory_mib, cpus = self._context, self._meter.memory_mib, slot.integer("Cpus", 1)
        if context.isolated.are_needed(context.settings):
            wanted = isolation.wanted(
                context.settings,
                job,
                slot,
                sandbox,
                command,
                pool=context.home.root,
                memory_mib=memory_mib,
                is_contained=is_contained,
            )
            self._isolated = isolated = context.isolated.take(wanted, self._scratch)
            self.group = isolated.group
            self._meter.directories += filter(None, [isolated.storage])
        elif group := context.groups.take():
            self.group = group
            group.limit(memory_mib, cpus)
        if self.group and not context.home.is_shared:  # Else the top cgroup is reniced.
            self.group.renice(context.settings.group_nice, cpus)

    @property
    def has_lost_shim(self) -> bool:
        """Whether the job's parent was killed before it could say how the job ended."""
        return bool(self._isolated and self._isolated.group.has_lost_child)

    def note_process_cap(self) -> None:
        if self._isolated and not self._told_of_cap and (note := self._isolated.cap_note()):
            self._told_of_cap = True
            self._note(note)

    def note_left_files(self) -> None:
        if self._isolated and (note := self._isolated.files_note()):
            self._note(note)

    def end_spawn(self) -> None:
        """Kill a job whose start has not been reported. It may have stopped its shim at once."""
        if self._isolated:
            self._isolated.group.kill()

    def give_back(self) -> None:
        """Let the next job have the group."""
        if self._isolated:
            self._context.isolated.give_back(self._isolated)
        elif self.group:
            self._context.groups.give_back(self.group)

    def remove(self) -> None:
        if used := self._isolated or self.group:
            used.remove()
