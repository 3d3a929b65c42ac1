"""What a submission needs from outside the submit file."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import TypeVar

from kuntur.config import Config
from kuntur.errors import KunturError
from kuntur.host import system
from kuntur.model.api import Attributes
from kuntur.submit.files import Files

T = TypeVar("T")

MAX_WARNINGS = 50


def _about_the_pool(ask: Callable[[], T]) -> Callable[[], T]:
    """Keep a failed call to the pool from being blamed on the line that needed it."""

    def call() -> T:
        try:
            return ask()
        except KunturError as error:
            error.is_about_a_file = False
            raise

    return call


class Context:
    """The configuration, files, environment and user of a submission. It collects the warnings."""

    def __init__(
        self,
        *,
        config: Config,
        files: Files,
        environment: Mapping[str, str],
        user: str,
        now: float,
        new_cluster: Callable[[], int],
        extended_commands: Callable[[], Attributes],
        dry_run: bool = False,
        check_files: bool = True,
        allow_crlf_script: bool = False,
    ) -> None:
        """The two callbacks may need a pool, so they are called as late as possible."""
        self.config = config
        self.setting: Callable[[str], str] = cache(lambda name: config.text(name) or "")
        self.files = files
        self.environment = environment
        self.umask = system.umask()
        self.user = user
        self.now = now
        self.new_cluster = _about_the_pool(new_cluster)
        self.extended_commands = _about_the_pool(extended_commands)
        self.dry_run = dry_run
        self.check_files = check_files and not dry_run
        self.allow_crlf_script = allow_crlf_script
        self.submit_file = ""
        self._warnings: dict[str, None] = {}

    def warn(self, text: str) -> None:
        if len(self._warnings) < MAX_WARNINGS:
            self._warnings[text] = None
        elif text not in self._warnings:
            self._warnings["further warnings are not shown"] = None

    @property
    def warnings(self) -> list[str]:
        return list(self._warnings)
