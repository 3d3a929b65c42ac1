"""The table of all submit commands, and the order in which commands and rules build a job.

A rule is a function that reads commands and earlier attributes from a `Job`, and sets attributes.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache

from kuntur.model.api import Block
from kuntur.submit.block import BlockBuilder
from kuntur.submit.command import Command
from kuntur.submit.context import Context
from kuntur.submit.job import Job, Rule
from kuntur.submit.macros import BlockMacros
from kuntur.submit.subjects import (
    checks,
    containers,
    custom,
    identity,
    policy,
    program,
    requirements,
    resources,
    times,
    transfer,
    universes,
)

SECTIONS = (
    program.SECTION,
    *resources.SECTIONS,
    *transfer.SECTIONS,
    *policy.SECTIONS,
    *identity.SECTIONS,
    *containers.SECTIONS,
    *universes.SECTIONS,
)
COMMANDS = [command for section in SECTIONS for command in section.commands]
FAMILIES = [command for command in COMMANDS if "<" in command.name]
BY_SPELLING = {word: row for row in COMMANDS if row not in FAMILIES for word in row.spellings}
_PLACES = {command: place for place, command in enumerate(COMMANDS)}
_CONSTANTS = {
    "MyType": '"Job"',
    "TargetType": '"Machine"',
    "JobPrio": "0",
    "LeaveJobInQueue": "false",
    "ExitBySignal": "false",
}


def _constants(job: Job) -> None:
    for name, text in _CONSTANTS.items():
        job.set(name, text)


BEFORE_ROWS: Sequence[Rule] = (
    _constants,
    custom.configured_attributes(forced=False),
    program.universe,
    program.initial_directory,
    checks.initial_directory,
)
AFTER_ROWS: Sequence[Rule] = (
    containers.container,
    program.executable,
    program.arguments,
    program.environment,
    *map(transfer.stream, transfer.STREAMS),
    transfer.mode,
    checks.executable,
    checks.inputs("input", "In"),
    checks.inputs("transfer_input_files", "TransferInput"),
    checks.inputs("jar_files", "JarFiles"),
    containers.image_transfer,
    checks.inputs("container_image", "ContainerImageFullPath"),
    checks.output("output", "Out"),
    checks.output("error", "Err"),
    checks.output("log", "UserLog"),
    universes.universe_specifics,
    transfer.url_methods,
    resources.warn_about_typos,
    resources.retries,
    resources.rank,
    policy.status,
    policy.deferral,
    policy.retries,
    identity.notification,
    identity.accounting,
    identity.proxy,
    identity.token,
    identity.token_handles,
    custom.configured_attributes(forced=True),
)
LAST: Sequence[Rule] = (
    resources.defaults,
    resources.gpu_properties,
    requirements.requirements,
    times.check_own,
)


@lru_cache(maxsize=10_000)
def find(name: str) -> Command | None:
    """Return the command with this spelling, which may be a member of a family, or None."""
    if command := BY_SPELLING.get(name.lower()):
        return command
    if resources.is_no_resource(name.lower()):
        return None
    return next(filter(None, (family.member(name) for family in FAMILIES)), None)


def is_command(key: str) -> bool:
    return key.startswith(custom.PREFIX) or find(key) is not None


def make_block(context: Context, macros: BlockMacros) -> Block:
    """Build the jobs of one queue statement by applying all commands and rules."""
    builder = BlockBuilder(context, macros, _spellings)
    own = [name for key, name in macros.names.items() if key.startswith(custom.PREFIX)]
    for rule in (*BEFORE_ROWS, *_rows(macros.names.values()), *AFTER_ROWS):
        builder.apply(rule)
    builder.apply(transfer.sizes, first_job_only=True)
    builder.apply(transfer.warn_about_flattened_paths, first_job_only=True)
    for name, sample in context.extended_commands().items():
        if macros.has(name.lower()):
            builder.apply(custom.extended_command(name, sample).apply)
    for rule in (*map(custom.own_attribute, own), *LAST):
        builder.apply(rule)
    return builder.block()


def _rows(names: Iterable[str]) -> list[Rule]:
    """Return the commands that are set, in the table's order: one may need an earlier one."""
    commands = dict.fromkeys(filter(None, map(find, names)))
    return [row.apply for row in sorted(commands, key=lambda row: _PLACES.get(row, len(_PLACES)))]


def _spellings(name: str) -> Sequence[str]:
    command = BY_SPELLING.get(name.lower())
    return command.spellings if command and command.name == name else (name.lower(),)
