"""The output formats for scripts, which condor_q, condor_status and condor_history share."""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache

from kuntur.cli.arguments.options import Arguments, Option, warn
from kuntur.cli.render.sources import Source, old_syntax
from kuntur.cli.render.tables import WIDE, write
from kuntur.errors import KunturError
from kuntur.model.api import Attributes

OUTPUT_OPTIONS = (
    Option("limit", "N", "Show at most N results.", aliases=("match",)),
    WIDE,
    Option(
        "autoformat",
        "EXPR...",
        "Print these values. Also -af, and -af:LETTERS with j (job id), h (headings), l (labels), "
        "V (quoted), r (unevaluated), t (tabs), comma, n (a line each), g (gaps between ads).",
        aliases=("af",),
    ),
    Option("format", "FORMAT EXPR", "Print a value as printf would.", aliases=("f", "fo", "for")),
    Option("long", "", "Print whole ads, one attribute per line.", aliases=("l",)),
    Option("json", "", "Print whole ads as a JSON list.", aliases=("js", "jso")),
    Option("jsonl", "", "Print whole ads as JSON, one ad per line."),
    Option("xml", "", "Print whole ads as XML."),
    Option("attributes", "A,B", "With -long, -json or -xml, print only these attributes."),
)
_FORMS = ("long", "json", "jsonl", "xml", "new")
_ALREADY_JSON = r'0|[1-9][0-9]*|true|false|"(?!/Expr)[^"\\\0-\x1f]*"'
# An expression in JSON is a string, which HTCondor marks by escaping its slashes.
_JSON_STRING = r'"/Expr\(((?:[^"\\]|\\.)*)\)/"|"(?:[^"\\]|\\.)*"'


def not_implemented(names: str) -> list[Option]:
    """Declare options of HTCondor that are recognized, and refused as not implemented."""
    return [Option(name, "", "", implemented=False) for name in names.split()]


def for_scripts(arguments: Arguments) -> bool:
    """Whether the arguments ask for one of these formats, and not for a table."""
    if arguments.has("attributes") and not _whole_ads(arguments):
        warn("-attributes has no effect without -long or -json")
    return bool(_whole_ads(arguments)) or arguments.has("autoformat") or arguments.has("format")


def print_ads(arguments: Arguments, source: Source, *, jobs: bool, no_json: str = "") -> None:
    """Print ads in the format that the options select. `no_json` is -json's output for no ads."""
    form = _whole_ads(arguments)
    if not form:
        from kuntur.cli.render.fields import field_texts

        uses = [use for use in arguments.uses if use.name in ("autoformat", "format")]
        sys.stdout.writelines(field_texts(uses, source, jobs=jobs))
        return
    names = " ".join(arguments.all("attributes")).replace(",", " ").split()
    if arguments.has("autoformat"):
        names += [*arguments.all("autoformat"), *(("ClusterId", "ProcId") if jobs else ())]
    ads = (dict(sorted(ad.items(), key=lambda item: item[0].lower())) for ad in source.ads(names))
    if form == "json":
        write(_listed("[\n", map(_json_object, ads), "]\n", no_json))
    elif form == "new":
        write(_listed("{\n", map(_new_syntax, ads), "}\n", ""))
    elif form == "xml":
        from kuntur.classad.xml import document

        write(document(ads))
    else:
        write(map(_long if form == "long" else _json_line, ads))


def _whole_ads(arguments: Arguments) -> str | None:
    """Return the format in which whole ads are to be printed, or None if they are not."""
    uses = [use for use in arguments.uses if use.name in _FORMS]
    if not uses:
        return None
    # A plain -long beside -json only repeats that whole ads are wanted.
    form = max((use.letters or use.name for use in uses), key=lambda form: form != "long")
    if form not in _FORMS:
        raise KunturError(f"there is no format -long:{form}", f"use one of {', '.join(_FORMS)}")
    return form


def _long(ad: Attributes) -> str:
    return "".join(f"{name} = {old_syntax(text)}\n" for name, text in ad.items()) + "\n"


def _listed(opening: str, items: Iterable[str], closing: str, empty: str) -> Iterator[str]:
    before = opening
    for item in items:
        yield f"{before}{item}\n"
        before = ",\n"
    yield empty if before == opening else closing


def _new_syntax(ad: Attributes) -> str:
    from kuntur.classad import Ad, unparse

    return unparse(Ad.from_texts(ad))


def _json_object(ad: Attributes) -> str:
    members = ",".join(f"\n  {_json_member(name, text, 2)}" for name, text in ad.items())
    return f"{{{members}\n}}"


def _json_line(ad: Attributes) -> str:
    return "{" + ", ".join(_json_member(name, text, None) for name, text in ad.items()) + "}\n"


@lru_cache(maxsize=4096)  # The jobs of a cluster share most of their attributes.
def _json_member(name: str, text: str, indent: int | None) -> str:
    key = f'"{name}"' if name.isidentifier() else json.dumps(name, ensure_ascii=False)
    return f"{key}: {text if re.fullmatch(_ALREADY_JSON, text) else _json_value(text, indent)}"


def _json_value(text: str, indent: int | None) -> str:
    from kuntur.classad import load, to_json

    value = json.dumps(to_json(load(text)), indent=indent, ensure_ascii=False)
    if "/Expr(" in value:
        value = re.sub(_JSON_STRING, lambda s: rf'"\/Expr({s[1]})\/"' if s[1] else s[0], value)
    return value.replace("\n", "\n  ")
