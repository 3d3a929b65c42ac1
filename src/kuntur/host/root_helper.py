"""Asks the root helper to start or signal a user's daemon, or to clean up after its jobs."""

import sys

if sys.platform == "win32":
    from kuntur.host.windows.root_helper import ask as ask
else:
    from kuntur.host.linux.root_helper import ask as ask
