"""What root sets up on a host that serves all of its users: directories, and what starts
daemons."""

import sys

if sys.platform == "win32":
    from kuntur.host.windows.services import *  # noqa: F403
else:
    from kuntur.host.linux.services import *  # noqa: F403
