"""The classes that declare submit commands. `table.py` collects the declarations."""

import re
from collections.abc import Callable, Sequence
from typing import Literal

from kuntur.errors import KunturError
from kuntur.submit.job import Job
from kuntur.submit.kinds import Kind

Support = Literal["acts", "warned", "refused"]
"""A command that is not implemented causes a warning, or is refused outside a dry run."""


class Need:
    """A condition without which a command has no effect, such as `universe = java`."""

    def __init__(self, label: str, met: Callable[[Job], bool], *, later: bool = False) -> None:
        """With `later`, the attribute is set anyway: a job transform may meet the condition."""
        self.label = label
        self.met = met
        self.later = later


class Command:
    """A submit command: its spellings, the kind of its value, and the attribute that it sets."""

    def __init__(
        self,
        name: str,
        attribute: str,
        kind: Kind,
        help: str,
        *aliases: str,
        support: Support = "acts",
        harmless: str = "false",
        need: Need | None = None,
        named_by_attribute: bool = True,
    ) -> None:
        """A command with no `attribute` is read by a rule. A `name` with <name> declares a family.

        `harmless` is the value that asks for nothing, so it is accepted even if the command is not
        implemented. As in HTCondor, the attribute's name is another spelling of most commands.
        """
        self.name = name
        self.attribute = attribute
        self.kind = kind
        self.help = help
        self.aliases = aliases
        self.support = support
        self.harmless = harmless
        self.need = need
        spellings = (name, *aliases, attribute if named_by_attribute else "")
        self.spellings = tuple(dict.fromkeys(word.lower() for word in spellings if word))

    def member(self, name: str) -> "Command | None":
        """The command of this family that is called `name`, if there is one."""
        pattern = self.name.replace("<name>", r"(\w{1,99})").replace("<handle>", r"\w{1,99}")
        if not (match := re.fullmatch(pattern, name, re.ASCII | re.IGNORECASE)):
            return None
        attribute = self.attribute.replace("<name>", match[1])
        if attribute[:1].isdigit():
            return None
        return Command(
            name,
            attribute,
            self.kind,
            self.help,
            support=self.support,
            need=self.need,
            named_by_attribute=False,
        )

    def apply(self, job: Job) -> None:
        """Check the command's value, and set its attribute on the job."""
        if self.kind.verbatim and self.support == "acts" and not (self.attribute or self.need):
            return  # The rule that reads it will check it.
        text = job.text(self.name, verbatim=self.kind.verbatim)
        if text is None:
            return
        if self.need and not self.need.met(job):
            job.warn(self.name, f"{self.name} has no effect without {self.need.label}")
            if not self.need.later:
                return
        value = self.convert(text, job)
        if self.support == "refused" and value != self.harmless:
            job.refuse(self.name, self.name, "remove the line, if the job does not need it")
        elif self.support == "warned" and value != self.harmless:
            job.warn(self.name, f"{self.name} is not implemented yet, so it has no effect")
        if self.attribute:
            job.set(self.attribute, value)

    def convert(self, text: str, job: Job) -> str | None:
        try:
            return self.kind.convert(text, job)
        except KunturError as error:
            raise job.error(self.name, f"{self.name}: {error.cause}", error.fix) from None


class Section:
    """A group of commands that share a heading on the reference page."""

    def __init__(
        self,
        title: str,
        *commands: Command,
        support: Support = "acts",
        need: Need | None = None,
    ) -> None:
        """`support` and `need` apply to each command that does not have its own."""
        self.title = title
        self.commands: Sequence[Command] = commands
        for command in commands:
            command.support = support if command.support == "acts" else command.support
            command.need = command.need or need
