"""The one kind of error that users see: where, what is wrong, and what to do."""


class KunturError(Exception):
    """An error for the user. `cause` says what is wrong, and `fix` what to do about it."""

    def __init__(self, cause: str, fix: str = "", where: str = "") -> None:
        """`where` is `file:line`, or empty if the error is not in a file."""
        super().__init__(cause)
        self.cause = cause
        self.fix = fix
        self.where = where
        self.is_about_a_file = True  # If not, it gets no location from the code that reads one.

    def __str__(self) -> str:
        place = f"{self.where}: " if self.where else ""
        advice = f"\n  fix: {self.fix}" if self.fix else ""
        return f"{place}{self.cause}{advice}"

    def at(self, where: str) -> "KunturError":
        """Set the error's location, unless it already has a more exact one."""
        if self.is_about_a_file:
            self.where = self.where or where
        return self


def did_you_mean(word: str, known: "list[str]") -> str | None:
    """Return the known word that `word` is most likely a typo of, or None."""
    import difflib

    spellings = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), spellings, n=1, cutoff=0.8)
    return spellings[close[0]] if close else None
