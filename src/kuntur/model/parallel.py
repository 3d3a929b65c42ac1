"""What submit, the manager and a worker agree on about parallel jobs."""

from kuntur.model.api import Attributes, Block
from kuntur.model.codes import Universe

NODE_MARK = "#pArAlLeLnOdE#"  # What $(Node) is until a node starts.
# A job's CPU time is the sum over its nodes, but its requests are for one.
# It has no blanks, so that it fits in a list of columns.
CPU_SECONDS_PER_NODE = '(RemoteUserCpu+RemoteSysCpu)/real(size(split(AllRemoteHosts?:"one",",")))'
MAX_NODES = 1024  # Each node's ad names all of them.


def for_node(texts: Attributes, number: int) -> Attributes:
    """The attributes with $(Node) replaced by a node's number."""
    return {name: text.replace(NODE_MARK, str(number)) for name, text in texts.items()}


def job_count(blocks: list[Block]) -> int:
    """The number of jobs in a cluster. A whole cluster of the parallel universe is one job."""
    if {block["shared"].get("JobUniverse") for block in blocks} == {str(Universe.PARALLEL.value)}:
        return 1
    return sum(block["count"] for block in blocks)
