"""The operation behind kuntur accounting."""

from kuntur.manager.engine.engine import Engine
from kuntur.model.accounting import Accounting, Charge, DayOfUse, Days, Key
from kuntur.scheduler.requests.accounting import of_running_jobs

LAST_DAY = 9999_12_31
MILLISECONDS_PER_HOUR = 3_600_000


async def accounting(engine: Engine, caller: object, request: Days) -> Accounting:
    """Return what each user has used on each day, running jobs included."""
    first, last = request.get("first", 0), request.get("last", LAST_DAY)
    running = of_running_jobs(engine.state)
    charges = [*engine.store.charges(first, last), *running.items()]
    first_days = filter(None, [engine.store.first_charged_day(), *(key[0] for key in running)])
    return Accounting(
        first_day=min(first_days, default=0),
        rows=[_row(key, charge) for key, charge in charges if first <= key[0] <= last],
    )


def _row(key: Key, charge: Charge) -> DayOfUse:
    return DayOfUse(
        day=key[0],
        user=key[1],
        group=key[2],
        runs=charge.runs,
        core_hours=charge.cores / MILLISECONDS_PER_HOUR,
        gpu_hours=charge.gpus / MILLISECONDS_PER_HOUR,
        wasted_core_hours=charge.wasted_cores / MILLISECONDS_PER_HOUR,
        wasted_gpu_hours=charge.wasted_gpus / MILLISECONDS_PER_HOUR,
    )
