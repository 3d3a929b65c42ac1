"""Parses text into expressions."""

import re
from functools import cache, lru_cache

from kuntur.classad.limits import MAX_NESTING, MAX_TOKENS
from kuntur.classad.quoting import unquote
from kuntur.classad.syntax_errors import ClassAdSyntaxError, syntax_error, unclosed, unexpected
from kuntur.classad.tree import Expr, Kind
from kuntur.classad.values import ERROR, UNDEFINED, Value

KEYWORDS: dict[str, Value] = {"true": True, "false": False, "undefined": UNDEFINED, "error": ERROR}
WORD_OPERATORS = {"is": "=?=", "isnt": "=!="}

_LOOSEST_FIRST = (
    "||",
    "&&",
    "|",
    "^",
    "&",
    "== != =?= =!=",
    "< <= > >=",
    "<< >> >>>",
    "+ -",
    "* / %",
)
_PRECEDENCE = {sign: level for level, row in enumerate(_LOOSEST_FIRST, 1) for sign in row.split()}
_LONGEST_CACHED = 2_000


@cache
def _token_pattern(old: bool) -> re.Pattern[str]:
    # In the old syntax \" at the end of a line is a backslash and the closing quote.
    escape = r"\\(?:Q(?![ \t\r]*(?:\n|\Z)))?" if old else r"\\."
    quoted = rf"Q(?:[^Q\\]+|{escape})*+Q"
    string, name = quoted.replace("Q", '"'), quoted.replace("Q", "'")
    return re.compile(
        r"(?:\s+|//[^\n]*|/\*.*?\*/)*+"
        r"(?:(?P<word>[A-Za-z_]\w*)"
        r"|(?P<number>(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?)(?![\w.])"
        rf"|(?P<string>{string})|(?P<quoted>{name})"
        r"|(?P<sign>=[?!]=|[=!<>]=|&&|\|\||>>>?|<<|\?:|/\*|\d[\w.]*|.|\Z))",
        re.ASCII | re.DOTALL,
    )


class Parser:
    """A recursive-descent parser. `token_type` is the next token's class or, for a sign, the
    sign."""

    def __init__(self, text: str, old: bool, start: int = 0) -> None:
        self._text = text
        self._old = old
        self._matches = _token_pattern(old).finditer(text, start)
        self._depth = 0
        self._count = 0
        self._token = ""
        self.token_type = "start"
        self.offset = start
        self._advance()

    def whole(self) -> Expr:
        expr = self._expression()
        if self.token_type:
            raise self._unexpected("an operator")
        return expr

    def next_ad(self) -> Expr:
        """Parse one `[...]` from a file of ads. The limit on tokens applies to each ad
        separately."""
        self._count = 0
        if self.token_type != "[":
            raise self._unexpected("the [ that starts an ad")
        return self._ad()

    def accept(self, sign: str) -> bool:
        if self.token_type != sign:
            return False
        self._advance()
        return True

    def _advance(self) -> str:
        """Move to the next token, and return the one that was current."""
        taken = self._token
        match = next(self._matches)
        token_type = match.lastgroup or ""
        self._token = token = match[token_type]
        self.offset = match.start(token_type)
        if token_type == "sign":
            token_type = token
        elif token_type == "word":
            token_type = WORD_OPERATORS.get(token.lower(), token_type)
        self.token_type = token_type
        self._count += 1
        if self._count > MAX_TOKENS:
            problem = f"the expression passes the limit of {MAX_TOKENS:,} tokens"
            raise self._past_limit(problem, "split it into smaller ones")
        return taken

    def _unexpected(self, wanted: str) -> ClassAdSyntaxError:
        return unexpected(self._text, self.offset, self._token, wanted)

    def _too_deep(self) -> ClassAdSyntaxError:
        problem = f"nesting passes the limit of {MAX_NESTING} levels"
        return self._past_limit(problem, "use fewer nested brackets")

    def _past_limit(self, problem: str, fix: str) -> ClassAdSyntaxError:
        error = syntax_error(self._text, self.offset, problem, fix)
        error.past_limit = True
        return error

    def _close(self, closer: str, opened: int, wanted: str = "an operator") -> None:
        if not self.token_type:
            raise unclosed(self._text, opened)
        if not self.accept(closer):
            raise self._unexpected(f"{wanted} or {closer}")

    def _node(self, kind: Kind, label: object, *parts: Expr) -> Expr:
        node = Expr(kind, label, parts)
        if node.height > MAX_NESTING:
            raise self._too_deep()
        return node

    def _descend(self) -> None:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise self._too_deep()

    def _expression(self) -> Expr:
        expr = self._binary(1)
        if not self.accept("?"):
            return expr
        self._descend()
        if self.accept(":"):
            expr = self._node("fallback", "? :", expr, self._expression())
        else:
            chosen = self._expression()
            if not self.accept(":"):
                raise self._unexpected("the : that goes with ?")
            expr = self._node("choice", None, expr, chosen, self._expression())
        self._depth -= 1
        return expr

    def _binary(self, loosest: int) -> Expr:
        left = self._unary()
        while (level := _PRECEDENCE.get(self.token_type, 0)) >= loosest:
            signs, parts = [], [left]
            self._descend()
            while _PRECEDENCE.get(self.token_type) == level:
                signs.append(self.token_type)
                self._advance()
                parts.append(self._binary(level + 1))
            self._depth -= 1
            left = self._node("chain", tuple(signs), *parts)
        return left

    def _unary(self) -> Expr:
        self._descend()
        if self.token_type not in ("-", "+", "!", "~"):
            expr = self._postfix(self._primary())
        elif (sign := self._advance()) == "-" and self.token_type == "number":
            expr = self._postfix(self._number("-"))
        else:
            expr = self._node("unary", sign, self._unary())
        self._depth -= 1
        return expr

    def _postfix(self, expr: Expr) -> Expr:
        while self.token_type in (".", "[", "?:"):
            opened = self.offset
            sign = self._advance()
            if sign == ".":
                expr = self._node("select", self._name(), expr)
            elif sign == "[":
                expr = self._node("subscript", None, expr, self._expression())
                self._close("]", opened)
            else:
                expr = self._node("fallback", sign, expr, self._unary())
        return expr

    def _primary(self) -> Expr:
        """Parse a literal, a name, a call, a list, an ad, or an expression in parentheses."""
        token_type, opened = self.token_type, self.offset
        if token_type == "word" and self._token.lower() in KEYWORDS:
            return Expr("literal", KEYWORDS[self._advance().lower()])
        if token_type in ("word", "quoted"):
            name = self._name()
            if self.token_type == "(":
                return self._node("call", name, *self._sequence(")", (",", ";")))
            return Expr("name", name)
        if token_type == "number":
            return self._number("")
        if token_type == "string":
            return Expr("literal", self._quoted())
        if token_type == "{":
            return self._node("list", None, *self._sequence("}", (",",)))
        if token_type == "[":
            return self._ad()
        if self.accept("("):
            inner = self._expression()
            self._close(")", opened)
            return self._node("group", None, inner)
        if self.accept("."):
            return Expr("absolute", self._name())
        raise self._unexpected("a value")

    def _name(self) -> str:
        if self.token_type == "quoted" and self._token != "''":
            return self._quoted()
        if self.token_type != "word" or self._token.lower() in KEYWORDS:
            raise self._unexpected("a name")
        return self._advance()

    def _quoted(self) -> str:
        token_type, start = self.token_type, self.offset
        text = unquote(self._advance(), old=self._old)
        while self.token_type == token_type and not self._old:
            text += unquote(self._advance(), old=False)
        if "\0" in text:
            raise syntax_error(self._text, start, "a NUL character is in the string", "remove it")
        return text

    def _number(self, sign: str) -> Expr:
        digits = self._token
        if not digits.isdigit():
            return Expr("literal", float(sign + self._advance()))
        if digits[0] == "0" and digits != "0":
            raise self._unexpected("a value")
        if len(digits) > 19 or not -(2**63) <= int(sign + digits) < 2**63:
            problem = "an integer is too large for 64 bits"
            raise syntax_error(self._text, self.offset, problem, "add .0, or put it in quotes")
        return Expr("literal", int(sign + self._advance()))

    def _sequence(self, closer: str, separators: tuple[str, ...]) -> list[Expr]:
        opened = self.offset
        self._advance()
        items = [self._expression()] if self.token_type and self.token_type != closer else []
        while self.token_type in separators:
            self._advance()
            items.append(self._expression())
        self._close(closer, opened, "a comma")
        return items

    def _ad(self) -> Expr:
        opened = self.offset
        self._advance()
        names, parts = [], []
        while self.token_type and self.token_type != "]":
            if self.accept(";"):
                continue
            names.append(self._name())
            if not self.accept("="):
                raise self._unexpected("= and a value")
            parts.append(self._expression())
            if self.token_type != ";":
                break
        self._close("]", opened, "a semicolon")
        return self._node("ad", tuple(names), *parts)


def parse(text: str, *, old: bool = False) -> Expr:
    """Parse an expression. With `old`, as in submit files, a backslash escapes only a quote."""
    if len(text) > _LONGEST_CACHED:
        return Parser(text, old).whole()
    return _parse_short(text, old)


@lru_cache(maxsize=4096)
def _parse_short(text: str, old: bool) -> Expr:
    return Parser(text, old).whole()


def forget_parsed() -> None:
    """Empty the cache of parsed expressions. With their compiled code they may take tens of MB."""
    _parse_short.cache_clear()


def as_item(expr: Expr) -> Value | Expr:
    """What an ad keeps for an expression: a literal's plain value, or else the expression."""
    item: Value | Expr = expr.label if expr.kind == "literal" else expr
    return item


def load(text: str, *, old: bool = False) -> Value | Expr:
    """Like `parse`, but a scalar literal comes back as its plain value."""
    if text.isdigit():
        if len(text) < 19 and text.isascii() and (text[0] != "0" or text == "0"):
            return int(text)
    elif len(text) > 1 and text[0] == '"' == text[-1]:
        inside = text[1:-1]
        if '"' not in inside and "\\" not in inside and "\0" not in inside:
            return inside
    return as_item(parse(text, old=old))
