"""Limits a remote run to the files that its job names, in the direction that it names them."""

import errno
import logging
import os
from collections.abc import Callable
from typing import Any

from kuntur.classad import Ad
from kuntur.errors import KunturError
from kuntur.host.home import Home
from kuntur.macros.matching import expanded
from kuntur.model.api import Admitted
from kuntur.model.codes import Hold
from kuntur.model.file_names import beside, scheme_of
from kuntur.transfer.protocol import messages
from kuntur.transfer.protocol.messages import (
    FileCall,
    Input,
    InputsRequest,
    Origin,
    Parcel,
    SecretsRequest,
    TransferError,
)
from kuntur.transfer.sandbox import inputs
from kuntur.transfer.sandbox.credentials import Credentials
from kuntur.transfer.sandbox.outputs import unauthorized_bases
from kuntur.transfer.sandbox.plugins import KEY_FILES
from kuntur.transfer.sandbox.spec import Rules
from kuntur.transfer.sandbox.streams import Streams
from kuntur.transfer.server import chirp_files
from kuntur.transfer.server.spool import Spool

NOWHERE = "/nowhere"  # In place of the worker's directories, which do not matter here.

log = logging.getLogger(__name__)


class Grant:
    """The permissions of one run's ticket. Each `_may` method returns a description of what is
    refused, or an empty string."""

    def __init__(self, admitted: Admitted, spool: Spool) -> None:
        slot = Ad.from_texts(admitted["slot"])
        try:
            job = Ad.from_texts(expanded(admitted["job"], slot))
        except KunturError as error:
            raise TransferError(Hold.UNSPECIFIED, 0, error.cause) from None
        self._run = admitted["run"]
        self._spool = spool
        self._rules = rules = Rules(job, slot)
        rules.transfers = True  # A machine may decide so too, for a user whom it does not know.
        self._streams = Streams(rules, NOWHERE, Home(NOWHERE))
        self._inputs = {path for path, _ in inputs.sources(rules, self._streams.input)[0]}

    def check(self, request: str, message: bytes) -> None:
        """Raise TransferError unless the run may make this request."""
        checks: dict[str, tuple[type, Callable[[Any], str]]] = {
            "/list": (InputsRequest, self._may_list),
            "/read": (Input, self._may_read),
            "/store": (Parcel, self._may_store),
            "/claim": (Parcel, self._may_claim),
            "/secrets": (SecretsRequest, self._may_get_secrets),
            "/chirp": (FileCall, self._may_call),
            "/meet": (str, lambda key: ""),
        }
        kind, test = checks.get(request, (None, None))
        if refused := test(messages.decode(message, kind)) if kind and test else request:
            log.warning("run %d of job %s was refused %r", self._run, self._rules.id, refused)
            reason = f"The machine asked for {refused}, which the job's submit file does not name"
            raise TransferError(Hold.TRANSFER_INPUT_ERROR, errno.EACCES, reason)

    def _may_list(self, wanted: InputsRequest) -> str:
        if wanted.job != self._rules.id:
            return f"the files of job {wanted.job}"
        if wanted.directories not in ("", self._rules.iwd * self._rules.could_run_in_place):
            return f"the directories in {wanted.directories}"
        return next((path for path, _ in wanted.files if path not in self._inputs), "")

    def _may_read(self, source: Input) -> str:
        if source.path in self._inputs:
            return ""
        for root in (*self._inputs, *self._spool.directories(self._rules.id)):
            rest = source.path.removeprefix(f"{root.rstrip('/')}/")
            if rest != source.path and ".." not in rest.split("/"):
                return ""
        return source.path

    def _is_foreign(self, parcel: Parcel) -> bool:
        """Whether a parcel says that it is from another job or run."""
        own, stated = self._rules.origin, parcel.origin
        runs = {str(parcel.run), parcel.checkpoint.partition(".")[0] or str(parcel.run)}
        is_own = (stated.batch, stated.member, stated.node) == (own.batch, own.member, own.node)
        is_own = is_own and stated.directory in ("", own.directory)
        is_own = is_own or stated == Origin()  # A checkpoint has none.
        return parcel.job != self._rules.id or runs != {str(self._run)} or not is_own

    def _may_claim(self, parcel: Parcel) -> str:
        if self._is_foreign(parcel) or any(output.name for output in parcel.outputs):
            return f"names for run {parcel.run} of job {parcel.job}"
        homes = self._streams.output.home, self._streams.error.home
        bases = (output.base for output in parcel.outputs)
        return next((base for base in bases if base not in homes and not scheme_of(base)), "")

    def _may_store(self, parcel: Parcel) -> str:
        """Return what in the parcel this run may not store, or an empty text if it may store
        all."""
        rules = self._rules
        if self._is_foreign(parcel):
            return f"a place for run {parcel.run} of job {parcel.job}"
        if shared := next((output.shared for output in parcel.outputs if output.shared), ""):
            return shared
        if parcel.checkpoint:
            return ""
        own = filter(None, (rules.manifest, rules.undelivered))
        extras, streams = (
            {rules.submit_path(name).rstrip("/") for name in own},
            self._streams.outgoing,
        )
        results = [one for one in parcel.outputs if one.base not in extras]
        homes = tuple(stream.home for stream in streams)
        size = sum(max(one.size, 0) for one in results if not one.base.startswith(homes))
        inputs.check_size(rules, "output", size, Hold.MAX_TRANSFER_OUTPUT_SIZE_EXCEEDED)
        return next(iter(unauthorized_bases(rules, results, streams)), "")

    def _may_get_secrets(self, needed: SecretsRequest) -> str:
        rules = self._rules
        own = Credentials(rules, NOWHERE, Home(NOWHERE)).needed
        keys = [rules.submit_path(rules.job.string(key)) for key in KEY_FILES if key in rules.job]
        files = set(needed.files.values()) - {*own.files.values(), *keys}
        return next(iter(files | set(needed.services) - set(own.services)), "")

    def _may_call(self, call: FileCall) -> str:
        streams, rules = self._streams, self._rules
        if call.verb in chirp_files.STREAMS:
            live = {stream.home for stream in (streams.output, streams.error) if stream.is_live}
            label = Parcel(rules.id, self._run, "", [], origin=rules.origin).label
            live |= {beside(os.path.realpath(home), label) for home in live}
            return next((path for path in call.paths if path not in live), "")
        if call.verb == "read" and streams.input.is_live and call.paths == [streams.input.home]:
            return ""
        chirps = rules.job.boolean("WantIOProxy") and call.directory == rules.iwd
        return "" if chirps else f"{call.verb} of {', '.join(call.paths)}"
