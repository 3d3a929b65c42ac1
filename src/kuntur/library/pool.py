"""`Pool`, through which a program submits, queries and changes jobs."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, cast

from kuntur.classad import Ad, from_old, unparse
from kuntur.client import finding
from kuntur.errors import KunturError
from kuntur.library import submitting
from kuntur.library.batch import Batch
from kuntur.library.description import Description, Item, Setting
from kuntur.library.job import ALWAYS, Attributes, Job, Which, selection
from kuntur.library.values import to_classad
from kuntur.macros.syntax import excerpt
from kuntur.model import api
from kuntur.submit.files import Files
from kuntur.submit.table import BY_SPELLING
from kuntur.text import decode

UNITS = {
    "requestmemory": "MiB",
    "requestdisk": "KiB",
    "requestcpus": "cores",
    "requestgpus": "GPUs",
}


class Pool:
    """A connection to the pool that the commands would use. It may be shared between threads."""

    def __init__(self, manager: str | None = None, *, submit_host: str | None = None) -> None:
        """The two arguments are the commands' -pool and -name."""
        self.connection = finding.find(manager)
        if submit_host:
            finding.select_submit_host(self.connection, submit_host, "submit_host")

    def submit(
        self,
        text: str = "",
        /,
        *,
        file: str | os.PathLike[str] | None = None,
        items: Iterable[Item] | None = None,
        count: int | None = None,
        attributes: Mapping[str, object] | None = None,
        spool: bool = False,
        **commands: Setting,
    ) -> Batch:
        """Queue `count` jobs for each of `items`: all of them, or none.

        Further keywords are submit commands or macros, and overrule those of `text` or `file`.
        `attributes` are the jobs' own, as with `+Name`.
        """
        text, name = _source(text, file)
        description = Description(items, count)
        for command, setting in commands.items():
            description.add(command, setting)
        if not isinstance(attributes, Mapping | None):
            cause = f"attributes is a {type(attributes).__name__}"
            raise KunturError(cause, 'give a dict, such as {"Project": "birds"}')
        for attribute, value in (attributes or {}).items():
            description.add_attribute(attribute, value)
        clusters = submitting.read(
            self.connection, text, name, description, is_file=file is not None, spool=spool
        )
        submitting.queue(self.connection, clusters)
        return Batch(self, [cluster["id"] for cluster in clusters])

    def batch(self, *clusters: int) -> Batch:
        """Return a Batch for clusters that were submitted earlier, by any program or command."""
        if wrong := [one for one in clusters if not str(one).strip().isdecimal()]:
            fix = "give the number before the dot: 12 for the job 12.3"
            raise KunturError(f"{wrong[0]!r} is not a cluster", fix)
        return Batch(self, list(map(int, clusters)))

    def jobs(
        self,
        which: Which | None = None,
        *,
        where: str | None = None,
        columns: Sequence[str] = (),
        limit: int | None = None,
        all_users: bool = False,
    ) -> list[Job]:
        """Jobs in the queue, by id: your own, unless you name others.

        With `columns`, which may be expressions, the rest of the attributes are not fetched.
        """
        return self._query("queue", which, where, columns, limit, all_users)

    def history(
        self,
        which: Which | None = None,
        *,
        where: str | None = None,
        columns: Sequence[str] = (),
        limit: int | None = None,
        all_users: bool = False,
    ) -> list[Job]:
        """Return jobs that have left the queue, newest first. The arguments are those of `jobs`."""
        return self._query("history", which, where, columns, limit, all_users)

    def slots(self) -> list[Attributes]:
        return [Attributes(Ad.from_texts(ad)) for ad in self.connection.slots()]

    def why(self, which: Which) -> str:
        """Explain why jobs wait, are held or have ended, and what to do about it."""
        request = api.AskWhy(select=selection(which, None), analyze=False)
        whys = cast(api.Whys, self.connection.call("why", request))["whys"]
        if not whys:
            fix = "pool.jobs() lists the queue, and pool.history() the jobs that have left it"
            raise KunturError(f"there is no job {excerpt(str(which))}", fix)
        return "\n".join(str(KunturError(" ".join(why["lines"]), why["fix"])) for why in whys)

    def hold(
        self, which: Which | None = None, *, where: str | None = None, reason: str = ""
    ) -> int:
        """Hold jobs. Like `release`, `remove` and `edit`, it returns how many jobs it changed."""
        return self._act(api.Act(action="hold", select={}, reason=reason), which, where)

    def release(
        self, which: Which | None = None, *, where: str | None = None, reason: str = ""
    ) -> int:
        return self._act(api.Act(action="release", select={}, reason=reason), which, where)

    def remove(
        self, which: Which | None = None, *, where: str | None = None, reason: str = ""
    ) -> int:
        return self._act(api.Act(action="remove", select={}, reason=reason), which, where)

    def edit(
        self, which: Which | None = None, *, where: str | None = None, **attributes: object
    ) -> int:
        """Set attributes, such as RequestMemory=2048, to values or to an Expression."""
        if not attributes:
            raise KunturError("there is no attribute to set", "write one as RequestMemory=2048")
        for name, value in attributes.items():
            _check_edit(name, value)
        texts = {name: unparse(to_classad(value)) for name, value in attributes.items()}
        return self._act(api.Act(action="edit", select={}, attributes=texts), which, where)

    def _act(self, request: api.Act, which: Which | None, where: str | None) -> int:
        if which is None and where is None:
            raise KunturError("no jobs are named", 'give ids, or for all of yours where="true"')
        select: api.Selection = {**selection(which, where), "mine": which is None}
        acted = self.connection.act({**request, "select": select})
        if acted["matched"] and not acted["done"]:
            jobs = "the job: it" if acted["matched"] == 1 else "the jobs: the first"
            fix = "condor_q -nobatch shows each job's state"
            raise KunturError(f"cannot {request['action']} {jobs} {acted['refusal']}", fix)
        return acted["done"]

    def _query(
        self,
        source: Literal["queue", "history"],
        which: Which | None,
        where: str | None,
        columns: Sequence[str],
        limit: int | None,
        all_users: bool,
    ) -> list[Job]:
        select: api.Selection = {**selection(which, where), "mine": which is None and not all_users}
        query = api.Query(source=source, select=select, columns=[])
        if limit is not None:
            query["limit"] = limit
        if not columns:
            return [Job(Ad.from_texts(ad)) for ad in self.connection.ads(query)]
        names = [*([columns] if isinstance(columns, str) else columns), *ALWAYS]
        query["columns"] = list(map(from_old, names))
        return [Job.from_row(names, row) for row in self.connection.rows(query)]


def _check_edit(name: str, value: object) -> None:
    """Refuse an edit that is written like a submit command, such as request_memory="2G".

    It would be stored, but would not have the intended effect.
    """
    command = BY_SPELLING.get(name.lower())
    if command and "_" in name and command.attribute.lower() not in ("", name.lower()):
        cause = f"{name} is a submit command, and edit takes attributes"
        raise KunturError(cause, f"write {command.attribute}")
    if isinstance(value, str) and (unit := UNITS.get(name.lower())):
        fix = f"give a number of {unit}, or a kuntur.Expression"
        raise KunturError(f"{name} cannot be the string {value!r}", fix)


def _source(text: str, file: str | os.PathLike[str] | None) -> tuple[str, str]:
    """Return the submit description's text, and its name for messages."""
    if file is not None and text:
        raise KunturError("there is both a text and a file to submit", "give one of them")
    if file is not None:
        return Files(os.getcwd()).read(os.fspath(file), "submit file"), os.fspath(file)
    if not isinstance(text, str) or os.path.isfile(text):
        fix = f"for a file, write file={str(text)!r}"
        raise KunturError(f"{str(text)!r} is not the text of a submit file", fix)
    name = "the text" if text else "the keywords"
    return decode(text.encode(errors="surrogatepass"), name), name
