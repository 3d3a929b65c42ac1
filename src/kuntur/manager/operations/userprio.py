"""The operations behind condor_userprio."""

from kuntur.manager.engine.engine import Engine
from kuntur.model import api
from kuntur.model.identity import Caller
from kuntur.scheduler.requests import priorities


async def accounts(engine: Engine, caller: Caller, request: api.Nothing) -> api.Ads:
    """Return an accounting ad for each group and user."""
    return priorities.ads(engine.state)


async def edit_account(engine: Engine, caller: Caller, request: api.EditAccount) -> api.Named:
    return priorities.edit(engine.state, request)
