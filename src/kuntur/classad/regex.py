"""Regular expressions whose work is bounded.

PCRE2 counts its match limit again at each starting position and never reports how much it used.
So each pattern is wrapped to make the whole search one attempt, and is tried under rising limits,
each paid for beforehand.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from kuntur.classad.quoting import to_bytes
from kuntur.errors import KunturError

_MATCH_LIMITS = (200, 5_000, 100_000, 2_000_000)
_MATCHES_PER_STEP = 10
_HEAP_KIB = 65_536
_LONGEST_PATTERN = 30_000
_SCAN_PER_MATCH = 200  # Characters that PCRE2 scans in the time of one counted match.
# What can scan the whole subject for one count: possessive and large repeats, atomic groups,
# look-around, verbs and back-references.
_SCANS_UNCOUNTED = r"[*+?}]\+|\{\s*\d{3}|\(\?[>=!<(*]|\(\*|\\[1-9gkX]|\(\?P="


class RegexError(KunturError):
    """A pattern that is wrong, or that takes too much work."""


class Regex:
    """A PCRE2 pattern whose searches have a limit on their work."""

    def __init__(self, pattern: str, options: str) -> None:
        self.pattern = pattern
        self._flags = "".join(letter for letter in "imsx" if letter in options)
        self._scans = re.search(_SCANS_UNCOUNTED, pattern) is not None
        self._programs: dict[tuple[int, bool, bool], Any] = {}
        if len(pattern) > _LONGEST_PATTERN:
            raise self._refusal(f"it is longer than {_LONGEST_PATTERN:,} characters")
        if re.search(r"\(\?[R0]\)|\\g[<']0", pattern):
            raise self._refusal("it recurses into the whole pattern; recurse into a group")
        self._compiled(pattern, binary=True)  # On its own, so that `a)(b` cannot fit the wrapper.

    def search(
        self,
        subject: str | bytes,
        start: int = 0,
        *,
        must_advance: bool = False,
        spend: Callable[[int], None] | None = None,
    ) -> Any:
        """The first match from `start` on, with the methods of `re.Match`, or None."""
        import pcre2  # type: ignore[import-untyped]

        weight = 1 + len(subject) // _SCAN_PER_MATCH if self._scans else 1
        for limit in _MATCH_LIMITS:
            if spend:
                spend(limit * weight // _MATCHES_PER_STEP)
            elif limit * weight > 2 * _MATCH_LIMITS[-1]:
                break
            program = self._program(limit, isinstance(subject, bytes), must_advance)
            try:
                return program.match(subject, start)
            except pcre2.LibraryError:
                continue
        raise self._refusal("matching it takes too much work")

    def _program(self, limit: int, binary: bool, must_advance: bool) -> Any:
        key = limit, binary, must_advance
        if key not in self._programs:
            settings = re.match(r"(\(\*(UTF|UCP|CR|LF|CRLF|ANY|ANYCRLF)\))*", self.pattern)
            cut = settings.end() if settings else 0
            # What starts with .* has nothing new to find until the next line.
            skips = self.pattern.startswith((".*", "(.*)"), cut) and not self._scans
            guard = r"(?:\G|(?<!.))" if skips else ""
            self._programs[key] = self._compiled(
                f"(*LIMIT_MATCH={limit})(*LIMIT_HEAP={_HEAP_KIB}){self.pattern[:cut]}"
                # \E and the line break end a quotation or comment that the pattern left open.
                f"(?s:.*?)\\K(?:{guard}{self.pattern[cut:]}\\E(?x)\r\n)" + r"(?!\G)" * must_advance,
                binary,
            )
        return self._programs[key]

    def _compiled(self, source: str, binary: bool) -> Any:
        import pcre2

        flags = pcre2.NOOPT | pcre2.ASCII  # Optimised repeats would scan uncounted.
        for letter in self._flags:
            flags |= getattr(pcre2, letter.upper())
        try:
            # Without the JIT, whose counts differ from one processor to another.
            return pcre2.compile(to_bytes(source) if binary else source, flags, jit=False)
        except pcre2.LibraryError as error:
            raise self._refusal(error.msg) from None

    def _refusal(self, reason: str) -> RegexError:
        cause = f"cannot use the regular expression {self.pattern[:80]!r}: {reason}"
        return RegexError(cause, "correct or simplify it; a backslash makes a sign literal")


@lru_cache(maxsize=256)
def compile_regex(pattern: str, options: str = "") -> Regex:
    """Compile a pattern, or raise RegexError. `options` holds any of the letters i, m, s and x."""
    return Regex(pattern, options)
