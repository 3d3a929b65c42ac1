"""kuntur energy: hours asleep, and the power and CO2 that they saved."""

from typing import cast

from kuntur.cli.arguments.connect import POOL, connect
from kuntur.cli.arguments.options import JSON, Command, printed_json
from kuntur.cli.render.tables import Column, lay_out
from kuntur.errors import KunturError
from kuntur.model import api

COMMAND = Command(
    "kuntur energy [-json]",
    "Show for how long each machine has slept, and what that saved by its IDLE_WATTS and\n"
    "ASLEEP_WATTS. A machine that failed to wake, or cannot sleep, says why.",
    [JSON, POOL],
)
COLUMNS = (
    Column("MACHINE"),
    Column("NOW"),
    *(Column(heading, right=True) for heading in ("SLEEPS", "HOURS_ASLEEP", "KWH", "KG_CO2")),
)


def main(argv: list[str]) -> int:
    arguments = COMMAND.parse(argv)
    if arguments.words:
        raise KunturError(f"{arguments.words[0]!r} was not expected", f"usage: {COMMAND.usage}")
    answer = cast(api.Energy, connect(arguments, POOL).call("energy", {}))
    if not printed_json(arguments, answer):
        print(report(answer))
    return 0


def report(answer: api.Energy) -> str:
    if not (machines := answer["machines"]):
        return "No machine is set to sleep. HIBERNATE and HIBERNATE_COMMAND do that."
    rows = [[one["machine"], one["now"], *_figures([one])] for one in machines]
    lines = [*map(str.rstrip, lay_out(COLUMNS, [*rows, ["Total", "", *_figures(machines)]])), ""]
    lines.append(
        "These are estimates, from each machine's IDLE_WATTS less its ASLEEP_WATTS, "
        f"at {answer['co2_kg_per_kwh']:g} kg of CO2 per kWh."
    )
    return "\n".join(
        lines + [f"{one['machine']}: {one['note']}" for one in machines if one["note"]]
    )


def _figures(some: list[api.Saving]) -> list[str]:
    return [
        str(sum(one["sleeps"] for one in some)),
        f"{sum(one['hours_asleep'] for one in some):.1f}",
        f"{sum(one['kwh'] for one in some):.2f}",
        f"{sum(one['co2_kg'] for one in some):.2f}",
    ]
