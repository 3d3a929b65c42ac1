"""HTCondor's Python bindings, on Kuntur's API.

The directory `modules` has them under their own top-level names. Python searches it only if asked.
"""

import os

MODULES = os.path.join(os.path.dirname(__file__), "modules")


def lacking(module: str, name: str) -> AttributeError:
    """Return the error for a name of HTCondor's bindings that is not implemented."""
    return AttributeError(
        f"{module}.{name} is not implemented in Kuntur; docs/using/other-tools.md lists what is"
    )
