"""Having a user's daemon started as that user, or all that an account has left swept away."""

import sys

if sys.platform == "win32":
    from kuntur.host.windows.root_helper import ask as ask
else:
    from kuntur.host.linux.root_helper import ask as ask
