import contextlib
import shutil
import tempfile
from pathlib import Path

import pytest
from containers.machines import Machine, Site


@pytest.fixture(scope="session")
def site():
    root = Path(tempfile.mkdtemp(prefix="kuntur"))  # pytest's folders are closed to other users.
    try:
        site = Site(root)
        try:
            site.make_images()
            yield site
        finally:
            site.close()
    finally:
        shutil.rmtree(root)


@pytest.fixture(scope="session")
def started(site):
    """A pool for each name, such as `podman` or `podman-rootless`, started on first use."""
    machines = {}

    def get(name):
        if name not in machines:
            runtime, _, rootless = name.partition("-")
            machines[name] = Machine(site, runtime, ordinary=bool(rootless))
            closing.callback(machines[name].close)
            machines[name].ad = machines[name].probed()
        return machines[name]

    with contextlib.ExitStack() as closing:
        yield get


@pytest.fixture
def machine(request, started):
    """The pool that the test's parameter names, and a fresh folder to work in."""
    machine = started(request.param)
    assert machine.ad.get("HasContainer"), [v for k, v in machine.ad.items() if "Offline" in k]
    machine.work = Path(tempfile.mkdtemp(dir=machine.root, prefix="work"))
    machine.give(machine.work)
    yield machine
    if machine.leftovers(containers=False):
        machine.run("condor_rm", "-all")
