"""Starts a job's first process, and explains to the job's owner why that failed."""

import sys

from kuntur.host.program import Launch as Launch

if sys.platform == "win32":
    from kuntur.host.windows.spawn import *  # noqa: F403
else:
    from kuntur.host.linux.spawn import *  # noqa: F403
