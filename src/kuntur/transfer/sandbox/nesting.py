"""Gives a scratch directory parents of its own, for a job that reads an input as `../data`."""

import os
import posixpath

from kuntur.host import system
from kuntur.model.file_names import scheme_of
from kuntur.transfer.sandbox.spec import Rules

SUFFIX = ".above"  # The outermost parent lies beside the other scratch directories.


def is_possible(rules: Rules) -> bool:
    """Whether the job's scratch directory can be nested. A container sees only the scratch
    directory, and Windows lets no ordinary account make the link that `nest` needs."""
    is_contained = rules.job.boolean("WantContainer") or rules.job.boolean("WantDocker")
    return rules.mode == "IF_NEEDED" and not is_contained and system.NAME == "Linux"


def inputs_above(rules: Rules) -> list[tuple[str, str]]:
    """The path and the listed name of each input whose name starts with `../`."""
    names = [name for name in rules.inputs if name.startswith("../") and not scheme_of(name)]
    pairs = ((rules.submit_path(name), posixpath.normpath(name)) for name in names)
    # One that leads back into the job's directory, or holds it, has no place above.
    own = posixpath.normpath(rules.iwd)
    return [
        (path, name)
        for path, name in pairs
        if not rules.own_path(path) and not f"{own}/".startswith(f"{posixpath.normpath(path)}/")
    ]


def nest(scratch: str, iwd: str, names: list[str]) -> str:
    """Move `scratch` deep enough for these names, below directories named as those above `iwd`.
    A link takes its place. Returns the outermost directory."""
    depth = max((name.split("/").count("..") for name in names), default=1)
    parts = ["_"] * depth + [part for part in posixpath.normpath(iwd).split("/") if part]
    inner = os.path.join(scratch + SUFFIX, *parts[-depth:])
    os.mkdir(scratch + SUFFIX, 0o700)
    os.makedirs(os.path.dirname(inner), exist_ok=True)
    os.rename(scratch, inner)
    os.symlink(inner, scratch)
    return scratch + SUFFIX
