"""Syntax errors: what was found, where, and the likely fix."""

from kuntur.errors import KunturError

_SHOWN = 40  # Characters on each side of the fault.
_CLOSERS = {"(": ")", "[": "]", "{": "}"}

# The first pattern that fits the text from the fault onwards gives the fix.
_FIXES = (
    ("[\u201c\u201d\u201e\u2018\u2019\u00ab\u00bb]", 'retype the curly quotes as plain ones (")'),
    ("[\u00a0\u2007\u202f]", "retype the no-break space as a plain space"),
    ("[\u200b-\u200d\u2060\ufeff]", "delete this invisible character"),
    ("[\u2010-\u2015\u2212]", "retype the dash as a plain minus sign (-)"),
    ("=>|\u2265", "write >= for 'at least'"),
    ("=<|\u2264", "write <= for 'at most'"),
    ("(?<=<)>|\u2260", "write != for 'differs from'"),
    (r"=[?!]", "write =?= for 'is identical to', and =!= for its opposite"),
    ("=", "write == to compare"),
    (r"(?<=\*)\*", "write pow(x, y) for a power"),
    (r"and\b", "write && for 'and'"),
    (r"or\b", "write || for 'or'"),
    (r"not\b|(?<=\bnot )", "write ! for 'not'"),
    (r"[\d.]+[kmgt]i?b?\b|(?<=\d )[kmgt]i?b?\b", "write a plain number: expressions have no units"),
    (r"0[xo]|0\d", "write numbers in decimal, with no leading zero; put text in double quotes"),
    (r"\d+\.(?!\d)", "put a digit after the decimal point"),
    (r"\$", "$(name) works only in submit and configuration files; here, write the name alone"),
    ("#", "move the comment to a line of its own"),
    (r"[\d@/\\:~]", "if this is text, put it in double quotes"),
)


class ClassAdSyntaxError(KunturError):
    """The text is not a valid expression. `offset` counts the characters before the error."""

    offset = 0
    past_limit = False  # The text may be an expression, but it is too large to read.


def syntax_error(text: str, offset: int, problem: str, fix: str) -> ClassAdSyntaxError:
    start, end = max(0, offset - _SHOWN), offset + _SHOWN
    excerpt = "".join(char if char.isprintable() else " " for char in text[start:end])
    excerpt = "..." * (start > 0) + excerpt + "..." * (end < len(text))
    error = ClassAdSyntaxError(f"{problem} at character {offset + 1} of `{excerpt}`", fix)
    error.offset = offset
    return error


def unexpected(text: str, offset: int, token: str, wanted: str) -> ClassAdSyntaxError:
    """Make the error for `token` in place of `wanted`. The token is empty at the end of the
    text."""
    if not text.strip():
        return ClassAdSyntaxError("the expression is empty", 'write a value, such as "" or 0')
    if not token:
        return syntax_error(text, offset, "the expression ends too soon", f"add {wanted}")
    if token in ('"', "'"):
        return syntax_error(text, offset, f"an unclosed {token} starts", f"add the closing {token}")
    if token == "/*":
        return syntax_error(text, offset, "an unclosed comment starts", "add the closing */")
    problem = f"expected {wanted} but found {_described(token)}"
    return syntax_error(text, offset, problem, _likely_fix(text, offset, token, wanted))


def unclosed(text: str, offset: int) -> ClassAdSyntaxError:
    opener = text[offset]
    fix = f"add the closing {_CLOSERS[opener]}"
    return syntax_error(text, offset, f"an unclosed {opener} starts", fix)


def _described(token: str) -> str:
    if len(token) > 1 or (token.isascii() and token.isprintable()):
        return repr(token[:_SHOWN])
    import unicodedata

    return f"U+{ord(token):04X} ({unicodedata.name(token, 'a control character').lower()})"


def _likely_fix(text: str, offset: int, token: str, wanted: str) -> str:
    import re

    for pattern, fix in _FIXES:
        if re.compile(pattern, re.IGNORECASE).match(text, offset):
            return fix
    for opener, closer in _CLOSERS.items():
        if token == closer and text.count(closer) > text.count(opener):
            return f"remove this {closer} or add its {opener}"
    return f"put {wanted} here; text goes in double quotes"
