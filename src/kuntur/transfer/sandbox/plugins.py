"""Moves files to and from URLs by HTCondor's plugin protocol.

Kuntur's own schemes are a plugin too, so that their libraries stay out of the runner.
"""

import errno
import functools
import os
import random
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from urllib.parse import quote

from kuntur.classad import Ad, read_ads, unparse
from kuntur.config import Config
from kuntur.config.settings.hooks import ENABLE_URL_TRANSFERS
from kuntur.config.settings.transfer import ENDPOINT_URL, URL_RETRY_SECONDS
from kuntur.errors import KunturError
from kuntur.host import head_settings
from kuntur.host.home import Home
from kuntur.host.program import Launch
from kuntur.model.codes import Hold
from kuntur.model.file_names import scheme_of
from kuntur.net import accepted_settings
from kuntur.transfer.client.courier_client import Cancellation, Client, Outgoing, total_size
from kuntur.transfer.protocol.messages import DIRECTORY, SecretsRequest, TransferError
from kuntur.transfer.sandbox.changes import RUNNERS_PREFIX
from kuntur.transfer.sandbox.inputs import check_names
from kuntur.transfer.sandbox.spec import Rules, last_part
from kuntur.transfer.urls import schemes
from kuntur.transfer.urls.schemes import Plugin

Request = tuple[str, str]  # A URL and a path.
# Runs a plugin with a descriptor for all that it prints, and returns its exit status.
RunPlugin = Callable[[Launch, int, Cancellation], int]

BUILT_IN = Plugin((sys.executable, "-P", "-m", "kuntur.transfer.urls"))
KEY_FILES = ("EC2AccessKeyId", "EC2SecretAccessKey", "EC2SessionToken")
# What a job sets for its own Python must not reach ours.
NOT_FOR_BUILT_IN = ("PYTHON", "LD_", "HOME")
MAX_ERROR_LENGTH = 500
MAX_ASKED_WAIT_SECONDS = 600

_SECRET_PARTS = re.compile(r"(?<=://)[^/\s]*@|\?[^\s=]+=\S*[^\s:]")


class Plugins:
    """Runs the transfer plugins for one run's URLs."""

    def __init__(self, rules: Rules, scratch: str, client: Client, stop: Cancellation) -> None:
        self.run: RunPlugin = _run_as_child
        self._rules = rules
        self._scratch = scratch
        self._client = client
        self._cancellation = stop

    def download(self, urls: list[tuple[str, str]], environment: Mapping[str, str]) -> int:
        """Fetch each URL to its name in scratch, and return the number of bytes."""
        check_names([name for _, name in urls])
        requests = [(url, os.path.join(self._scratch, name or "data")) for url, name in urls]
        self._transfer(requests, environment, Hold.TRANSFER_INPUT_ERROR)
        return sum(os.path.getsize(path) for _, path in requests if os.path.isfile(path))

    def upload(self, files: list[Outgoing], environment: Mapping[str, str]) -> int:
        """Write each file to its URL, and return the number of bytes."""
        requests = [(url_of(o.base, o.name), path) for path, o in files if o.size != DIRECTORY]
        self._transfer(requests, environment, Hold.TRANSFER_OUTPUT_ERROR)
        return total_size(files)

    @functools.cached_property
    def _config(self) -> Config:
        return head_settings.merged(Home.locate(), accepted_settings.load())

    def _transfer(
        self, requests: list[Request], environment: Mapping[str, str], code: Hold
    ) -> None:
        """Group the requests by plugin, and run each plugin with retries."""
        if not requests:
            return
        try:
            is_allowed, delays = self._config[ENABLE_URL_TRANSFERS], self._config[URL_RETRY_SECONDS]
            site = schemes.site_plugins(self._config) if is_allowed else {}
        except KunturError as error:
            raise TransferError(code, 0, f"Cannot look for transfer plugins: {error}") from None
        if not is_allowed:
            why = "the machine transfers no URLs, since its ENABLE_URL_TRANSFERS is false"
            raise _failure(code, errno.EPERM, requests[0][0], why)
        batches: dict[Plugin, list[Request]] = {}
        for request in requests:
            batches.setdefault(self._plugin_for(request[0], site, code), []).append(request)
        for plugin, batch in batches.items():
            excluded = NOT_FOR_BUILT_IN if plugin is BUILT_IN else ()
            own = {
                name: text for name, text in environment.items() if not name.startswith(excluded)
            }
            for part in [batch] if plugin.many else [[request] for request in batch]:
                self._call_with_retries(plugin, part, {**os.environ, **own}, code, delays)

    def _plugin_for(self, url: str, site: dict[str, Plugin], code: Hold) -> Plugin:
        """The plugin for a URL: the job's own, else the site's, else the built-in one."""
        scheme = scheme_of(url).rpartition("+")[2]
        if program := self._rules.plugins.get(scheme):
            return Plugin((os.path.join(self._scratch, last_part(program)),))
        if scheme in site:
            return site[scheme]
        if scheme not in schemes.SCHEMES:
            fix = "name a program for it in transfer_plugins"
        elif not schemes.is_installed(scheme):
            fix = f"install kuntur[{schemes.SCHEMES[scheme].extra}] on it"
        else:
            return BUILT_IN
        why = f"the machine knows no {scheme} URLs; {fix}"
        raise _failure(code, errno.EPROTONOSUPPORT, url, why)

    def _call_with_retries(
        self,
        plugin: Plugin,
        requests: list[Request],
        environment: dict[str, str],
        code: Hold,
        delays: list[float],
    ) -> None:
        """Run a plugin, and again after each of `delays` while it reports a temporary failure."""
        for tries, delay in enumerate([*delays, None], 1):
            status, results, printed = self._call(plugin, requests, environment, code)
            failed = next((ad for ad in results if not ad.boolean("TransferSuccess")), Ad())
            if not (status or failed or (plugin.many and not results)):
                return
            if delay is None or (asked := _wait_asked(failed)) < 0:
                why = failed.string("TransferError") or _no_report_reason(printed, status)
                why += f" (tried {tries} times)" if tries > 1 else ""
                raise _failure(code, status, failed.string("TransferUrl", requests[0][0]), why)
            done = {ad.string("TransferUrl") for ad in results if ad.boolean("TransferSuccess")}
            requests = [request for request in requests if request[0] not in done] or requests
            # Jobs that failed together must not all come back together.
            self._cancellation.asked.wait(max(asked, delay * random.uniform(0.5, 1.5)))

    def _call(
        self, plugin: Plugin, requests: list[Request], environment: dict[str, str], code: Hold
    ) -> tuple[int, list[Ad], str]:
        """Run a plugin once. Returns its exit status, its report, and the end of its output."""
        self._cancellation.check(code)
        upload = code == Hold.TRANSFER_OUTPUT_ERROR
        with tempfile.TemporaryDirectory(prefix=RUNNERS_PREFIX, dir=self._scratch) as directory:
            asked, report, printed = (
                os.path.join(directory, name) for name in ("in", "out", "printed")
            )
            if plugin.many:
                extra = self._cloud_attributes(requests) if plugin is BUILT_IN else {}
                ads = (Ad({"Url": url, "LocalFileName": path, **extra}) for url, path in requests)
                with open(asked, "wb") as file, open(report, "wb"):  # Plugins may expect both.
                    file.writelines(os.fsencode(f"{unparse(ad)}\n") for ad in ads)
                words = ["-infile", asked, "-outfile", report, *(["-upload"] if upload else [])]
            else:
                words = list(reversed(requests[0]) if upload else requests[0])
            try:
                with open(printed, "wb") as output:
                    command = Launch([*plugin.command, *words], environment, self._scratch)
                    status = self.run(command, output.fileno(), self._cancellation)
            except OSError as error:
                why = f"cannot start {plugin.command[0]}: {error.strerror or error}"
                raise _failure(code, error.errno or 0, requests[0][0], why) from None
            self._cancellation.check(code)
            return status, _read_report(report), _tail(printed)

    def _cloud_attributes(self, requests: list[Request]) -> dict[str, str]:
        """The endpoints, keys and region that the built-in plugin needs for these requests."""
        job, endpoints = self._rules.job, self._config.family(ENDPOINT_URL)
        attributes = {f"{scheme}Endpoint": url.rstrip("/") for scheme, url in endpoints.items()}
        if not any(scheme_of(url) in ("s3", "gs") for url, _ in requests):
            return attributes
        paths = {key: self._rules.submit_path(job.string(key)) for key in KEY_FILES if key in job}
        files = self._client.secrets(SecretsRequest(paths, [])).files if paths else {}
        keys = {key: text.decode("utf-8-sig", "replace").strip() for key, text in files.items()}
        return attributes | keys | {"AWSRegion": job.string("AWSRegion")}


def _run_as_child(plugin: Launch, output: int, cancellation: Cancellation) -> int:
    from kuntur.host.processes import kill_group

    process = subprocess.Popen(
        plugin.argv,
        cwd=plugin.cwd,
        env=plugin.environment,
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        process_group=0,
    )
    with cancellation.by(lambda: kill_group(process.pid)):
        return process.wait()


def url_of(base: str, name: str) -> str:
    """Join a URL and a file name. The name is escaped only for the schemes that Kuntur knows, since
    other plugins take it as it is."""
    known = scheme_of(base).rpartition("+")[2] in schemes.SCHEMES
    return f"{base}/{quote(os.fsencode(name)) if known else name}" if name else base


def _failure(code: Hold, subcode: int, url: str, why: str) -> TransferError:
    """The error for a failed URL, without passwords and signatures: others can read hold
    reasons."""
    verb = "fetch" if code == Hold.TRANSFER_INPUT_ERROR else "write"
    shown = url.partition("," if scheme_of(url) == "data" else "?")[0][:MAX_ERROR_LENGTH]
    return TransferError(code, subcode, _SECRET_PARTS.sub("", f"Cannot {verb} {shown}: {why}"))


def _wait_asked(result: Ad) -> int:
    """The seconds that the plugin wants before another try, or -1 if none would help."""
    errors = result.value("TransferErrorData")
    ads = [ad for ad in errors if isinstance(ad, Ad)] if isinstance(errors, list) else []
    waits = (ad.integer("Retryable", default=-1) for ad in ads)
    return min(max(waits, default=-1), MAX_ASKED_WAIT_SECONDS)


def _read_report(path: str) -> list[Ad]:
    try:
        with open(path, errors="replace") as file:
            return list(read_ads(file.read(), path))
    except (FileNotFoundError, KunturError):
        return []


def _tail(path: str) -> str:
    with open(path, "rb") as file:
        file.seek(max(0, os.path.getsize(path) - MAX_ERROR_LENGTH))
        return " ".join(file.read().decode(errors="replace").split())


def _no_report_reason(printed: str, status: int) -> str:
    return f"the plugin ended with status {status} and no report{f': {printed}' if printed else ''}"
