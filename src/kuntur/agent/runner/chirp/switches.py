"""Refuses the chirp requests that the machine's ENABLE_CHIRP* settings forbid."""

import errno
from collections.abc import Callable
from fnmatch import fnmatchcase

from kuntur.agent.protocol import ChirpRules

DELAYED = ("get_job_attr_delayed", "set_job_attr_delayed")
# The switch that a request needs besides ENABLE_CHIRP. Any other request is about files.
NEEDS = {
    **dict.fromkeys(DELAYED, "ENABLE_CHIRP_DELAYED"),
    **dict.fromkeys(("set_job_attr", "ulog"), "ENABLE_CHIRP_UPDATES"),
    **dict.fromkeys(("get_job_attr", "node", "version", "whoami", "whoareyou"), "ENABLE_CHIRP"),
}


class Switches:
    """One run's checks. Chirp's answer is only a number, so `note` tells the job's event log why,
    once for each reason."""

    def __init__(self, rules: ChirpRules, note: Callable[[str], None]) -> None:
        self._rules, self._note = rules, note
        self._told: set[str] = set()

    def check(self, verb: str, values: list[object]) -> None:
        if reason := self._refusal(verb, values):
            if reason not in self._told:
                self._told.add(reason)
                self._note(f"Chirp's {verb} was refused: on this machine, {reason}.")
            raise OSError(errno.EACCES, "")

    def _refusal(self, verb: str, values: list[object]) -> str:
        for switch in ("ENABLE_CHIRP", NEEDS.get(verb, "ENABLE_CHIRP_IO")):
            if switch in self._rules.switched_off:
                return f"{switch} is false"
        patterns = self._rules.delayed_patterns
        if verb in DELAYED and not any(
            fnmatchcase(str(values[0]).lower(), pattern.lower()) for pattern in patterns
        ):
            return f"CHIRP_DELAYED_UPDATE_PREFIX allows only {', '.join(patterns)}"
        return ""
