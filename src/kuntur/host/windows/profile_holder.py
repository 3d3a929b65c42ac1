"""A process for each dedicated account in use. It starts the account's runner, and keeps its
profile loaded for as long as that lives, which may be longer than the agent and the service do."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any

import win32event
import win32profile

from kuntur.host.home import Home
from kuntur.host.inherited import USERS_MODULES, public_environment
from kuntur.host.windows import daemons, logons, rights, users
from kuntur.host.windows.calls import as_os_error

ROLE = "profile"


def _start_runner(home: Home, account: str, token: Any) -> Any:
    name, own = home.daemon_name("runner", account), rights.all_for(users.sid_in(token))
    os.mkdir(home.of(account).root)
    open(home.lock(name), "ab").close()
    with open(home.log(name), "ab") as log:
        for path in (home.of(account).root, home.lock(name), home.log(name)):
            rights.protect(path, own)
        variables = public_environment() | win32profile.CreateEnvironmentBlock(token, False)
        variables["KUNTUR_HOME"] = home.root
        return logons.start(token, USERS_MODULES["runner"], variables, "", log.fileno())


def main(account: str) -> None:
    """Start the runner and wait for it. It prints one line: empty, or why the start failed."""
    home, name = Home.locate(), users.PREFIX + account
    for descriptor in (0, 1, 2):
        os.set_inheritable(descriptor, False)
    if not daemons.claim(home, home.daemon_name(ROLE, account)):
        print(f"the account {name} is still in use")
        return
    with _saying_why(f"run jobs as the account {name}"):
        token = logons.log_on(name)
        logons.forbid_shutdown(token)
        profile_info = {"UserName": name, "Flags": win32profile.PI_NOUI}
        profile = win32profile.LoadUserProfile(token, profile_info)
        with _saying_why(f"start the runner of {name}"):
            runner = _start_runner(home, account, token)
            print(flush=True)
            sys.stdout = sys.stderr  # The agent reads no more.
            win32event.WaitForSingleObject(runner, win32event.INFINITE)
        with _saying_why(f"unload the profile of {name}"):
            win32profile.UnloadUserProfile(token, profile)


@contextlib.contextmanager
def _saying_why(doing: str) -> Iterator[None]:
    try:
        with as_os_error():
            yield
    except OSError as error:
        print(f"cannot {doing}: {error.strerror}")


if __name__ == "__main__":
    main(sys.argv[1])
