"""The provisioner's process: `python -m kuntur.provision JOB DIRECTORY`."""

import contextlib
import logging
import os
import signal
import sys
from logging.handlers import RotatingFileHandler

from kuntur.client.pool import Pool
from kuntur.errors import KunturError
from kuntur.host import installation
from kuntur.provision import manager_job
from kuntur.provision.driver import Driver
from kuntur.provision.plan import INVITE, Plan

MAX_LOG_BYTES = 4 << 20

log = logging.getLogger(__name__)


def main(job: int, directory: str) -> int:
    """Run the provisioner until it is stopped. After any status but 0, the pool runs it again."""
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])  # It is handled between two polls.
    installation.pin(["pcre2", "psutil"])
    file = RotatingFileHandler(os.path.join(directory, manager_job.LOG), "a", MAX_LOG_BYTES, 1)
    logging.basicConfig(
        handlers=[file], level="INFO", format="%(asctime)s %(levelname)s %(message)s"
    )
    log.info("started as job %d, process %d", job, os.getpid())
    try:
        plan, pool = Plan.load(directory), Pool(start=False)
        same_name = [one for one in manager_job.find(pool) if one.name == plan.name]
        if not same_name or same_name[0].job != job:  # Two were started at the same moment.
            log.info("leaving the work to an older job")
            return 0
        Driver(pool, plan, same_name[0]).run()
    except KunturError as error:
        log.error("%s", error)
        return 1
    with contextlib.suppress(FileNotFoundError):
        os.unlink(plan.path(INVITE))
    log.info("stopped")
    return 0


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), sys.argv[2]))
