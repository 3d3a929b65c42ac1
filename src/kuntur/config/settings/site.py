"""The site's additions to the submit language, and its rules for jobs."""

from kuntur.config.setting import (
    Setting,
    attributes,
    boolean,
    count,
    expression,
    string,
    verbatim,
    words,
)

EXTENDED_SUBMIT_COMMANDS = Setting(
    "EXTENDED_SUBMIT_COMMANDS",
    attributes,
    "",
    "The site's own submit commands, as `Name = example` lines. The command takes values "
    "of the example's type. The example `error` forbids the command.",
)
EXTENDED_SUBMIT_HELPFILE = Setting(
    "EXTENDED_SUBMIT_HELPFILE",
    string,
    "",
    "A file or URL that describes the site's commands. `condor_submit -capabilities` shows it.",
)
JOB_TRANSFORM_NAMES = Setting(
    "JOB_TRANSFORM_NAMES", words, "", "The transforms that change each new job, in order."
)
JOB_TRANSFORM = Setting("JOB_TRANSFORM_<name>", verbatim, "", "A transform's statements.")
SUBMIT_REQUIREMENT_NAMES = Setting(
    "SUBMIT_REQUIREMENT_NAMES",
    words,
    "",
    "The requirements that each job must meet after the transforms, and after an edit.",
)
SUBMIT_REQUIREMENT = Setting(
    "SUBMIT_REQUIREMENT_<name>", expression, "", "What must be true of the job."
)
SUBMIT_REQUIREMENT_REASON = Setting(
    "SUBMIT_REQUIREMENT_<name>_REASON",
    expression,
    "",
    "The message for a job that does not meet the requirement.",
)
SUBMIT_REQUIREMENT_IS_WARNING = Setting(
    "SUBMIT_REQUIREMENT_<name>_IS_WARNING",
    boolean,
    "false",
    "If this is true, a job that does not meet the requirement is queued with a warning.",
)
SCHEDD_CLASSAD_USER_MAP_NAMES = Setting(
    "SCHEDD_CLASSAD_USER_MAP_NAMES", words, "", "The maps that `userMap` may use in the manager."
)
CLASSAD_USER_MAPDATA = Setting(
    "CLASSAD_USER_MAPDATA_<name>", string, "", "A map's rows: `* NAME VALUE` or `* /REGEX/ VALUE`."
)
CLASSAD_USER_MAPFILE = Setting(
    "CLASSAD_USER_MAPFILE_<name>",
    string,
    "",
    "A file with a map's rows. It is used in place of `CLASSAD_USER_MAPDATA_<name>`.",
)
IMMUTABLE_JOB_ATTRS = Setting(
    "IMMUTABLE_JOB_ATTRS", words, "", "Attributes that cannot be edited once a job is queued."
)
PROTECTED_JOB_ATTRS = Setting(
    "PROTECTED_JOB_ATTRS",
    words,
    "",
    "More attributes that cannot be edited, as in IMMUTABLE_JOB_ATTRS.",
)
MAX_JOBS_PER_SUBMISSION = Setting(
    "MAX_JOBS_PER_SUBMISSION",
    count,
    "2000000",
    "The most jobs that one submission may queue at once.",
)
