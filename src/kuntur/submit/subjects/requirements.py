"""A job's Requirements: the user's own, the site's, and the clauses that its commands imply."""

from collections.abc import Iterator

from kuntur.classad import Expr, evaluate, parse, quote
from kuntur.config.settings import submit as settings
from kuntur.model.codes import Universe
from kuntur.submit.job import Job
from kuntur.submit.subjects.containers import runtime_clauses, wants_singularity
from kuntur.submit.subjects.program import for_universe

OPSYS_NAMES = {
    *("opsys", "opsysandver", "opsyslongname", "opsysshortname", "opsysname", "opsyslegacy")
}
SAME_FILES = "(TARGET.FileSystemDomain == MY.FileSystemDomain)"
ON_THE_ACCESS_POINT = (Universe.LOCAL, Universe.SCHEDULER)
# An attribute of the job, and what the machine must then be able to do.
CAPABILITIES = {
    "DeferralWindow": "HasJobDeferral",
    "WantFTOnCheckpoint": "HasSelfCheckpointTransfers",
}

Named = frozenset[str]
"""The attributes that the user's own clauses read. No default clause is added for these."""


def requirements(job: Job) -> None:
    """Set Requirements: the user's and the site's, and what the other commands imply."""
    if "my.requirements" in job.names:
        if job.text("requirements", verbatim=True):
            job.warn("requirements", "+Requirements replaces requirements; keep one of them")
        return
    extra = for_universe(job, settings.APPEND_REQ_VANILLA, settings.APPEND_REQUIREMENTS)
    own = (job.attribute("Requirements", verbatim=True), extra and extra.text)
    clauses = [f"({clause})" for clause in own if clause]
    named = parse(" && ".join(clauses)).references if clauses else frozenset()
    if "requirements" in named:
        fix = "write $(requirements) to build on an earlier line"
        raise job.error("requirements", "requirements refers to itself", fix)
    if job.value("JobUniverse") != Universe.GRID:
        for implied in (_platform, _resources, _capabilities, _files):
            clauses += implied(job, named)
    job.set("Requirements", " && ".join(clauses) or "true")


def _platform(job: Job, named: Named) -> Iterator[str]:
    universe = job.value("JobUniverse")
    if universe == Universe.JAVA:
        yield "TARGET.HasJava"
        return
    if "arch" not in named:
        yield f"(TARGET.Arch == {quote(job.context.setting('ARCH'))})"
    if universe == Universe.VM:
        yield "(TARGET.HasVM =?= true) && (TARGET.VM_Type == MY.JobVMType)"
        yield "(TARGET.VM_AvailNum > 0) && (TARGET.VM_Memory >= MY.JobVMMemory)"
        yield from ["TARGET.VM_Networking"] if job.value("JobVMNetworking") else []
    elif job.has("WantDocker") or job.has("WantContainer") or wants_singularity(job):
        yield from runtime_clauses(job)
    elif not named & OPSYS_NAMES:
        yield f"(TARGET.OpSys == {quote(job.context.setting('OPSYS'))})"


def _resources(job: Job, named: Named) -> Iterator[str]:
    for resource in ("Disk", "Memory"):
        if job.attribute(f"Request{resource}", verbatim=True) not in (None, "0"):
            yield f"(TARGET.{resource} >= Request{resource})"
    for name in job.attribute_names():
        resource = name[len("Request") :]
        if not name.lower().startswith("request") or len(resource) < 2 or resource[0] == "_":
            continue
        if resource.lower() in named or resource.lower() in ("disk", "memory"):
            continue
        if clause := _resource(job, name, resource):
            yield clause


def _resource(job: Job, name: str, resource: str) -> str | None:
    request = job.value(name)
    if request is None or isinstance(request, bool):
        return None
    if isinstance(request, str):
        return f"regexp({name}, TARGET.{resource})" if request else None
    value = evaluate(request) if isinstance(request, Expr) and not request.references else request
    if isinstance(value, int | float) and value <= (1 if resource.lower() == "cpus" else 0):
        return None
    if job.has(f"Require{resource}"):
        return f"(countMatches(MY.Require{resource}, TARGET.Available{resource}) >= {name})"
    return f"(TARGET.{resource} >= {name})"


def _capabilities(job: Job, named: Named) -> Iterator[str]:
    if job.value("JobUniverse") not in ON_THE_ACCESS_POINT:
        for attribute, capability in CAPABILITIES.items():
            if job.has(attribute) and capability.lower() not in named:
                yield f"TARGET.{capability}"


def _files(job: Job, named: Named) -> Iterator[str]:
    """Yield the clause that asks for a shared filesystem or for file transfer."""
    if job.value("JobUniverse") in ON_THE_ACCESS_POINT:
        return
    should = job.string("ShouldTransferFiles")
    may_share = should != "YES" and "filesystemdomain" not in named
    if should == "NO":
        yield from [SAME_FILES] if may_share else []
    elif "hasfiletransfer" not in named:
        clauses = [
            "TARGET.HasJobTransferPlugins"
            if job.has("TransferPlugins")
            else "TARGET.HasFileTransfer"
        ]
        if "hasfiletransferpluginmethods" not in named:
            clauses += [
                f"stringListIMember({quote(method)}, TARGET.HasFileTransferPluginMethods)"
                for method in filter(None, job.string("WantTransferPluginMethods").split(","))
            ]
        transfers = f"({' && '.join(clauses)})"
        yield f"({SAME_FILES} || {transfers})" if may_share else transfers
