"""A job's own ad and event log, as chirp reaches them."""

import errno
import threading
import time
from collections.abc import Callable

from kuntur.admission import Rules
from kuntur.classad import Ad, from_old, load, to_old, unparse
from kuntur.config import Config
from kuntur.errors import KunturError
from kuntur.model.api import Attributes
from kuntur.model.runs import Chirped
from kuntur.net import accepted_settings

DELAY_SECONDS = 5
MAX_ATTRIBUTES = 1000
# The runner keeps each report until the run ends, and the manager commits each.
REPORTS_PER_SECOND = 100
MAX_REPORTED_BYTES = 64 << 20
BYTES_PER_REPORT = 256


class JobAd:
    """Serves get_job_attr, set_job_attr and ulog, within limits of rate and size."""

    def __init__(
        self,
        current: Callable[[], Attributes],
        edit: Callable[[Attributes], None],
        send_report: Callable[[Chirped], None],
    ) -> None:
        self._current, self._edit, self._send_report = current, edit, send_report
        try:
            self._rules = Rules(accepted_settings.load())  # So that the job learns of a refusal.
        except KunturError:  # Only the manager needs the files of user maps, and it checks too.
            self._rules = Rules(Config())
        self._lock = threading.Lock()  # Guards the attributes below.
        self._unsent: set[str] = set()
        self._timer: threading.Timer | None = None
        self._names: set[str] = set()
        self._bytes_left = MAX_REPORTED_BYTES
        self._next_report = 0.0

    def get(self, name: str) -> str:
        texts = {key.lower(): text for key, text in self._current().items()}
        return to_old(texts.get(name.lower(), "UNDEFINED"))

    def put(self, name: str, value: str, *, delayed: bool) -> None:
        """Set an attribute, if the site's rules allow it. A `delayed` one is reported later."""
        try:
            attributes = {name: unparse(load(from_old(value)))}
        except KunturError:
            raise OSError(errno.EINVAL, "") from None
        try:
            self._rules.check_edit(Ad.from_texts(self._current()), attributes)
        except KunturError:
            raise OSError(errno.EACCES, "") from None
        with self._lock:
            if len(self._names | {name.lower()}) > MAX_ATTRIBUTES or self._bytes_left <= 0:
                raise OSError(errno.E2BIG, "")
            self._names.add(name.lower())
            self._edit(attributes)
            self._unsent.add(name.lower())
            if not delayed:
                self._report()
            elif not self._timer:
                self._timer = threading.Timer(DELAY_SECONDS, self.flush)
                self._timer.start()

    def note(self, text: str) -> None:
        with self._lock:
            if self._bytes_left <= 0:
                raise OSError(errno.E2BIG, "")
            self._report(text)

    def flush(self) -> None:
        with self._lock:
            if self._timer:
                self._timer.cancel()
            self._timer = None
            if self._unsent:
                self._report()

    def _report(self, note: str = "") -> None:
        time.sleep(max(0, self._next_report - time.monotonic()))
        self._next_report = time.monotonic() + 1 / REPORTS_PER_SECOND
        names, self._unsent = self._unsent, set()
        # The copy has the last word, be it that of condor_qedit or of another spelling.
        attributes = {name: text for name, text in self._current().items() if name.lower() in names}
        self._bytes_left -= BYTES_PER_REPORT + len(note) + len(str(attributes))
        self._send_report(Chirped(attributes, note))
