"""Fetches one run's input files from the courier, each once however many names it gets."""

import errno
import posixpath
import shutil

from kuntur.model.codes import Hold
from kuntur.transfer.client.courier_client import Cancellation, Client
from kuntur.transfer.protocol.messages import Input, InputsRequest, TransferError
from kuntur.transfer.sandbox import inputs
from kuntur.transfer.sandbox.cache import Cache


class Fetcher:
    """Fetches inputs through the cache, and counts their bytes."""

    def __init__(
        self, client: Client, cache: Cache, stop: Cancellation, wanted: InputsRequest
    ) -> None:
        self.bytes_fetched = self.bytes_duplicated = 0
        self._client = client
        self._cache = cache
        self._stop = stop
        self._wanted = wanted
        self._listed = {posixpath.normpath(path) for path, _ in wanted.files}
        self._copies: dict[str, str] = {}  # Here, by the path on the submit side.

    def place_first(self, files: list[tuple[str, str]], scratch: str) -> list[Input]:
        """Put these paths under these names. Any later name for one gets a copy of that file."""
        found = (
            self._client.find(InputsRequest(files, self._wanted.job, "", self._wanted.spooled))
            if files
            else []
        )

        def fetch(source: Input, path: str) -> bool:
            if is_there := self.fetch(source, path):
                self._copies[source.path] = path
            return is_there

        inputs.place(found, scratch, fetch)
        return found

    def fetch(self, source: Input, path: str) -> bool:
        """Put one input at `path`. Returns False for a file of a listed directory that was deleted
        after the directory was read, since other jobs may be working there."""
        if self._copies.get(source.path, path) != path:
            # A link would not do: `sort data/a > a` would empty its own input.
            shutil.copyfile(self._copies[source.path], path)
            self.bytes_duplicated += source.size
            return True
        self._stop.check(Hold.TRANSFER_INPUT_ERROR)
        try:
            self._cache.copy(source, path, self._client.read, self._stop)
        except TransferError as error:
            is_listed = posixpath.normpath(source.path) in self._listed
            if (
                error.fault.subcode != errno.ENOENT
                or is_listed
                or source.restored
                or self._wanted.spooled
            ):
                raise
            return False
        self.bytes_fetched += source.size
        return True
