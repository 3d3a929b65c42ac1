"""Puts bugs into the product on purpose, in this process or in a pool's real daemons."""

import functools
import inspect
import json
import os
import sys
from pathlib import Path


class InjectedError(Exception):
    pass


def breaking(function, is_poison):
    """`function`, but it raises if `is_poison` is true of one of its arguments."""

    @functools.wraps(function)
    def broken(*arguments, **options):
        if any(map(is_poison, arguments)):
            raise InjectedError(function.__qualname__)
        return function(*arguments, **options)

    return broken


def put(patch, function, is_poison):
    """Break a function under each name that it has. `patch` works like `setattr`."""
    broken = breaking(function, is_poison)
    modules = [one for name, one in list(sys.modules.items()) if name.startswith("kuntur.")]
    classes = {one for module in modules for one in vars(module).values() if inspect.isclass(one)}
    for owner in (*modules, *classes):
        for name in [name for name, item in vars(owner).items() if item is function]:
            patch(owner, name, broken)


def is_marked(item, mark):
    """Whether it is a job, record or message that has the attribute `mark`, or that text in it."""
    from kuntur.scheduler.jobs.job import Job

    if isinstance(item, Job):
        return item.lookup(mark.lower()) is not None
    is_message = type(item).__module__.startswith("kuntur.model") or isinstance(item, bytes)
    return is_message and mark.lower() in repr(item).lower()


def install(pool, places):
    """Have the pool's daemons start with bugs. `places` maps a mark to a role and a function."""
    folder = pool.work / "site"
    folder.mkdir()
    (folder / "bugs.py").write_text(Path(__file__).read_text())
    (folder / "sitecustomize.py").write_text("import bugs\nbugs.at_start()\n")
    path = os.pathsep.join(filter(None, [str(folder), pool.env.get("PYTHONPATH")]))
    pool.env |= {"PYTHONPATH": path, "INJECTED_BUGS": json.dumps(places)}


def at_start():
    import pkgutil

    for mark, (daemon, name) in json.loads(os.environ["INJECTED_BUGS"]).items():
        if sys.orig_argv[-1] == f"kuntur.{daemon}":
            put(setattr, pkgutil.resolve_name(name), functools.partial(is_marked, mark=mark))
