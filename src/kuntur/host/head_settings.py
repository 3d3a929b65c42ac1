"""A machine's copy of the settings that the head keeps for it. It is a stored format."""

import json

from kuntur.config import Config
from kuntur.errors import KunturError
from kuntur.host import membership
from kuntur.host.home import Home

FILE = "head-settings.json"  # The text of each of the head's files, by its name.


def load(home: Home) -> dict[str, str]:
    try:
        with open(home.path(FILE), "rb") as file:
            return {name: text + "" for name, text in json.load(file).items()}
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, TypeError, AttributeError) as error:
        fix = "run `condor_reconfig -all` on the head, which replaces it"
        raise KunturError(f"it cannot be read: {error}", fix, home.path(FILE)) from None


def save(home: Home, texts: dict[str, str]) -> None:
    try:
        membership.write(home, FILE, json.dumps(texts, indent=2), 0o644)
    except OSError as error:
        cause = f"cannot keep the head's settings in {home.path(FILE)}: {error.strerror}"
        raise KunturError(cause, "run `kuntur doctor` there") from None


def merged(home: Home, own: Config, texts: dict[str, str] | None = None) -> Config:
    """Return the machine's own configuration with the head's settings, by default those saved."""
    if not (texts := load(home) if texts is None else texts):
        return own
    from kuntur.config.fleet import merging

    member = membership.load(home)
    is_users = bool(member and not (member.owner or home.is_shared))
    return merging.merged(own, texts, is_users=is_users)
