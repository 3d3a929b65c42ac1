"""A machine's settings as another host may see them."""

import re
from typing import Any

from kuntur.config import settings
from kuntur.config.detected import DETECTED
from kuntur.config.values import Config

HIDDEN = "<hidden>"
_WORDS = r"(?:pass(?:word|wd|phrase)?|secret|token|(?:api)?key|credential)s?"
_SECRET_NAME = rf"(?i)(?:^|[_.]){_WORDS}(?:_|$)|password|secret"
# In each, what follows the group is hidden.
_SECRET_TEXTS = (
    r"(://[^/@\s:]*:)[^/\s]*(?=@)",
    rf"(?i)((?<![a-z]){_WORDS}(?:_\w{{0,40}})?=|--?{_WORDS}\s+)(?!=)(?:'[^']*'|\"[^\"]*\"|[^\s\"]+)",
    r"(?i)()\$ENV\([^)]*\)",  # The variable is this host's, and may hold anything.
)


def snapshot(config: Config) -> dict[str, Any]:
    """Return `Config.snapshot` with what was detected on this host, and without secrets."""
    shown = config.snapshot()
    rows = [[name, _without_secrets(name, text), at] for name, text, at in shown["definitions"]]
    detected = [[k.upper(), find(), ""] for k, (find, _) in DETECTED.items() if not config.where(k)]
    return {**shown, "definitions": detected + rows}


def _without_secrets(name: str, text: str) -> str:
    # Kuntur's own settings name a secret's file, and never hold the secret.
    if text and re.search(_SECRET_NAME, name) and not settings.find(name):
        return HIDDEN
    for pattern in _SECRET_TEXTS:
        text = re.sub(pattern, rf"\1{HIDDEN}", text)
    return text
