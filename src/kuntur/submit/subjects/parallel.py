"""Refuses the commands and values that a parallel job cannot use."""

from kuntur.model.codes import Universe
from kuntur.model.parallel import MAX_NODES, NODE_MARK
from kuntur.submit.job import Job

POLICIES = ("WAIT_FOR_NODE0", "WAIT_FOR_ALL")


def check_parallel(job: Job) -> None:
    """Refuse the commands and the sizes that a parallel job cannot have."""
    if job.value("JobUniverse") in (Universe.LOCAL, Universe.SCHEDULER, Universe.GRID):
        cause = "WantParallelScheduling has no effect on a job that takes no slot"
        job.warn("WantParallelScheduling", cause)
    count = job.value("MaxHosts")
    if isinstance(count, int) and count > MAX_NODES:
        fix = "use fewer nodes, each with more request_cpus"
        raise job.error("machine_count", f"a job has at most {MAX_NODES} nodes", fix)
    if count == 1 and job.value("JobUniverse") != Universe.PARALLEL:
        return
    for command in ("log", "initialdir"):
        if NODE_MARK in (job.text(command) or ""):
            raise job.error(command, f"all nodes share one {command}", "take $(Node) out of it")
    saves = (job.text("when_to_transfer_output") or "").upper() == "ON_EXIT_OR_EVICT"
    if saves or job.text("checkpoint_exit_code"):
        command = "when_to_transfer_output" if saves else "checkpoint_exit_code"
        fix = "remove the line, and have the program save its state on a shared filesystem"
        raise job.error(command, "the pool keeps no checkpoints of a parallel job", fix)
    policy = job.text("+ParallelShutdownPolicy") or job.text("MY.ParallelShutdownPolicy")
    if policy and policy.upper() not in (f'"{name}"' for name in POLICIES):
        fix = 'write "WAIT_FOR_NODE0" or "WAIT_FOR_ALL", with the quotes'
        raise job.error("MY.ParallelShutdownPolicy", f"{policy} is not a shutdown policy", fix)
