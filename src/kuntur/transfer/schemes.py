"""The kinds of URL that this machine can fetch and write."""

import importlib.util
import logging
import subprocess
from typing import NamedTuple

from kuntur.classad import Ad, parse_ad
from kuntur.config import Config
from kuntur.config.settings.transfer import FILETRANSFER_PLUGINS
from kuntur.errors import KunturError

QUERY_SECONDS = 20

log = logging.getLogger(__name__)


class Scheme(NamedTuple):
    modules: tuple[str, ...]  # What it needs to be installed.
    extra: str  # Kuntur's extra that installs those.
    writes: bool = True


SCHEMES = {
    "file": Scheme((), ""),
    "data": Scheme(("fsspec",), "urls", writes=False),
    "ftp": Scheme(("fsspec",), "urls"),
    "http": Scheme(("fsspec",), "urls"),
    "https": Scheme(("fsspec",), "urls"),
    "dav": Scheme(("fsspec", "webdav4"), "urls"),
    "davs": Scheme(("fsspec", "webdav4"), "urls"),
    "s3": Scheme(("s3fs",), "s3"),
    "gs": Scheme(("gcsfs",), "gs"),
    "osdf": Scheme(("pelicanfs",), "osdf"),
    "box": Scheme(("boxfs",), "box"),
    "gdrive": Scheme(("gdrive_fsspec",), "gdrive"),
}


class Plugin(NamedTuple):
    command: tuple[str, ...]
    many: bool = True  # It takes a file of requests, and not one source and one target.


def available(config: Config) -> list[str]:
    return sorted({*filter(is_installed, SCHEMES), *site_plugins(config)})


def is_installed(scheme: str) -> bool:
    return all(importlib.util.find_spec(module) for module in SCHEMES[scheme].modules)


def site_plugins(config: Config) -> dict[str, Plugin]:
    plugins = {}
    for program in config[FILETRANSFER_PLUGINS]:
        try:
            ad = _ask(program)
        except (OSError, subprocess.SubprocessError, KunturError) as error:
            log.warning("FILETRANSFER_PLUGINS: leaving out %s: %s", program, error)
            continue
        for scheme in ad.string("SupportedMethods").replace(",", " ").lower().split():
            plugins[scheme] = Plugin((program,), ad.boolean("MultipleFileSupport"))
    return plugins


def _ask(program: str) -> Ad:
    answer = subprocess.run(
        [program, "-classad"],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=QUERY_SECONDS,
        check=True,
    )
    return parse_ad(answer.stdout.decode(errors="replace"))
