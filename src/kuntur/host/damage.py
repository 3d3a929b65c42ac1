"""What a daemon does with a damaged file of its own, whose contents it can do without."""

import logging
import os
import shutil

SUFFIX = ".damaged"

log = logging.getLogger(__name__)


def set_aside(path: str, why: object) -> None:
    """Keep it under another name for whoever wants to look, in place of the last such copy."""
    if not os.path.lexists(path):
        return
    aside = path + SUFFIX
    if os.path.isdir(aside) and not os.path.islink(aside):
        shutil.rmtree(aside)
    elif os.path.lexists(aside):
        os.unlink(aside)
    os.rename(path, aside)
    log.error("%s is damaged (%s), so it is set aside as %s", path, why, aside)
