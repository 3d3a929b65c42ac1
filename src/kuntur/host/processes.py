"""Inspects and signals other processes. Any of them may end at any moment."""

import sys

if sys.platform == "win32":
    from kuntur.host.windows.processes import *  # noqa: F403
else:
    from kuntur.host.linux.processes import *  # noqa: F403
