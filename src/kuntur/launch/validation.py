"""Checks this host's settings for `kuntur up`, condor_reconfig and `kuntur doctor`."""

import os

from kuntur.client.pool import Pool
from kuntur.config import Config, layout, queue_rules
from kuntur.config.settings.authorization import ALLOW_WRITE, DENY_READ, DENY_WRITE
from kuntur.config.settings.general import FULL_HOSTNAME, UID_DOMAIN
from kuntur.config.settings.machine import EXECUTE
from kuntur.errors import KunturError
from kuntur.host import membership, system
from kuntur.host.home import Home
from kuntur.model.access_lists import Origin, allows, denies
from kuntur.net.validation import check_host


def check_settings(home: Home, config: Config) -> None:
    """Raise KunturError if one of this host's daemons would refuse the settings."""
    check_host(own := membership.load(home), config)
    is_divided = any(name.upper().startswith("SLOT_TYPE_") for name in config.names())
    has_inventory = any("_INVENTORY_" in name.upper() for name in config.names())
    # On a shared host, only the agent has the account with which to run an inventory.
    if (is_divided or has_inventory) and not (home.is_shared or (own and own.role == "user")):
        from kuntur.agent.machine import resources

        directory = config.path(config[EXECUTE]) if config[EXECUTE] else home.root
        while not os.path.exists(directory):
            directory = os.path.dirname(os.path.abspath(directory))
        layout.divide(config, resources.offered(config, directory)[0])


def check_queue_rules(home: Home, config: Config) -> None:
    """Raise KunturError if this is a submit host with rules that its manager does not apply.

    If the manager cannot be asked now, the access point compares them before it serves a user.
    """
    if not ((own := membership.load(home)) and own.role == "submit" and queue_rules.find(config)):
        return
    try:
        managers = Config.restore(**Pool(home, start=False).call("settings", {}))
    except KunturError:
        return
    if lines := list(queue_rules.differing(config, managers)):
        raise queue_rules.refusal(lines)


def lockout_warnings(home: Home, config: Config) -> list[str]:
    """Warn if the lists of users keep the owner of a personal pool from submitting."""
    if membership.load(home) or not any(
        config[one] for one in (ALLOW_WRITE, DENY_WRITE, DENY_READ)
    ):
        return []
    addresses = "localhost", "127.0.0.1", "::1", config.text("IP_ADDRESS") or ""
    domain, host = config[UID_DOMAIN].lower(), config[FULL_HOSTNAME].lower()
    owner = Origin(system.user_name(), domain, host, addresses, is_local=True)
    lists = [one for one in (DENY_WRITE, DENY_READ) if denies(config[one], owner)]
    lists += [ALLOW_WRITE] if config[ALLOW_WRITE] and not allows(config[ALLOW_WRITE], owner) else []
    return [
        f"{config.where(one.name)}: {one.name} keeps you, {owner}, from submitting to your own "
        "pool; a personal pool serves nobody else, so you can remove that line"
        for one in lists
    ]
