"""Measures and removes directories, whatever a job has done to them."""

import sys

if sys.platform == "win32":
    from kuntur.host.windows.directories import *  # noqa: F403
else:
    from kuntur.host.linux.directories import *  # noqa: F403
