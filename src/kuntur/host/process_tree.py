"""All of one job's processes."""

import sys

if sys.platform == "win32":
    from kuntur.host.windows.process_tree import *  # noqa: F403
else:
    from kuntur.host.linux.process_tree import *  # noqa: F403
