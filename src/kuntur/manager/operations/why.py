"""The operation behind `kuntur why` and `condor_q -better-analyze`."""

from kuntur.manager.engine.engine import Engine
from kuntur.manager.operations import queries
from kuntur.model import api
from kuntur.model.identity import Caller
from kuntur.scheduler.requests.why import explain
from kuntur.scheduler.selection import Selector


async def why(engine: Engine, caller: Caller, request: api.AskWhy) -> api.Whys:
    """Explain the selected jobs. Of jobs with the same explanation, only one is explained."""
    await engine.committed()
    selector = Selector(request["select"], caller, engine.state.now)
    query = api.Query(source="history", select=request["select"], columns=[])
    history = (job for job, _ in queries.history(engine, selector, query))
    return await engine.run(explain(engine.scheduler, selector, request, history))
