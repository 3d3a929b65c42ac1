"""Copies a job's proxy and tokens to its scratch directory, and refreshes them while it runs."""

import contextlib
import os
import threading

from kuntur.host.home import Home
from kuntur.transfer.client.courier_client import Cancellation, Client
from kuntur.transfer.files import disk
from kuntur.transfer.protocol.messages import Secrets, SecretsRequest, TransferError
from kuntur.transfer.sandbox.spec import Rules

DIRECTORY_NAME = ".condor_creds"
# The attribute that names a file, and the variable that leads the job to its copy.
FILES = {"x509userproxy": "X509_USER_PROXY", "ScitokensFile": "BEARER_TOKEN_FILE"}


class Credentials:
    """The credentials of one run, and the environment variables that point to them."""

    def __init__(self, rules: Rules, scratch: str, home: Home) -> None:
        self._home = home
        self._directory = f"{scratch}/{DIRECTORY_NAME}"
        self._stop: Cancellation | None = None
        job = rules.job
        paths = {key: path for key in FILES if key in job and (path := job.string(key))}
        services = job.string("OAuthServicesNeeded").replace(",", " ").split()
        self.needed = SecretsRequest(
            {key: rules.submit_path(path) for key, path in paths.items()}, services
        )
        self.environment = {FILES[key]: f"{self._directory}/{key}" for key in paths}
        if services:
            self.environment["_CONDOR_CREDS"] = self._directory

    def fetch(self, client: Client) -> None:
        """Write the credentials, and start the thread that refreshes them."""
        if self.environment:
            os.makedirs(self._directory, mode=0o700, exist_ok=True)
            secrets = client.secrets(self.needed)
            self._write(secrets)
            self._stop = Cancellation()
            threading.Thread(
                target=self._refresh_forever, args=(secrets, self._stop), daemon=True
            ).start()

    def close(self) -> None:
        if self._stop:
            self._stop.cancel()

    def _refresh_forever(self, secrets: Secrets, stop: Cancellation) -> None:
        while not stop.asked.wait(secrets.seconds) and os.path.isdir(self._directory):
            with contextlib.suppress(TransferError, OSError):  # The job keeps what it has.
                fresh = Client(self._home, stop).secrets(self.needed)
                if fresh != secrets:
                    self._write(fresh)
                    secrets = fresh

    def _write(self, secrets: Secrets) -> None:
        for name, contents in secrets.files.items():
            disk.write_secret(f"{self._directory}/{name}", contents)
