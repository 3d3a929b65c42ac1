"""Starting a job in a cgroup and namespaces that root has made for it."""

import sys

if sys.platform == "win32":
    from kuntur.host.windows.isolation import *  # noqa: F403
else:
    from kuntur.host.linux.isolation import *  # noqa: F403
