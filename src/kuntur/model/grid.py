"""What submit, the manager and a runner agree on about grid jobs.

An attempt is one remote job. It may span several runs, since a run only watches it.
"""

from kuntur.errors import KunturError

ATTEMPT = "KunturGridAttempt"  # The run that began it. While this is set, a remote job may exist.
OUTCOME = "KunturGridOutcome"  # How it ended, as JSON.
CANCELS = "KunturGridCancels"  # The present run is only to cancel it.
# What a runner may add to the job's ad.
FACTS = (
    *("GridJobStatusReason", "EC2InstanceName"),
    *("EC2RemoteVirtualMachineName", "EC2StatusReasonCode"),
)


def kind_of(resource: str) -> str:
    """The kind of a grid_resource: "slurm" or "ec2"."""
    match resource.lower().split():
        case ["batch", "slurm"] | ["slurm"]:
            return "slurm"
        case ["ec2", url] if url.startswith(("http://", "https://")):
            return "ec2"
    fix = "write `batch slurm`, or `ec2` and a URL such as https://ec2.us-east-1.amazonaws.com"
    raise KunturError(f"grid_resource = {resource} is not implemented yet", fix)


def is_fixed(name: str) -> bool:
    """Whether an attribute helps to find the remote job, so that Remote_* must not replace it."""
    return name.lower().startswith(("kuntur", "grid", "globaljobid", "clusterid", "procid"))
