"""Moves files to and from URLs by HTCondor's plugin protocol.

Kuntur's own schemes are a plugin too, so that their libraries stay out of the runner.
"""

import errno
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from urllib.parse import quote, urlsplit

from kuntur import config
from kuntur.classad import Ad, read_ads, unparse
from kuntur.errors import KunturError
from kuntur.model.codes import Hold
from kuntur.transfer import schemes
from kuntur.transfer.client import Cancellation, Outgoing, total_size
from kuntur.transfer.outputs import RUNNERS_PREFIX
from kuntur.transfer.rules import Rules, last_part, scheme_of
from kuntur.transfer.schemes import Plugin
from kuntur.transfer.wire import FOLDER, TransferError

Request = tuple[str, str]  # A URL and a path.

BUILT_IN = Plugin((sys.executable, "-P", "-m", "kuntur.transfer.urls"))
# The built-in plugin gets these of the job's attributes with each request. They name files.
KEY_FILES = ("EC2AccessKeyId", "EC2SecretAccessKey", "EC2SessionToken")
WEB_SCHEMES = ("http", "https", "dav", "davs")
MAX_COMPLAINT = 500


class Plugins:
    def __init__(self, rules: Rules, scratch: str, cancellation: Cancellation) -> None:
        self._rules = rules
        self._scratch = scratch
        self._cancellation = cancellation

    def download(self, urls: list[tuple[str, str]], environment: Mapping[str, str]) -> int:
        """Fetch each URL to its name in scratch, and return the number of bytes."""
        requests = [(url, os.path.join(self._scratch, name or "data")) for url, name in urls]
        self._transfer(requests, environment, Hold.TRANSFER_INPUT_ERROR)
        return sum(os.path.getsize(path) for _, path in requests if os.path.isfile(path))

    def upload(self, files: list[Outgoing], environment: Mapping[str, str]) -> int:
        requests = [(_url(o.base, o.name), path) for path, o in files if o.size != FOLDER]
        self._transfer(requests, environment, Hold.TRANSFER_OUTPUT_ERROR)
        return total_size(files)

    def _transfer(
        self, requests: list[Request], environment: Mapping[str, str], code: Hold
    ) -> None:
        if not requests:
            return
        try:
            site = schemes.site_plugins(config.load())
        except KunturError as error:
            raise TransferError(code, 0, f"Cannot look for transfer plugins: {error}") from None
        batches: dict[Plugin, list[Request]] = {}
        for request in requests:
            batches.setdefault(self._plugin_for(request[0], site, code), []).append(request)
        for plugin, batch in batches.items():
            for part in [batch] if plugin.many else [[request] for request in batch]:
                self._call(plugin, part, {**os.environ, **environment}, code)

    def _plugin_for(self, url: str, site: dict[str, Plugin], code: Hold) -> Plugin:
        scheme = scheme_of(url)
        if program := self._rules.plugins.get(scheme):
            path = os.path.join(self._scratch, last_part(program))
            os.chmod(path, os.stat(path).st_mode | 0o500)
            return Plugin((path,))
        if scheme in site:
            return site[scheme]
        if scheme not in schemes.SCHEMES:
            fix = "name a program for it in transfer_plugins"
        elif not schemes.is_installed(scheme):
            fix = f"install kuntur[{schemes.SCHEMES[scheme].extra}] on it"
        else:
            return BUILT_IN
        reason = f"{_failure(url, code)}: the machine knows no {scheme} URLs; {fix}"
        raise TransferError(code, errno.EPROTONOSUPPORT, reason)

    def _call(
        self, plugin: Plugin, requests: list[Request], environment: dict[str, str], code: Hold
    ) -> None:
        upload = code == Hold.TRANSFER_OUTPUT_ERROR
        with tempfile.TemporaryDirectory(prefix=RUNNERS_PREFIX, dir=self._scratch) as folder:
            asked, report, said = (os.path.join(folder, name) for name in ("in", "out", "said"))
            if plugin.many:
                with open(asked, "wb") as file:
                    file.writelines(self._request_ad(plugin, *request) for request in requests)
                words = ["-infile", asked, "-outfile", report, *(["-upload"] if upload else [])]
            else:
                words = list(reversed(requests[0]) if upload else requests[0])
            try:
                status = self._run([*plugin.command, *words], environment, said)
            except OSError as error:
                what = f"{_failure(requests[0][0], code)}: cannot start {plugin.command[0]}"
                raise TransferError.of(code, what, error) from None
            self._cancellation.check(code)
            results = _read_report(report)
            failed = next((ad for ad in results if not ad.boolean("TransferSuccess")), Ad())
            if status or failed or (plugin.many and not results):
                url = failed.string("TransferUrl", requests[0][0])
                why = failed.string("TransferError") or _complaint(said, status)
                raise TransferError(code, status, f"{_failure(url, code)}: {why}")

    def _request_ad(self, plugin: Plugin, url: str, path: str) -> bytes:
        fields = {"Url": url, "LocalFileName": path}
        if plugin is BUILT_IN:
            job = self._rules.job
            fields["AWSRegion"] = job.string("AWSRegion")
            fields |= {key: self._rules.at_home(job.string(key)) for key in KEY_FILES if key in job}
        pairs = "; ".join(f"{name} = {unparse(value)}" for name, value in fields.items())
        return os.fsencode(f"[ {pairs} ]\n")

    def _run(self, command: list[str], environment: dict[str, str], said: str) -> int:
        with open(said, "wb") as output:
            process = subprocess.Popen(
                command,
                cwd=self._scratch,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                process_group=0,
            )
        with self._cancellation.by(lambda: os.killpg(process.pid, signal.SIGKILL)):
            return process.wait()


def _url(base: str, name: str) -> str:
    name = quote(os.fsencode(name)) if scheme_of(base) in WEB_SCHEMES else name
    return f"{base}/{name}" if name else base


def _failure(url: str, code: Hold) -> str:
    """Others can read a hold reason, so it leaves out the URL's password and signature."""
    parts = urlsplit(url)
    shown = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    return f"Cannot {'fetch' if code == Hold.TRANSFER_INPUT_ERROR else 'write'} {shown}"


def _read_report(path: str) -> list[Ad]:
    try:
        with open(path, errors="replace") as file:
            return list(read_ads(file.read(), path))
    except (FileNotFoundError, KunturError):
        return []


def _complaint(path: str, status: int) -> str:
    with open(path, "rb") as file:
        file.seek(max(0, os.path.getsize(path) - MAX_COMPLAINT))
        said = " ".join(file.read().decode(errors="replace").split())
    return f"the plugin ended with status {status} and no report{f': {said}' if said else ''}"
