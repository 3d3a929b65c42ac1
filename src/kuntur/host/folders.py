"""Measuring and removing a directory that a job has had its way with."""

import sys

if sys.platform == "win32":
    from kuntur.host.windows.folders import *  # noqa: F403
else:
    from kuntur.host.linux.folders import *  # noqa: F403
