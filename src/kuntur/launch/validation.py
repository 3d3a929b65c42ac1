"""Checks this host's settings for `kuntur up`, condor_reconfig and `kuntur doctor`."""

import os

from kuntur.config import Config, layout
from kuntur.config.settings.machine import EXECUTE
from kuntur.host import membership
from kuntur.host.home import Home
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
