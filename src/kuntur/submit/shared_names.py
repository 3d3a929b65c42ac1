"""Finds jobs of a submission that write their output to the same file."""

from collections.abc import Iterator
from itertools import islice, repeat

from kuntur.classad import load
from kuntur.model.api import Block, NewCluster
from kuntur.model.file_names import NULL, SHARES_NAMES, read_remaps, split_files

MAX_JOBS_COMPARED = 10_000  # In each block, unless its names come from a table.
PLACE = ("Iwd", "OutputDestination", "OutputDirectory")


def mark_shared_names(clusters: list[NewCluster]) -> None:
    """Mark the jobs if any share an output file. Marked jobs ask for a name before they write."""
    streams = shared_name(clusters, "Out") or shared_name(clusters, "Err")
    if streams or shared_name(clusters, "TransferOutput"):
        for cluster in clusters:
            for block in cluster["blocks"]:
                block["shared"][SHARES_NAMES] = "true"


def shared_name(clusters: list[NewCluster], attribute: str) -> str:
    """Return the first file in `attribute` that two jobs both name, or ""."""
    seen: set[str] = set()
    for cluster in clusters:
        first = 0
        for block in cluster["blocks"]:
            for text, remaps, *place in _jobs(block, first, attribute):
                names, targets = _unquoted(text), read_remaps(_unquoted(remaps)) if remaps else {}
                listed = split_files(names) if attribute == "TransferOutput" else [names]
                for name in set(listed) - {"", NULL}:
                    target = targets.get(name) or targets.get(name.rpartition("/")[2]) or name
                    target += name * target.endswith("/")
                    key = "\n".join((target.removeprefix("./"), *place))
                    if key in seen and "$$(" not in key:
                        return name
                    seen.add(key)
            first += block["count"]
    return ""


def _unquoted(text: str) -> str:
    return str(load(text)) if "\\" in text else text.strip('"')


def _jobs(block: Block, first: int, attribute: str) -> Iterator[tuple[str, ...]]:
    """Return each job's texts of `attribute` and of all else that says where its file goes."""
    names = (attribute, "TransferOutputRemaps", *PLACE)
    is_set = any(attribute in block[part] for part in ("shared", "numbered", "columns"))
    if not is_set or block["shared"].get(attribute) == f'"{NULL}"':
        return iter(())
    is_from_table = not block["columns"].keys().isdisjoint(names)
    count = block["count"] if is_from_table else min(block["count"], MAX_JOBS_COMPARED)
    return islice(zip(*(_texts(block, name, first) for name in names), strict=False), count)


def _texts(block: Block, name: str, first: int) -> Iterator[str]:
    if pieces := block["numbered"].get(name):
        return (str(first + index).join(pieces) for index in range(block["count"]))
    if column := block["columns"].get(name):
        return (text or "" for text in column)
    return repeat(block["shared"].get(name, ""))
