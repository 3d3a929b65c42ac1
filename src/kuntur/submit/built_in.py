"""The built-in macros that are the same for every job. Each is computed when it is read."""

import time

from kuntur.macros import MacroTable
from kuntur.model.parallel import NODE_MARK
from kuntur.submit.context import Context

FROM_CONFIGURATION = ("arch", "opsys", "opsysandver", "opsysmajorver", "opsysver", "spool")
SYSTEMS = {"islinux": "LINUX", "iswindows": "WINDOWS"}
DATE_FORMATS = {"year": "%Y", "month": "%m", "day": "%d"}


def new_table(context: Context, submit_file: str) -> MacroTable:
    """Make the macro table of a submit file, with the built-in macros as its defaults."""
    fixed = {
        "jobid": "$(ClusterId).$(ProcId)",
        "submit_file": submit_file,
        "submit_time": str(int(context.now)),
    }

    def default(name: str) -> str | None:
        if name in FROM_CONFIGURATION:
            return context.setting(name)
        if name in SYSTEMS:
            return str(int(context.setting("opsys") == SYSTEMS[name]))
        if name in DATE_FORMATS:
            return time.strftime(DATE_FORMATS[name], time.localtime(context.now))
        if name == "node":
            universe = table.get("universe")
            return NODE_MARK if universe and universe.text.lower() == "parallel" else ""
        return fixed.get(name)

    table = MacroTable(default)
    return table
