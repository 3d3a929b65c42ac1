from collections import Counter

import pytest
from simulator.world import World


class Pool(World):
    def factor(self, name, value):
        self.account("setfactor", name, value)

    def account(self, action, name, value=0):
        self.call("edit_account", {"action": action, "name": name, "value": value})

    def accounts(self):
        return self.state.matchmaker.accounts.named

    def priority(self, name):
        return self.accounts()[f"{name}@pool"].real_priority(self.now)

    def cores(self):
        """By the name that is charged."""
        used = Counter()
        for _, run in self.runs():
            if run.alive:
                name = run.ad.get("AccountingGroup", run.owner).strip('"')
                used[name] += run.slot["Cpus"]
        return dict(used)

    def evictions(self):
        return sorted(job for job in self.events for _ in range(self.story(job).count("evicted")))

    def turn_over(self, rounds, seconds=0):
        """Each running job ends in turn, oldest first."""
        for _ in range(rounds):
            self.wait(seconds)
            self.finish(min((run for _, run in self.runs() if run.alive), key=lambda r: r.id).job)

    def whys(self, *ids, analyze=False):
        return self.call("why", {"select": {"ids": ids}, "analyze": analyze})["whys"]

    def why(self, job):
        """The cause, and all the words."""
        [why] = self.whys(job)
        return why["cause"], "\n".join([*why["lines"], why["fix"]])


@pytest.fixture
def pool(tmp_path):
    pool = Pool(tmp_path)
    yield pool
    pool.kill_manager()
