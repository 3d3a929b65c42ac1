"""Generates docs/reference/settings.md from the declarations of the settings."""

import sys
from collections.abc import Iterator
from typing import Any

from kuntur.config import not_implemented, settings
from kuntur.config.detected import DETECTED
from kuntur.config.loading import COMMAND_SECONDS, MAX_LOCAL_FILES
from kuntur.config.protective import PROTECTIONS
from kuntur.config.setting import Setting
from kuntur.config.templates import TEMPLATES

_KINDS = {"string": "text", "verbatim": "lines", "words": "list", "duration": "seconds"}

INTRODUCTION = f"""\
# Configuration settings

<!-- Made by `python -m kuntur.config.reference > docs/reference/settings.md`. -->

This page lists every setting, and says where Kuntur reads settings from.

A pool on one machine needs no configuration. To change a setting, write a `NAME = VALUE` line in
`~/.config/kuntur/kuntur.conf`, and then run `condor_reconfig`. The names are HTCondor's. This
example keeps two cores free, and holds jobs that run for more than 12 hours:

```
NUM_CPUS = $(DETECTED_CPUS) - 2
use POLICY : Hold_If_Runtime_Exceeds(12 * $(HOUR))
```

[Macros](macros.md) describes the syntax. [Site rules](../admin/site-rules.md) describes the
settings that check and change jobs. If you come from HTCondor, see also
[Differences from HTCondor](differences.md).

## Where values come from

Kuntur reads these sources in order. A later definition replaces an earlier one.

1. The defaults on this page.
2. The main file: `$KUNTUR_CONFIG`, or else `$CONDOR_CONFIG`, or else `kuntur/kuntur.conf` in
   `$XDG_CONFIG_HOME` or `~/.config`. The value `ONLY_ENV` means no file.
3. The files in `LOCAL_CONFIG_DIR`, in the order of their names. By default this is the directory
   `config.d` beside the main file.
4. `LOCAL_CONFIG_FILE`: at most {MAX_LOCAL_FILES:,} files, or a command that ends within \
{COMMAND_SECONDS} seconds.
5. Environment variables named `_CONDOR_NAME`.

[Settings kept on the head](../admin/fleet.md) fill in what none of a machine's own sources sets.

## How to write values

- A relative path starts at the main file's directory, which is `$(CONFIG_ROOT)`.
- A number or a boolean may be a ClassAd expression.
- A number may be at most 10^15, and a time at most 136 years.
- The items of a list are separated by commas or spaces.
- An empty value means the default, unless the setting is text or a list.
- If the column Kind lists words, the setting takes only those words, in any letter case.

## Showing and changing values

| Command | What it does |
|---|---|
| `condor_config_val NAME` | Prints the value in the files. `-v` adds its file and line. |
| `condor_config_val -schedd NAME` | Prints the value that the running pool has. |
| `condor_config_val -summary` | Prints all that differs from the defaults, file by file. |
| `condor_config_val -dump REGEX` | Prints every setting whose name matches. |
| `condor_config_val -unused` | Prints what is set and has no effect. `-debug` says why. |
| `condor_reconfig` | Makes the running pool read the files again. Jobs keep running. |

If the configuration has a mistake, `condor_reconfig` names the line and leaves the pool as it was.
The pool keeps the `_CONDOR_*` variables that it was started with.

## Settings
"""


def page() -> str:
    parts = (_settings(), _detected(), _templates(), _without_effect())
    return "\n".join([INTRODUCTION, *(line for part in parts for line in part)])


def _settings() -> Iterator[str]:
    for subject, declared in settings.by_subject().items():
        yield f"### {'DAG' if subject == 'dag' else subject.capitalize()}\n"
        yield f"{sys.modules[f'{settings.__name__}.{subject}'].__doc__}\n"
        yield from _table(["Setting", "Kind", "Default", "Meaning"], list(map(_row, declared)))


def _row(setting: Setting[Any]) -> list[str]:
    kind = setting.parse.__name__
    kind = _KINDS.get(kind, kind if "," in kind else kind.strip("_").replace("_", " "))
    default = f"`{' '.join(setting.default.split())}`" if setting.default else ""
    return [f"`{setting.name}`", kind, default, setting.help]


def _detected() -> Iterator[str]:
    yield "## Macros that describe this host\n"
    rows = [[f"`{name.upper()}`", about] for name, (_, about) in DETECTED.items()]
    yield from _table(["Macro", "Value"], rows)


def _templates() -> Iterator[str]:
    yield "## Templates\n"
    yield "`use CATEGORY : NAME` inserts a template, which is a ready-made group of settings."
    yield "`condor_config_val use CATEGORY:NAME` shows the template's lines."
    yield "HTCondor's other templates have no effect, and Kuntur warns about them.\n"
    rows = [
        [f"`{category}`", _listed(names)]
        for category, bodies in TEMPLATES.items()
        if (names := [name for name, body in bodies.items() if not body.startswith("warning")])
    ]
    yield from _table(["Category", "Names"], rows)


def _without_effect() -> Iterator[str]:
    yield "## HTCondor's settings that Kuntur does not act on\n"
    yield "In these tables, `*` stands for any text. A setting in a table above does work, even if"
    yield "a pattern here matches it. `condor_config_val -unused -debug` lists yours.\n"
    yield "### Protective settings\n"
    yield "The pool refuses to start, or to be reconfigured, with one of these. It accepts a value"
    yield "that is HTCondor's default, or that asks for what Kuntur does anyway.\n"
    yield "It also refuses a name that is one typing mistake away from a protective setting, such"
    yield "as `DENY_WRTIE`, unless another setting uses that name as a macro.\n"
    rows = [
        [_listed(names), row.instead]
        for table in PROTECTIONS.values()
        for row in table
        if (names := [name for name in row.names.split() if not settings.find(name)])
    ]
    yield from _table(["Settings", "What to do instead"], rows)
    yield "### Settings that draw a warning\n"
    yield "These draw a warning for each reason, in the command's output and in the daemons' logs."
    yield "So does any other name that nothing reads.\n"
    yield from _reasons(not_implemented.MISSED, not_implemented.OTHERS)
    yield "### Settings that cannot matter\n"
    yield "One line reports all of these together.\n"
    yield from _reasons(not_implemented.HARMLESS)


def _reasons(*tables: dict[str, str]) -> Iterator[str]:
    rows = [[_listed(names.split()), why] for table in tables for why, names in table.items()]
    return _table(["Settings", "Why"], rows)


def _listed(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _table(heading: list[str], rows: list[list[str]]) -> Iterator[str]:
    yield f"| {' | '.join(heading)} |"
    yield "|---" * len(heading) + "|"
    for row in rows:
        yield "| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |"
    yield ""


if __name__ == "__main__":
    print(page(), end="")
