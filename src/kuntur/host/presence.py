"""Detects the owner's activity: typing, a graphical session, and the use of the cores."""

import sys

if sys.platform == "win32":
    from kuntur.host.windows.presence import *  # noqa: F403
else:
    from kuntur.host.linux.presence import *  # noqa: F403
