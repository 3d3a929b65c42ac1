"""Builds a job's command line and environment from its ad and its slot's ad."""

import os
import re
import shutil

from kuntur.agent.execution import temporary
from kuntur.agent.execution.context import RunnerContext
from kuntur.agent.protocol import DeviceVariable
from kuntur.classad import Ad, evaluate, quote, to_old
from kuntur.errors import KunturError
from kuntur.host.spawn import Launch
from kuntur.host.system import SPLIT_OLD_ARGUMENTS, USUAL_UMASK
from kuntur.macros import matching
from kuntur.model.api import Attributes
from kuntur.model.codes import Hold, Universe
from kuntur.submit.variables import TEMPORARY, job_variables, shell_variables
from kuntur.submit.words import job_arguments
from kuntur.transfer.sandbox.sandbox import Sandbox, TransferError
from kuntur.transfer.sandbox.spec import Rules, last_part

JOB_AD = ".job.ad"
MACHINE_AD = ".machine.ad"
AD_FILES = JOB_AD, MACHINE_AD


def expanded(job: Attributes, slot: Ad) -> Attributes:
    """The job's attributes, with each $$() expanded for this slot."""
    try:
        job = matching.expanded(job, slot)
    except KunturError as error:
        reason = f"In {error.where}, {error.cause}; {error.fix}"
        raise TransferError(Hold.UNSPECIFIED, 0, reason) from None
    return job | _singularity_image(job, slot) if "singularityimage" in map(str.lower, job) else job


def _singularity_image(attributes: Attributes, slot: Ad) -> Attributes:
    """Translate `SingularityImage` to container_image. It may be set after submission."""
    job = Ad.from_texts(attributes)
    text = next(text for name, text in attributes.items() if name.lower() == "singularityimage")
    image = evaluate(job.lookup("singularityimage"), job, slot)
    has_other = job.string("ContainerImage") or job.string("DockerImage")
    if has_other or image == "" or text.lower() == "undefined":
        return {}
    if not isinstance(image, str):
        reason = f"SingularityImage is {text}, which names no image here. Put a name in quotes"
        raise TransferError(Hold.INVALID_CONTAINER_IMAGE, 0, reason)
    if job.integer("JobUniverse") in (Universe.JAVA, Universe.VM):
        reason = "SingularityImage cannot go with the java or vm universe. Remove one of them"
        raise TransferError(Hold.INVALID_CONTAINER_IMAGE, 0, reason)
    rules, name = Rules(job, slot), image.rstrip("/") or image
    listed = {one.rstrip("/") for one in rules.inputs}
    is_sent = name in listed or (rules.spooled and last_part(name) in map(last_part, listed))
    name = last_part(name) if is_sent else name.removeprefix("./")
    return {"WantContainer": "true", "ContainerImage": quote(name)}


def ad_files(job: Attributes, slot: Attributes) -> dict[str, bytes]:
    return {JOB_AD: ad_file(job), MACHINE_AD: ad_file(slot)}


def ad_file(attributes: Attributes) -> bytes:
    """The contents of .job.ad or .machine.ad, in the old ClassAd syntax."""
    text = "\n".join(map(" = ".join, attributes.items()))
    if "\\" in text:
        # The old syntax cannot write a line break, and a real one would start another attribute.
        lines = (f"{name} = {to_old(value)}" for name, value in attributes.items())
        text = "\n".join(line.replace("\n", "\\n") for line in lines)
    return f"{text}\n".encode(errors="replace")


def launch(job: Ad, slot: Ad, sandbox: Sandbox, scratch: str, context: RunnerContext) -> Launch:
    """The job's command, with its environment and limits."""
    try:
        arguments, own = job_arguments(job, SPLIT_OLD_ARGUMENTS), job_variables(job)
    except KunturError as error:
        reason = f"Cannot start the job: {error.cause}; {error.fix}"
        raise TransferError(Hold.FAILED_TO_CREATE_PROCESS, 0, reason) from None
    for name in shell_variables(job):
        if name in TEMPORARY and temporary.is_unusable(own.get(name, "")):
            own.pop(name, None)
    # A DAG would pass its own count of cores on to the nodes that have getenv.
    is_scheduler = job.integer("JobUniverse") == Universe.SCHEDULER
    threads = () if is_scheduler else context.settings.thread_variables
    environment = {
        **context.environment,
        **dict.fromkeys(TEMPORARY, context.short_paths.temporary(scratch)),
        **dict.fromkeys(threads, str(slot.integer("Cpus", 1))),
        **own,
        **sandbox.environment,
        **slot_variables(slot, scratch, context),
        "_CONDOR_JOB_IWD": sandbox.cwd,
    }
    if "KunturNode" in job:
        environment["_CONDOR_PROCNO"] = str(job.integer("KunturNode"))
        environment["_CONDOR_NPROCS"] = str(job.integer("CurrentHosts"))
    if "PWD" in environment:  # From getenv, it would name the directory of submission.
        environment["PWD"] = sandbox.cwd
    return Launch(
        [_present(sandbox.executable, context) if is_scheduler else sandbox.executable, *arguments],
        environment,
        sandbox.cwd,
        stack_kib=max(0, job.integer("StackSize")),
        core_bytes=job.integer("CoreSize"),
        nice=context.settings.nice,
        umask=job.integer("KunturUmask", USUAL_UMASK) & 0o777,
    )


def slot_variables(slot: Ad, scratch: str, context: RunnerContext) -> dict[str, str]:
    """The variables that describe a slot, to its job and to the job's hooks."""
    return {
        **dict(filter(None, (_devices(one, slot) for one in context.settings.device_variables))),
        "_CONDOR_SCRATCH_DIR": scratch,
        "_CONDOR_JOB_AD": f"{scratch}/{JOB_AD}",
        "_CONDOR_MACHINE_AD": f"{scratch}/{MACHINE_AD}",
        "_CONDOR_SLOT": slot.string("Name").partition("@")[0],
    }


def _present(program: str, context: RunnerContext) -> str:
    """A DAG whose installation was moved or deleted goes on with the runner's."""
    name = os.path.basename(program)
    if name != "condor_dagman" or os.path.exists(program):
        return program
    directories = context.environment["_CONDOR_BIN"], *os.get_exec_path()
    return shutil.which(name, path=os.pathsep.join(directories)) or program


def _devices(variable: DeviceVariable, slot: Ad) -> tuple[str, str] | None:
    """The name and value of a variable such as CUDA_VISIBLE_DEVICES, if it has a value."""
    ids = [id for id in slot.string(f"Assigned{variable.resource}").split(",") if id]
    if variable.pattern:
        ids = [re.sub(variable.pattern, variable.replacement, id) for id in ids]
    value = ",".join(ids) or variable.unassigned
    return (variable.name, value) if value else None
