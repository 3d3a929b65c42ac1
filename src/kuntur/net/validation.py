"""The one check of a host's settings, for its daemons, `kuntur up`, a reconfig and the doctor."""

from kuntur.admission import rules
from kuntur.config import Config, validation
from kuntur.host.membership import Membership
from kuntur.net import ports


def check_host(own: Membership | None, config: Config) -> None:
    """Raise KunturError if a daemon of a host with this membership would refuse the settings."""
    validation.check(config)
    if not own or own.role == "manager":  # Only there need the files of user maps exist.
        rules.check(config)
    ports.check(own, config)
