"""The kinds of URL that this machine can fetch and write."""

import functools
import importlib.util
import logging
import os
import subprocess
from typing import NamedTuple

from kuntur.classad import Ad, parse_ad
from kuntur.config import Config
from kuntur.config.settings.hooks import ENABLE_URL_TRANSFERS
from kuntur.config.settings.transfer import FILETRANSFER_PLUGINS
from kuntur.errors import KunturError

QUERY_SECONDS = 20

log = logging.getLogger(__name__)


class Scheme(NamedTuple):
    """What must be installed for a built-in URL scheme."""

    module: str = ""  # What it needs besides Kuntur's own libraries.
    extra: str = ""  # Kuntur's extra that installs that.


SCHEMES = {
    **dict.fromkeys(("file", "data", "ftp", "http", "https", "dav", "davs"), Scheme()),
    "s3": Scheme("s3fs", "s3"),
    "gs": Scheme("s3fs", "s3"),
    "osdf": Scheme("pelicanfs", "osdf"),
    "box": Scheme("boxfs", "box"),
    "gdrive": Scheme("gdrive_fsspec", "gdrive"),
}


class Plugin(NamedTuple):
    """A program that transfers URLs."""

    command: tuple[str, ...]
    many: bool = True  # It takes a file of requests, and not one source and one target.


def available(config: Config) -> list[str]:
    if not config[ENABLE_URL_TRANSFERS]:
        return []
    return sorted({*filter(is_installed, SCHEMES), *site_plugins(config)})


def is_installed(scheme: str) -> bool:
    module = SCHEMES[scheme].module
    return not module or importlib.util.find_spec(module) is not None


def site_plugins(config: Config) -> dict[str, Plugin]:
    """The programs in FILETRANSFER_PLUGINS, by the schemes that they support."""
    plugins = {}
    for program in config[FILETRANSFER_PLUGINS]:
        try:
            ad = _ask(program, os.stat(program).st_ctime_ns)
        except (OSError, subprocess.SubprocessError, KunturError) as error:
            log.warning("FILETRANSFER_PLUGINS: leaving out %s: %s", program, error)
            continue
        for scheme in ad.string("SupportedMethods").replace(",", " ").lower().split():
            plugins[scheme] = Plugin((program,), ad.boolean("MultipleFileSupport"))
    return plugins


@functools.cache
def _ask(program: str, version: int) -> Ad:
    """Run a plugin with -classad. `version` is only a key for the cache."""
    answer = subprocess.run(
        [program, "-classad"],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=QUERY_SECONDS,
        check=True,
    )
    return parse_ad(answer.stdout.decode(errors="replace"))
