"""The site's programs that run around each job, and the switches for shells and URLs."""

from kuntur.config.setting import Setting, boolean, expression, seconds, string
from kuntur.macros.words import read_arguments, split_words


def arguments(text: str) -> list[str]:
    """Words, which single quotes group. There may be double quotes around them all."""
    return split_words(read_arguments(text)[0] if text.startswith('"') else text)


USER_JOB_WRAPPER = Setting(
    "USER_JOB_WRAPPER",
    string,
    "",
    "A program that starts each job. Its arguments are the job's command, which it must `exec`.",
)
STARTER_JOB_HOOK_KEYWORD = Setting(
    "STARTER_JOB_HOOK_KEYWORD",
    string,
    "",
    "The keyword of the job hooks that every job gets, whatever its `HookKeyword`.",
)
STARTER_DEFAULT_JOB_HOOK_KEYWORD = Setting(
    "STARTER_DEFAULT_JOB_HOOK_KEYWORD",
    string,
    "",
    "The keyword of the job hooks for a job whose `HookKeyword` names none of this machine's.",
)
PREPARE_JOB_BEFORE_TRANSFER = Setting(
    "<name>_HOOK_PREPARE_JOB_BEFORE_TRANSFER",
    string,
    "",
    "A program that must succeed before a job's input files are transferred.",
)
PREPARE_JOB = Setting(
    "<name>_HOOK_PREPARE_JOB",
    string,
    "",
    "A program that must succeed after the transfer, before the job starts.",
)
UPDATE_JOB_INFO = Setting(
    "<name>_HOOK_UPDATE_JOB_INFO", string, "", "A program that is run regularly while a job runs."
)
JOB_EXIT = Setting(
    "<name>_HOOK_JOB_EXIT",
    string,
    "",
    "A program that is run when a job has ended, before its output files are transferred.",
)
BEFORE_TRANSFER_ARGS = Setting(
    "<name>_HOOK_PREPARE_JOB_BEFORE_TRANSFER_ARGS", arguments, "", "That hook's arguments."
)
PREPARE_JOB_ARGS = Setting("<name>_HOOK_PREPARE_JOB_ARGS", arguments, "", "That hook's arguments.")
UPDATE_ARGS = Setting("<name>_HOOK_UPDATE_JOB_INFO_ARGS", arguments, "", "That hook's arguments.")
JOB_EXIT_ARGS = Setting(
    "<name>_HOOK_JOB_EXIT_ARGS", arguments, "", "That hook's arguments, after the reason."
)
BEFORE_TRANSFER_TIMEOUT = Setting(
    "<name>_HOOK_PREPARE_JOB_BEFORE_TRANSFER_TIMEOUT",
    seconds,
    "600",
    "The seconds after which that hook is killed, and the job is held.",
)
PREPARE_JOB_TIMEOUT = Setting(
    "<name>_HOOK_PREPARE_JOB_TIMEOUT",
    seconds,
    "600",
    "The seconds after which that hook is killed, and the job is held.",
)
UPDATE_TIMEOUT = Setting(
    "<name>_HOOK_UPDATE_JOB_INFO_TIMEOUT",
    seconds,
    "30",
    "The seconds after which that hook is killed.",
)
JOB_EXIT_TIMEOUT = Setting(
    "<name>_HOOK_JOB_EXIT_TIMEOUT", seconds, "30", "The seconds after which that hook is killed."
)
STARTER_INITIAL_UPDATE_INTERVAL = Setting(
    "STARTER_INITIAL_UPDATE_INTERVAL",
    seconds,
    "8",
    "The seconds from a job's start to the first run of its UPDATE_JOB_INFO hook.",
)
STARTER_UPDATE_INTERVAL = Setting(
    "STARTER_UPDATE_INTERVAL", seconds, "300", "The seconds between later runs of that hook."
)
ENABLE_SSH_TO_JOB = Setting(
    "ENABLE_SSH_TO_JOB",
    expression,
    "true",
    "Whether this machine allows `condor_ssh_to_job` and interactive jobs. `TARGET` is the job.",
)
SCHEDD_ENABLE_SSH_TO_JOB = Setting(
    "SCHEDD_ENABLE_SSH_TO_JOB",
    expression,
    "true",
    "Whether the manager allows those for a job, on any machine. It reads the job's attributes.",
)
ENABLE_URL_TRANSFERS = Setting(
    "ENABLE_URL_TRANSFERS",
    boolean,
    "true",
    "Whether this machine transfers files to and from URLs, with any plugin.",
)

# The settings of each kind of hook: its program, its arguments and its timeout.
KINDS = {
    "PREPARE_JOB_BEFORE_TRANSFER": (
        PREPARE_JOB_BEFORE_TRANSFER,
        BEFORE_TRANSFER_ARGS,
        BEFORE_TRANSFER_TIMEOUT,
    ),
    "PREPARE_JOB": (PREPARE_JOB, PREPARE_JOB_ARGS, PREPARE_JOB_TIMEOUT),
    "UPDATE_JOB_INFO": (UPDATE_JOB_INFO, UPDATE_ARGS, UPDATE_TIMEOUT),
    "JOB_EXIT": (JOB_EXIT, JOB_EXIT_ARGS, JOB_EXIT_TIMEOUT),
}
