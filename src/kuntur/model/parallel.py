"""What submit, the manager and a worker agree on about parallel jobs."""

from kuntur.model.api import Attributes, Block
from kuntur.model.codes import Universe

NODE_MARK = "#pArAlLeLnOdE#"  # What $(Node) is until a node starts.
MAX_NODES = 1024  # Each node's ad names all of them.


def for_node(texts: Attributes, number: int) -> Attributes:
    return {name: text.replace(NODE_MARK, str(number)) for name, text in texts.items()}


def job_count(blocks: list[Block]) -> int:
    """All that a cluster of the parallel universe queues is one job."""
    if {block["shared"].get("JobUniverse") for block in blocks} == {str(Universe.PARALLEL.value)}:
        return 1
    return sum(block["count"] for block in blocks)
