"""Warnings about lines and queue variables that had no effect on any job."""

from collections.abc import Collection, Iterable, Mapping

from kuntur.errors import did_you_mean
from kuntur.macros import MacroTable
from kuntur.macros.syntax import excerpt
from kuntur.submit.context import MAX_WARNINGS, Context
from kuntur.submit.subjects.resources import MISSPELLINGS
from kuntur.submit.table import BY_SPELLING, find

# Names that other batch systems, or plain English, have for a command.
OTHER_NAMES = {
    **MISSPELLINGS,
    **dict.fromkeys(("memory", "mem", "ram"), "request_memory"),
    **dict.fromkeys(("cpus", "cores"), "request_cpus"),
    "disk": "request_disk",
    "gpus": "request_gpus",
    "out": "output",
    "err": "error",
}
# HTCondor's commands that have no row, most of them left over from its standard universe.
LEFT_OUT = (
    "append_files buffer_block_size buffer_files buffer_size compress_files copy_to_spool "
    "exit_requirements fetch_files file_remaps interactive_args interactive_executable local_files "
    "memory_usage on_evict_checks parallel_script_shadow parallel_script_starter rendezvousdir "
    "send_credential suspend_job_at_exec tool_daemon_args tool_daemon_arguments tool_daemon_cmd "
    "tool_daemon_error tool_daemon_input tool_daemon_output transfer_common_input want_ads "
    "want_remote_io wantnametag"
)
MAX_NAME_LENGTH = 100  # Comparing names takes quadratic time.


def warn_about_unused(
    table: MacroTable, late: Collection[str], variables: Mapping[str, str], context: Context
) -> None:
    """Warn about each line and queue variable that no job used.

    `late` are the lower-case names that were defined after the last queue statement. `variables`
    gives the place of each variable that a queue statement named.
    """
    site = list(context.extended_commands())
    read = table.used | {name.lower() for name in site}

    def is_unused(name: str) -> bool:
        return not (name.lower() in read or name.lower().startswith("my.") or find(name))

    def advice(name: str) -> str:
        if name.lower() in LEFT_OUT.split():
            return "This command of HTCondor is not implemented."
        known = {variable.lower() for variable in variables}
        undefined = sorted(word for word in table.used - known if not table.get(word))
        guess = likely_command(name, [*site, *undefined])
        return f"Did you mean {guess}?" if guess else "Is it a typo?"

    for definition in table:
        if len(context.warnings) > MAX_WARNINGS:
            return
        line = f"{definition.where}: the line {excerpt(f'{definition.name} = {definition.text}')}"
        if definition.name.lower() in late:
            context.warn(f"{line} comes after the last queue statement, so it has no effect")
        elif is_unused(definition.name):
            context.warn(f"{line} was unused by condor_submit. {advice(definition.name)}")
    for name in list(filter(is_unused, variables))[:MAX_WARNINGS]:
        context.warn(f"{variables[name]}: the queue variable {name} was unused. {advice(name)}")


def likely_command(name: str, others: Iterable[str] = ()) -> str | None:
    """Return the command, or the one of `others`, that the user probably meant by `name`."""
    known = [*BY_SPELLING, *others]
    guess = OTHER_NAMES.get(name.lower()) or did_you_mean(name[:MAX_NAME_LENGTH], known)
    command = BY_SPELLING.get(guess or "")
    return command.name if command and guess not in [*map(str.lower, command.aliases)] else guess
