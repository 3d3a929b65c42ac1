"""Has the root helper try a shared host's container runtimes as the accounts that run jobs."""

from collections.abc import Callable

import msgspec

from kuntur.agent.protocol import RunnerSettings, Sweep
from kuntur.classad import Ad, quote
from kuntur.config import Config
from kuntur.config.settings.general import UID_DOMAIN
from kuntur.config.settings.machine import STARTER_ALLOW_RUNAS_OWNER
from kuntur.errors import KunturError
from kuntur.host import accounts
from kuntur.host.root_helper import ask
from kuntur.model.api import Attributes

DOCKER_GROUP = "docker"  # It gives root's rights, so Kuntur adds nobody to it.
OFFERS = ("HasDocker", "HasDockerURL", "HasContainer")


async def probe(settings_for: Callable[[str], RunnerSettings], config: Config) -> Attributes:
    """Try them as a dedicated account, which has the fewest rights. If that cannot use the engine,
    the members of Docker's group may."""
    if not accounts.is_available(accounts.PROBE_UID):
        cause = f"it is tested under the id {accounts.PROBE_UID}, which a user or a group here has"
        raise KunturError(cause)
    found = await _as_dedicated(settings_for(str(accounts.PROBE_UID)))
    users = accounts.people_in(DOCKER_GROUP) if config[STARTER_ALLOW_RUNAS_OWNER] else []
    if "DockerOfflineReason" in found and users:
        settings = settings_for(users[0])
        settings.runtimes = msgspec.structs.replace(settings.runtimes, apptainer=[])
        own = Ad.from_texts(await _ask(users[0], settings))
        if own.boolean("HasDocker") and "podman" not in own.string("DockerVersion").lower():
            del found["DockerOfflineReason"]
            return _only_for(users, own, settings.machine, config[UID_DOMAIN]) | found
    return found


async def _as_dedicated(settings: RunnerSettings) -> Attributes:
    account, sweep = str(accounts.PROBE_UID), msgspec.json.encode(Sweep(settings, [], 0)).decode()
    await ask("sweep", account, sweep)  # The last agent's probe may still run.
    try:
        return await _ask(account, settings)
    finally:
        await ask("sweep", account, sweep)


async def _ask(account: str, settings: RunnerSettings) -> Attributes:
    answer = await ask("probe", account, msgspec.json.encode(settings).decode())
    try:
        return msgspec.json.decode(answer, type=Attributes)
    except msgspec.DecodeError:
        raise KunturError(f"the probe failed; see log/probe.{account}.log") from None


def _only_for(users: list[str], found: Ad, machine: str, uid_domain: str) -> Attributes:
    """Offer Docker to the jobs that would run here as one of `users`. Since a user's process gave
    `found`, only values are taken from it."""
    same_person = (
        f'{quote(uid_domain)} == "*"'
        f' || TARGET.User == strcat(TARGET.Owner, "@", {quote(uid_domain)})'
        f" || TARGET.KunturSubmitHost =?= {quote(machine)}"
    )
    allowed = "stringListMember(TARGET.Owner, MY.DockerUsers) && TARGET.RunAsOwner =!= false"
    texts = ("DockerVersion", "DockerNetworks", "DockerLimits")
    return {
        **{name: quote(found.string(name)) for name in texts},
        "DockerSharesNetwork": str(found.boolean("DockerSharesNetwork")).lower(),
        "DockerUsers": quote(",".join(users)),
        **dict.fromkeys(OFFERS, f"({allowed} && ({same_person})) =?= true"),
    }
