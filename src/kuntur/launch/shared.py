"""The set-up of a shared host, which is one that serves all of its users."""

from kuntur.host import daemons, services
from kuntur.host.home import Home
from kuntur.host.membership import Membership
from kuntur.host.services import check as check
from kuntur.host.services import hand_over as hand_over
from kuntur.host.services import lay_out as lay_out
from kuntur.host.services import python_problem as python_problem
from kuntur.host.supervision import roles as roles


def environment(own: Membership) -> dict[str, str]:
    return {**daemons.public_environment(), "_CONDOR_NETWORK_HOSTNAME": own.name}


def write_units(home: Home, own: Membership) -> None:
    services.install(home, roles(own, is_shared=True), environment(own))
