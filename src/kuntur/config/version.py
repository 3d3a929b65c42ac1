"""The `$CondorVersion$` and `$CondorPlatform$` lines, which HTCondor's clients read."""

from kuntur import __version__
from kuntur.config.detected import DETECTED
from kuntur.macros import LANGUAGE_LEVEL

RELEASE_DATE = "2026-12-26"  # Kuntur's own. Clients expect a date after the number.
VERSION_LINE = (
    f"$CondorVersion: {'.'.join(map(str, LANGUAGE_LEVEL))} {RELEASE_DATE} "
    f"PackageID: Kuntur-{__version__} $"
)


def architecture() -> str:
    return DETECTED["detected_arch"][0]()


def system() -> str:
    return f"{DETECTED['detected_opsys_name'][0]()}_{DETECTED['detected_opsys_major_ver'][0]()}"


def platform_line() -> str:
    return f"$CondorPlatform: {architecture()}-{system()} $"
