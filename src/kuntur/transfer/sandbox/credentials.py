"""Puts a job's proxy and tokens in its scratch directory, and keeps them fresh while it runs."""

import contextlib
import os
import threading

from kuntur.host.home import Home
from kuntur.transfer.client.courier_client import Cancellation, Client
from kuntur.transfer.files import disk
from kuntur.transfer.protocol.messages import Needed, Secrets, TransferError
from kuntur.transfer.sandbox.spec import Rules

FOLDER_NAME = ".condor_creds"
# The attribute that names a file, and the variable that leads the job to its copy.
FILES = {"x509userproxy": "X509_USER_PROXY", "ScitokensFile": "BEARER_TOKEN_FILE"}


class Credentials:
    def __init__(self, rules: Rules, scratch: str, home: Home) -> None:
        self._home = home
        self._folder = f"{scratch}/{FOLDER_NAME}"
        self._stop: Cancellation | None = None
        job = rules.job
        paths = {key: path for key in FILES if key in job and (path := job.string(key))}
        services = job.string("OAuthServicesNeeded").replace(",", " ").split()
        self.needed = Needed({key: rules.at_home(path) for key, path in paths.items()}, services)
        self.environment = {FILES[key]: f"{self._folder}/{key}" for key in paths}
        if services:
            self.environment["_CONDOR_CREDS"] = self._folder

    def fetch(self, client: Client) -> None:
        if self.environment:
            os.makedirs(self._folder, mode=0o700, exist_ok=True)
            secrets = client.secrets(self.needed)
            self._write(secrets)
            self._stop = Cancellation()
            threading.Thread(target=self._keep, args=(secrets, self._stop), daemon=True).start()

    def close(self) -> None:
        if self._stop:
            self._stop.cancel()

    def _keep(self, secrets: Secrets, stop: Cancellation) -> None:
        while not stop.asked.wait(secrets.seconds) and os.path.isdir(self._folder):
            with contextlib.suppress(TransferError, OSError):  # The job keeps what it has.
                fresh = Client(self._home, stop).secrets(self.needed)
                if fresh != secrets:
                    self._write(fresh)
                    secrets = fresh

    def _write(self, secrets: Secrets) -> None:
        for name, contents in secrets.files.items():
            disk.write_secret(f"{self._folder}/{name}", contents)
