"""Checks a grid universe job before it is queued."""

import re
import shlex

from kuntur.errors import KunturError
from kuntur.model.grid import kind_of
from kuntur.submit.job import Job
from kuntur.submit.kinds import Kind, read_expression
from kuntur.submit.subjects import checks

FROM_INSTANCE = "FROM INSTANCE"
EC2_FILES = {
    "ec2_access_key_id": "EC2AccessKeyId",
    "ec2_secret_access_key": "EC2SecretAccessKey",
    "ec2_user_data_file": "EC2UserDataFile",
}
TRANSFERS = (
    *("transfer_input_files", "transfer_output_files", "transfer_output_remaps"),
    "output_destination",
)
SLURM_TIME = r'(?i)"[^"]*"|[\d-]+:[\d:]+|\d\d?-\d\d?|[\d.]+\s*[a-z]+'


def _read_runtime(text: str, _: Job) -> str:
    if re.fullmatch(SLURM_TIME, text):
        raise KunturError(f"{text} is not a number", "write seconds, as in 7200 or 2 * 3600")
    return read_expression(text)


RUNTIME = Kind("expression", _read_runtime, verbatim=True)


def check(job: Job) -> None:
    """Check a grid job's commands, and warn of those that have no effect."""
    try:
        kind_of(resource := job.string("GridResource"))
    except KunturError as error:
        job.refuse("grid_resource", f"grid_resource = {resource}", error.fix)
    for command in TRANSFERS:
        if job.text(command, verbatim=True):
            job.warn(command, f"{command} has no effect: a grid job uses its files where they are")
    try:
        shlex.split(job.string("BatchExtraSubmitArgs"))
    except ValueError as error:
        cause = f"batch_extra_submit_args cannot be split: {str(error).lower()}"
        raise job.error("batch_extra_submit_args", cause, "write it as for a shell") from None
    for command, attribute in EC2_FILES.items():
        if (path := job.string(attribute)) == FROM_INSTANCE:
            job.refuse(command, f"{command} = {path}", "name a file that holds the key")
        else:
            checks.readable(job, command, [path])
