"""Ads as XML, for `-xml`."""

import re
from collections.abc import Iterable, Iterator, Mapping
from html import escape
from math import isfinite

from kuntur.classad.compiler import literal_ad
from kuntur.classad.printing import unparse
from kuntur.classad.tree import Expr
from kuntur.classad.values import ERROR, UNDEFINED, Ad, Value

_OPENING = '<?xml version="1.0"?>\n<!DOCTYPE classads SYSTEM "classads.dtd">\n<classads>\n'
_NOT_IN_XML = "[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]"  # Not even when escaped.


def document(ads: Iterable[Mapping[str, str]]) -> Iterator[str]:
    """Each ad is the text of its attributes, by name."""
    yield _OPENING
    for texts in ads:
        yield _element(Ad.from_texts(dict(texts)), "") + "\n\n"
    yield "</classads>\n"


def _element(item: Value | Expr, indent: str) -> str:
    """Return the XML element for a value or an expression."""
    if isinstance(item, Expr) and item.kind in ("literal", "ad"):
        item = item.label if item.kind == "literal" else literal_ad(item)
    if isinstance(item, Ad):
        inner = indent + "    "
        rows = (
            f'{inner}<a n="{_text(n, True)}">{_element(v, inner)}</a>\n' for n, v in item.items()
        )
        return f"<c>\n{''.join(rows)}{indent}</c>"
    if isinstance(item, Expr) and item.kind == "list":
        return f"<l>{''.join(_element(part, indent) for part in item.parts)}</l>"
    if isinstance(item, bool):
        return f'<b v="{"t" if item else "f"}"/>'
    if isinstance(item, int):
        return f"<i>{item}</i>"
    if isinstance(item, float) and isfinite(item):
        return f"<r>{item:.15E}</r>"
    if isinstance(item, str):
        return f"<s>{_text(item)}</s>"
    if item is UNDEFINED or item is ERROR:
        return "<un/>" if item is UNDEFINED else "<er/>"
    return f"<e>{_text(unparse(item))}</e>"


def _text(text: str, in_quotes: bool = False) -> str:
    return escape(re.sub(_NOT_IN_XML, "\ufffd", text), in_quotes)
