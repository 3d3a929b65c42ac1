"""The submit commands for the cores, memory, disk and GPUs that a job requests."""

import re

from kuntur.classad import parse, quote
from kuntur.config.settings import submit as settings
from kuntur.errors import KunturError, did_you_mean
from kuntur.submit.command import Command, Need, Section
from kuntur.submit.job import Job
from kuntur.submit.kinds import (
    EXPRESSION,
    INTEGER,
    KIB,
    MIB,
    Kind,
    amount,
    names_in,
    read_amount,
    read_expression,
    read_request,
    read_size,
)
from kuntur.submit.subjects.program import for_universe

WITH_GPUS = Need(
    "request_gpus",
    lambda job: (
        (
            job.attribute("RequestGPUs", verbatim=True)
            or job.config[settings.JOB_DEFAULT_REQUESTGPUS]
        )
        not in ("", "undefined")
    ),
)
GPU_LIMITS = (
    ("Capability", ">=", "GPUsMinCapability"),
    ("Capability", "<=", "GPUsMaxCapability"),
    ("GlobalMemoryMb", ">=", "GPUsMinMemory"),
    ("MaxSupportedVersion", ">=", "GPUsMinRuntime"),
)
SIZED = {"Memory": MIB, "Disk": KIB}
DEFAULTS = {
    "Cpus": settings.JOB_DEFAULT_REQUESTCPUS,
    "GPUs": settings.JOB_DEFAULT_REQUESTGPUS,
    "Memory": settings.JOB_DEFAULT_REQUESTMEMORY,
    "Disk": settings.JOB_DEFAULT_REQUESTDISK,
}
# HTCondor does not take these for resources of the site's own.
MISSPELLINGS = {
    "request_cpu": "request_cpus",
    "request_gpu": "request_gpus",
    "request_gpu_memory": "gpus_minimum_memory",
    "request_gpus_memory": "gpus_minimum_memory",
}


def is_no_resource(name: str) -> bool:
    """Whether a name that looks like `request_<name>` is not a custom resource."""
    tag = name.removeprefix("request_")
    return name in MISSPELLINGS or (tag != name and (len(tag) < 2 or tag[0] == "_"))


def _first_and_rest(text: str, unit: int) -> tuple[str, str]:
    """Split `1G, 4G` into the request and the sizes for retries. An expression is not split."""
    first, _, rest = text.partition(",")
    return (text, "") if read_size(first.strip(), unit) is None else (first.strip(), rest.strip())


def _request(unit: int) -> Kind:
    def convert(text: str, job: Job) -> str:
        first, rest = _first_and_rest(text, unit)
        if re.fullmatch(r"\d+,\d+\s*[A-Za-z]*", text):
            fix = "write 1.5G or 1500M; for sizes to retry with, write 1G, 2G"
            raise KunturError(f"the comma in {text} could mean several things", fix)
        if first.replace(".", "").isdigit():
            _missing_unit(first, job)
        return read_amount(first if rest else text, unit)

    return Kind(amount(unit).label, convert)


def _missing_unit(text: str, job: Job) -> None:
    policy = job.config[settings.SUBMIT_REQUEST_MISSING_UNITS].lower()
    cause, fix = f"this pool requires a unit on the size {text}", "add K, M, G or T"
    if policy == "error":
        raise KunturError(cause, fix)
    if policy:
        job.warn("", f"{cause}; {fix}")


def _retry_list(text: str, unit: int) -> str:
    amounts = []
    while text:
        first, text = _first_and_rest(text, unit)
        amounts.append(read_amount(first, unit))
    sizes = [int(item) for item in amounts if item.isdigit()]
    if sizes != sorted(set(sizes)):
        raise KunturError("the sizes to retry with do not grow", "list them smallest first")
    return "{" + ", ".join(amounts) + "}"


def _increase(text: str) -> str:
    if step := read_size(text, MIB):
        return f"RequestMemory + {step}"
    if "requestmemory" not in parse(text, old=True).references:
        fix = "write a size to add, such as 1G, or an expression, such as RequestMemory * 2"
        raise KunturError(f"{text!r} does not make the request grow", fix)
    return read_expression(text)


def _runtime(text: str, job: Job) -> str:
    """Convert a CUDA version to its number: 12.1 is 12010."""
    if not (match := re.fullmatch(r"([0-9]{1,3})(?:\.([0-9]{1,2}))?", text)):
        return read_expression(text)
    return str(int(match[1]) * 1000 + int(match[2] or 0) * 10)


def _cuda(text: str, job: Job) -> str:
    if not (match := re.fullmatch(r"([0-9]{1,9})(?:\.([0-9]{1,2}))?", text)):
        raise KunturError(f"{text!r} is not a version", "write one such as 12.1")
    major = int(match[1])
    return str(major if major >= 1000 else major * 1000 + int(match[2] or 0))


def _limits(text: str, job: Job) -> str:
    limits = sorted(names_in(text.lower()))
    for limit in limits:
        if not re.fullmatch(r"[a-z_]\w*(\.\w+)?(:(\d+\.?\d*|\.\d+))?", limit, re.ASCII):
            raise KunturError(f"{limit!r} is not a limit", "write NAME or NAME:AMOUNT")
    if job.text("concurrency_limits_expr"):
        raise KunturError("concurrency_limits_expr is also set", "keep one of them")
    return quote(",".join(limits))


def _retries(unit: int) -> Kind:
    return Kind("sizes", lambda text, _: _retry_list(text, unit))


REQUEST = Kind("expression", lambda text, _: read_request(text), verbatim=True)

SECTIONS = (
    Section(
        "Resources",
        Command(
            "request_cpus",
            "RequestCpus",
            REQUEST,
            "The number of cores to reserve. The default is 1.",
        ),
        Command(
            "request_memory",
            "RequestMemory",
            _request(MIB),
            "The memory to reserve. A job that uses more is held.",
        ),
        Command("request_disk", "RequestDisk", _request(KIB), "The scratch disk space to reserve."),
        Command("request_gpus", "RequestGPUs", REQUEST, "The number of GPUs to reserve."),
        Command(
            "request_<name>",
            "Request<name>",
            REQUEST,
            "The amount to reserve of a custom resource that the site defines.",
        ),
        Command(
            "retry_request_memory",
            "RetryRequestMemory",
            _retries(MIB),
            "Larger requests to try in turn when the job runs out of memory.",
        ),
        Command(
            "retry_request_memory_increase",
            "",
            amount(MIB),
            "In place of retry_request_memory: the memory to add at each retry, or the next "
            "request, such as `RequestMemory * 2`.",
            "RetryRequestMemoryIncrease",
        ),
        Command(
            "retry_request_memory_max",
            "",
            amount(MIB),
            "The largest request that retry_request_memory_increase may reach.",
            "RetryRequestMemoryMax",
        ),
        Command(
            "retry_request_disk",
            "RetryRequestDisk",
            _retries(KIB),
            "Larger requests to try in turn when the job runs out of disk space.",
        ),
        Command(
            "requirements",
            "Requirements",
            EXPRESSION,
            "The job runs only on machines for which this is true.",
        ),
        Command(
            "rank",
            "Rank",
            EXPRESSION,
            "The job prefers machines for which this is higher.",
            "preferences",
        ),
        Command(
            "concurrency_limits",
            "ConcurrencyLimits",
            Kind("names", _limits),
            "The pool's concurrency limits that the job uses, each as NAME or NAME:AMOUNT.",
            named_by_attribute=False,
        ),
        Command(
            "concurrency_limits_expr",
            "ConcurrencyLimits",
            EXPRESSION,
            "Like concurrency_limits, but an expression that may depend on the machine.",
            named_by_attribute=False,
        ),
        Command("stack_size", "StackSize", EXPRESSION, "The largest size of the stack, in bytes."),
        Command("core_size", "CoreSize", INTEGER, "The largest size of a core file, in bytes."),
        Command(
            "cuda_version",
            "CUDAVersion",
            Kind("version", _cuda),
            "Use gpus_minimum_runtime instead.",
            support="warned",
        ),
    ),
    Section(
        "Choosing GPUs",
        Command(
            "require_gpus",
            "RequireGPUs",
            EXPRESSION,
            "The job uses only GPUs for which this is true.",
        ),
        Command(
            "gpus_minimum_memory",
            "GPUsMinMemory",
            amount(MIB),
            "The least memory that each GPU must have.",
        ),
        Command(
            "gpus_minimum_capability",
            "GPUsMinCapability",
            EXPRESSION,
            "The lowest compute capability, such as 7.5.",
        ),
        Command(
            "gpus_maximum_capability",
            "GPUsMaxCapability",
            EXPRESSION,
            "The highest compute capability, such as 9.0.",
        ),
        Command(
            "gpus_minimum_runtime",
            "GPUsMinRuntime",
            Kind("version", _runtime),
            "The CUDA version that the GPU's driver must support.",
        ),
        need=WITH_GPUS,
    ),
)


def warn_about_typos(job: Job) -> None:
    """Warn about a custom resource whose name looks like a typo of a standard one."""
    known = ["cpus", "gpus", "memory", "disk"]
    for name in job.names:
        tag = name.removeprefix("request_")
        if tag != name and tag not in known and not is_no_resource(name):
            start = next((word for word in known if word.startswith(tag)), None)
            if guess := start or did_you_mean(tag, known):
                job.warn(name, f"{name} asks for a resource {tag}; did you mean request_{guess}?")


def retries(job: Job) -> None:
    """Set the larger requests with which a job is retried after it ran out of memory or disk."""
    for resource, unit in SIZED.items():
        if rest := _first_and_rest(job.text(f"request_{resource.lower()}") or "", unit)[1]:
            job.set(f"RetryRequest{resource}", _retry_list(rest, unit))
    bounds = []
    if step := job.text("retry_request_memory_increase"):
        bounds.append(_increase(step))
    if most := job.text("retry_request_memory_max"):
        bounds.append(read_amount(most, MIB))
    if bounds and job.has("RetryRequestMemory"):
        job.warn("retry_request_memory", "retry_request_memory overrides its _increase and _max")
    elif bounds:
        job.set("RetryRequestMemory", "min({" + ", ".join(bounds) + "})")


def defaults(job: Job) -> None:
    """Set the requests that the submit file leaves out to the site's defaults."""
    for resource, setting in DEFAULTS.items():
        name = f"Request{resource}"
        text = job.attribute(name, verbatim=True)
        if text is None and (default := job.config[setting]):
            unit = SIZED.get(resource)
            job.set(name, read_amount(default, unit) if unit else read_request(default))
            job.set(f"Default{name}", "true" if unit else None)
        elif text == "undefined":
            job.set(name, None)


def gpu_properties(job: Job) -> None:
    """Add the gpus_minimum_* and gpus_maximum_* commands to RequireGPUs."""
    own = job.attribute("RequireGPUs", verbatim=True)
    named = parse(own).references if own else frozenset()
    clauses = [
        f"{name} {relation} {limit}"
        for name, relation, limit in GPU_LIMITS
        if job.has(limit) and name.lower() not in named
    ]
    if clauses:
        job.set("RequireGPUs", " && ".join([f"({own})", *clauses] if own else clauses))


def rank(job: Job) -> None:
    default = for_universe(job, settings.DEFAULT_RANK_VANILLA, settings.DEFAULT_RANK)
    extra = for_universe(job, settings.APPEND_RANK_VANILLA, settings.APPEND_RANK)
    own = job.attribute("Rank", verbatim=True) or (default and default.text)
    if own and extra:
        job.set("Rank", f"({own}) + ({extra.text})")
    else:
        job.set("Rank", own or (extra.text if extra else "0.0"))
