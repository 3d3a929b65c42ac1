"""Checks of the installation that this host's daemons run."""

from kuntur.doctor.context import CheckContext, Finding, Findings
from kuntur.host import installation


def files(context: CheckContext) -> Findings:
    found = set(installation.of_daemons(context.home, context.daemons).values())
    if missing := sorted(one.missing for one in found if one.missing):
        yield Finding.of(installation.gone(missing[0]))
    elif any(one.has_changed for one in found if one.python):
        text = "Kuntur was upgraded after the daemons started, and they still run the old code"
        yield Finding("warning", text, f"run `kuntur up -restart`{context.as_admin}")
    elif found:
        yield Finding("ok", "the daemons run the code that is installed")
