"""condor_watch_q: the progress of batches, as it happens."""

import os
import re
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress

from kuntur.batches.counting import ENDED, add_up, ended, tallies
from kuntur.cli.arguments.connect import POOL_OPTIONS, connect
from kuntur.cli.arguments.options import Arguments, Command, Option
from kuntur.cli.render.progress import STATES, Display
from kuntur.client.pool import Pool
from kuntur.errors import KunturError
from kuntur.eventlog.reader import LogReader, may_be_remote
from kuntur.model import api
from kuntur.model.batches import Tally

GROUPS: dict[str, Callable[[Tally], str]] = {
    "batch": lambda tally: tally["batch_name"] or f"ID: {tally['cluster']}",
    "cluster": lambda tally: str(tally.get("dag", tally["cluster"])),
    "log": lambda tally: os.path.relpath(tally["log"]) if tally["log"] else "(no log)",
}
CONDITIONS = {
    "active": [state for state in STATES if state not in ENDED],
    "done": list(ENDED),
    "idle": ["idle"],
    "held": ["held"],
    "failed": ["failed", "removed"],
}
LAYOUTS = "table progress row-progress summary updated-at abbreviate display-exited"
COMMAND = Command(
    "condor_watch_q [options]",
    "Show a live bar for each of your batches, with its rate and the time left. If the output is\n"
    "not a terminal, print a line for each change, and exit when all jobs have ended.",
    [
        Option("users", "USER...", "Watch these users' jobs."),
        Option("clusters", "ID...", "Watch these clusters."),
        Option("batches", "NAME...", "Watch the batches with these names."),
        Option("files", "LOG...", "Watch the jobs in these event logs."),
        Option("larger-than", "ID", "Watch the clusters from this one on."),
        Option("groupby", "KIND", "Show a row for each batch, cluster or log."),
        Option("exit", "WHEN", f"Exit when all|any|none,{'|'.join(CONDITIONS)}[,STATUS] is true."),
        Option(
            "interval", "SECONDS", "Update this often. The default is 0.5, or 2 with no terminal."
        ),
        Option("no-refresh", "", "Print plain lines on a terminal too."),
        Option("no-color", "", "Use no colours."),
        *POOL_OPTIONS,
        *(
            Option(no + name, "", "", implemented=False)
            for name in LAYOUTS.split()
            for no in ("", "no-")
        ),
    ],
)


class WatchedClusters:
    """The clusters that the options select. Those that leave the queue stay in the list."""

    def __init__(self, pool: Pool, arguments: Arguments) -> None:
        self._pool = pool
        self._ids = set(arguments.all("clusters"))
        self._users = arguments.all("users")
        self._names = set(arguments.all("batches"))
        self._first = arguments.integer("larger-than")
        self._logs = [LogReader(path) for path in arguments.all("files")]
        for path in filter(may_be_remote, arguments.all("files")):
            from kuntur.client.remote_logs import RemoteLog

            if problem := RemoteLog(os.path.abspath(path)).update():
                raise problem
        self._by_default = not (self._ids or self._users or self._names or self._logs)
        self._clusters: dict[int, Tally] = {}
        if wrong := [id for id in self._ids if not (id.isascii() and id.isdecimal())]:
            raise KunturError(f"{wrong[0]!r} is not a cluster", "write its number, such as 12")

    def poll(self) -> list[Tally]:
        """Return the current job counts of each cluster."""
        self._ids |= {str(event[1]) for log in self._logs for event in log.events()}
        over = {str(id) for id, tally in self._clusters.items() if _is_over(tally)}
        ids = {*self._ids, *map(str, self._clusters)} - over
        found = tallies(self._pool, {"ids": list(ids), "batch_ids": True}) if ids else []
        if self._by_default or self._users or self._names:
            select = api.Selection(users=self._users) if self._users else api.Selection(mine=True)
            found += filter(self._wants, tallies(self._pool, select))
        self._clusters |= {tally["cluster"]: tally for tally in found}
        for id, tally in list(self._clusters.items()):
            if _is_over(tally) and tally.get("dag") in self._clusters:
                del self._clusters[id]  # Its DAG counts it.
                self._ids.discard(str(id))
        self._pool = self._pool.for_waiting()  # After the first answer, wait for a stalled pool.
        return [self._clusters[id] for id in sorted(self._clusters)]

    def _wants(self, tally: Tally) -> bool:
        is_named = not self._names or tally["batch_name"] in self._names
        return is_named and tally["cluster"] >= (self._first or 0)


def _is_over(tally: Tally) -> bool:
    return tally["counts"].keys() <= set(ENDED)


def main(argv: list[str]) -> int:
    arguments = COMMAND.parse(argv)
    if arguments.words:
        raise KunturError(
            f"{arguments.words[0]!r} is not an option", "put -clusters or -batches first"
        )
    if not (group := GROUPS.get(arguments.last("groupby") or "batch")):
        raise KunturError(f"-groupby takes one of {', '.join(GROUPS)}")
    exits = [_exit_condition(text) for text in arguments.all("exit")]
    live = sys.stdout.isatty() and not arguments.has("no-refresh")
    interval = _interval(arguments.last("interval") or ("0.5" if live else "2"))
    watched = WatchedClusters(connect(arguments), arguments)
    if not (clusters := watched.poll()):
        print("No jobs found.")
        return 0
    display = Display(sys.stdout, live=live, colour=not arguments.has("no-color"))
    with display, suppress(KeyboardInterrupt):
        while True:
            batches = defaultdict(list)
            for tally in clusters:
                batches[group(tally)].append(tally)
            display.show({name: add_up(batch) for name, batch in batches.items()})
            counts = add_up(clusters)
            for holds, status in exits:
                if holds(counts):
                    return status
            if not (live or exits) and ended(counts) == counts.total():
                break
            time.sleep(interval)
            clusters = watched.poll()
    return 0


def _interval(text: str) -> float:
    if not re.fullmatch(r"[0-9]{1,5}(\.[0-9]*)?|\.[0-9]+", text) or not float(text):
        raise KunturError(f"-interval takes seconds above 0, not {text!r}")
    return float(text)


def _exit_condition(text: str) -> tuple[Callable[[Counter[str]], bool], int]:
    """Parse a value of -exit into a test on the job counts, and an exit status."""
    found = re.fullmatch(rf"(all|any|none),({'|'.join(CONDITIONS)})(?:,([0-9]+))?", text.lower())
    if not found or int(found[3] or 0) > 255:
        raise KunturError(
            f"{text!r} is not a condition for -exit", "write all,done,0 or any,held,1"
        )

    def holds(counts: Counter[str]) -> bool:
        count = sum(counts[state] for state in CONDITIONS[found[2]])
        return {"all": count == counts.total(), "any": count > 0, "none": not count}[found[1]]

    return holds, int(found[3] or 0)
