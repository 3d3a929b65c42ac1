"""Moves aside a daemon's own file when it is damaged, and the daemon can do without it."""

import logging
import os
import shutil

SUFFIX = ".damaged"

log = logging.getLogger(__name__)


def set_aside(path: str, why: object) -> None:
    """Rename a damaged file, so that it can be inspected. It replaces the last such copy."""
    if not os.path.lexists(path):
        return
    aside = path + SUFFIX
    if os.path.isdir(aside) and not os.path.islink(aside):
        shutil.rmtree(aside)
    elif os.path.lexists(aside):
        os.unlink(aside)
    os.rename(path, aside)
    log.error("%s is damaged (%s), so it is set aside as %s", path, why, aside)
