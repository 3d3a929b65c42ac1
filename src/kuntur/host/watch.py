"""Waiting for a file to change."""

import os
import signal
import sys
import time

RECHECK_SECONDS = 1.0  # A network file system does not report what other hosts write.
UNWATCHED_SECONDS = 0.05  # For a directory that may not be listed.
LEAST_GAP_SECONDS = 0.001  # Between two returns: jobs may be busy writing in the same directory.

if sys.platform == "linux":
    import fcntl

    CHANGES = fcntl.DN_MODIFY | fcntl.DN_CREATE | fcntl.DN_MULTISHOT

    class Watch:
        """For a process with one thread. It watches the file's directory with dnotify, since the
        kernel holds up the exit of a process that used inotify, by about 10 ms."""

        def __init__(self, path: str) -> None:
            self._longest_wait = RECHECK_SECONDS
            self._returned = 0.0
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGIO])
            try:
                directory = os.open(os.path.dirname(os.path.realpath(path)), os.O_RDONLY)
                fcntl.fcntl(directory, fcntl.F_NOTIFY, CHANGES)
            except OSError:
                self._longest_wait = UNWATCHED_SECONDS

        def wait(self, seconds: float) -> None:
            """Return when the file may have changed since the last call, or after `seconds`."""
            time.sleep(max(self._returned + LEAST_GAP_SECONDS - time.monotonic(), 0))
            signal.sigtimedwait([signal.SIGIO], min(seconds, self._longest_wait))
            self._returned = time.monotonic()

else:

    class Watch:
        """Waits for a change of a file, in a process with one thread.

        It watches the directory with dnotify, since the kernel delays the exit of a process that
        used inotify by about 10 ms.
        """

        def __init__(self, path: str) -> None:
            pass

        def wait(self, seconds: float) -> None:
            time.sleep(min(seconds, UNWATCHED_SECONDS))
