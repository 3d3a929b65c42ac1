"""The ClassAd language, in which jobs and machines are described and matched.

`parser` turns text into a `tree.Expr`, `compiler` turns that into closures, and `context` runs
them.
"""

from kuntur.classad import compiler, printing
from kuntur.classad.adfiles import from_json, parse_ad, read_ads, to_json
from kuntur.classad.context import evaluate, evaluate_costed, evaluate_timed
from kuntur.classad.formatting import format_value
from kuntur.classad.parser import forget_parsed, load, parse
from kuntur.classad.printing import from_old, to_old, unparse
from kuntur.classad.quoting import quote
from kuntur.classad.regex import Regex, RegexError, compile_regex
from kuntur.classad.syntax_errors import ClassAdSyntaxError
from kuntur.classad.tree import Expr, conjuncts
from kuntur.classad.typed import parse_typed
from kuntur.classad.values import ERROR, UNDEFINED, AbsTime, Ad, RelTime, Scope, Value, is_true

__all__ = [
    "ERROR",
    "UNDEFINED",
    "AbsTime",
    "Ad",
    "ClassAdSyntaxError",
    "Expr",
    "Regex",
    "RegexError",
    "RelTime",
    "Scope",
    "Value",
    "compile_regex",
    "compiler",
    "conjuncts",
    "evaluate",
    "evaluate_costed",
    "evaluate_timed",
    "forget_parsed",
    "format_value",
    "from_json",
    "from_old",
    "is_true",
    "load",
    "parse",
    "parse_ad",
    "parse_typed",
    "printing",
    "quote",
    "read_ads",
    "to_json",
    "to_old",
    "unparse",
]
