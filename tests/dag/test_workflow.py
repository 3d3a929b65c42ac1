"""What a DAG decides, with no pool: stories first, then random DAGs that crash at random."""

import random
from collections import Counter

import msgspec
import pytest

from kuntur.dag.graph import descendants
from kuntur.dag.progress import REMOVED, DagStatus, Phase, Progress, Stop
from kuntur.dag.scripts import macros
from kuntur.dag.throttles import Limits
from kuntur.dag.workflow import Workflow


class World:
    """Stands for the driver, the journal and the pool. `value(name, part, retry)` is an exit."""

    def __init__(self, dag, value=lambda *_: 0, limits=None, size=1, seed=None, **options):
        self.dag, self.value, self.size, self.options = dag, value, size, options
        self.limits = limits or Limits()
        self.chance = random.Random(seed) if seed is not None else None
        self.journal, self.stop, self.now = {}, None, 0
        self.pool, self.log, self.started, self.clusters = {}, [], [], 0
        self.restart()

    def restart(self):
        saved = {k: msgspec.json.decode(v, type=Progress) for k, v in self.journal.items()}
        self.flow = Workflow(self.dag, self.limits, saved, self.stop, **self.options)
        self.scripts = []
        for event in self.log:
            self.flow.job_ended(*event)

    def act(self, crash=False):
        flow, batch = self.flow, []
        while node := flow.next_to_submit():
            self.clusters += 1
            flow.submitting(node, self.clusters, self.size)
            batch.append((node, self.clusters))
        due = flow.next_scripts(self.now)
        if crash:
            self.restart()
            return
        self.journal |= {name: msgspec.json.encode(p) for name, p in flow.changed.items()}
        self.stop = flow.stop
        flow.changed.clear()
        for node, part in (*due, *batch):
            attempt = (node.name, "job" if isinstance(part, int) else part)
            attempt += (flow.progress[node].retry,)
            self.started.append(attempt)
            if isinstance(part, int):
                self.pool |= {(part, proc): self.value(*attempt) for proc in range(self.size)}
            else:
                self.scripts.append((node, part, self.value(*attempt)))
        self.pool |= {job: REMOVED for job in self.pool if job[0] in flow.to_remove}
        flow.to_remove.clear()

    def end_one(self):
        events = [*self.scripts, *self.pool]
        self.now += 1
        if not events:
            return
        event = self.chance.choice(events) if self.chance else events[0]
        if event in self.pool:
            self.log.append((*event, self.pool.pop(event)))
            self.flow.job_ended(*self.log[-1])
        else:
            self.scripts.remove(event)
            self.flow.script_ended(*event, "", self.now)

    def run(self, meddle=lambda: None):
        for _ in range(5000):
            self.act()
            meddle()
            if self.flow.exit_code is not None:
                return self
            self.end_one()
        raise AssertionError("the DAG hangs")

    def story(self):
        return " ".join(
            name if part == "job" else f"{name}.{part}" for name, part, _ in self.started
        )

    def phases(self):
        return {progress.name: progress.phase for progress in self.flow.progress.values()}


SCRIPTED = "JOB a x\nSCRIPT PRE a p\nSCRIPT POST a p\n"


@pytest.mark.parametrize(
    ("more", "values", "story", "code"),
    [
        ("", {}, "a.PRE a a.POST", 0),
        ("", {"PRE": 1}, "a.PRE", 1),
        ("", {"job": 1}, "a.PRE a a.POST", 0),
        ("", {"POST": 1}, "a.PRE a a.POST", 1),
        ("PRE_SKIP a 5", {"PRE": 5}, "a.PRE", 0),
        ("RETRY a 1", {"POST": 3}, "a.PRE a a.POST a.PRE a a.POST", 1),
        ("RETRY a 1 UNLESS-EXIT 3", {"POST": 3}, "a.PRE a a.POST", 1),
        ("RETRY a 1\nABORT-DAG-ON a 3", {"PRE": 3}, "a.PRE", 3),
        ("ABORT-DAG-ON a 3 RETURN 9", {"job": 3}, "a.PRE a a.POST", 0),
        ("ABORT-DAG-ON a 3 RETURN 9", {"POST": 3}, "a.PRE a a.POST", 9),
        ("FINAL z x NOOP", {"PRE": 1}, "a.PRE", 0),
        ("FINAL z x", {"job": 4}, "a.PRE a a.POST z", 1),
        ("DONE a", {}, "", 0),
    ],
)
def test_the_last_part_to_run_decides(parse, more, values, story, code):
    world = World(parse(SCRIPTED + more), lambda _, part, __: values.get(part, 0)).run()
    assert (world.story(), world.flow.exit_code) == (story, code)


def test_post_may_save_a_node_whose_pre_failed(parse):
    world = World(parse(SCRIPTED), lambda _, part, __: 6 * (part == "PRE"), always_post=True).run()
    values = macros(world.flow, world.dag.nodes["a"], "POST", 1)
    assert (world.story(), world.flow.exit_code) == ("a.PRE a.POST", 0)
    assert (values["$RETURN"], values["$PRE_SCRIPT_RETURN"]) == (-1004, 6)


def test_an_abort_with_0_ends_the_dag_early_and_well(parse):
    dag = parse("JOB a x\nJOB b x\nJOB c x\nPARENT a CHILD c\nABORT-DAG-ON a 0")
    world = World(dag).run()
    assert world.phases() == {"a": Phase.DONE, "b": Phase.FAILED, "c": Phase.WAITING}
    assert (world.flow.exit_code, world.log[-1][2]) == (0, REMOVED)


def test_a_deferred_script_waits_its_time(parse):
    answers = [0, 0, 4]
    world = World(parse("JOB a x\nSCRIPT DEFER 4 30 PRE a p"), lambda *_: answers.pop()).run()
    assert (world.story(), world.now) == ("a.PRE a.PRE a", 33)


def test_priority_then_age_or_depth(parse):
    dag = parse("JOB a x\nJOB b x\nJOB c x\nJOB d x\nPARENT c CHILD d\nPRIORITY c 1")
    assert World(dag, limits=Limits(jobs=1)).run().story() == "c a b d"
    assert World(dag, limits=Limits(jobs=1), depth_first=True).run().story() == "c d b a"


def test_idle_and_held_jobs_keep_nodes_back(parse):
    world = World(parse("JOB a x\nJOB b x\nSCRIPT HOLD a p"), limits=Limits(idle=2), size=2)
    world.act()
    world.flow.job_held(1, 0)
    world.act()
    assert world.story() == "a a.HOLD"
    world.flow.jobs.mark(1, 1, "running")
    world.act()
    assert world.story() == "a a.HOLD b"


def test_one_failed_job_takes_the_rest_of_its_node_and_gives_the_cause(parse):
    world = World(parse("JOB a x"), lambda *_: -9, size=3).run()
    assert [value for *_, value in world.log] == [-9, REMOVED, REMOVED]
    assert world.flow.progress[world.dag.nodes["a"]].cause == "job 1.0 was killed by signal 9"


def test_a_long_chain_of_noop_nodes_needs_no_deep_stack(parse):
    text = "".join(f"JOB {n} x NOOP\nPARENT {n} CHILD {n + 1}\n" for n in range(3000))
    assert World(parse(text + "JOB 3000 x")).run().story() == "3000"


def random_dag(chance):
    names = [f"n{n}" for n in range(chance.randint(2, 12))]
    lines = ["MAXJOBS c 1", *chance.sample(["FINAL z x", "", "FINAL z x\nSCRIPT PRE z p"], 1)]
    for name in names:
        lines.append(f"JOB {name} x {chance.choice(['', '', '', 'NOOP'])}")
        options = ("SCRIPT PRE {} p", "SCRIPT POST {} p", "RETRY {} 2", "CATEGORY {} c")
        lines += [line.format(name) for line in options if chance.random() < 0.3]
    for cut in chance.choices(range(1, len(names)), k=len(names) // 2):
        above, below = (chance.choices(part, k=2) for part in (names[:cut], names[cut:]))
        lines.append(f"PARENT {' '.join(above)} CHILD {' '.join(below)}")
    return "\n".join(lines)


def check_order_and_limits(world):
    flow, nodes = world.flow, world.dag.nodes.values()
    queued = [node for node in nodes if flow.progress[node].phase == Phase.QUEUED]
    assert len({cluster for cluster, _ in world.pool}) <= 3
    assert sum(node.category == "c" for node in queued) <= 1
    assert sum(kind == "PRE" for _, kind, _ in world.scripts) <= 1
    assert +flow.counts == Counter(world.phases().values())
    for node in nodes:
        if flow.progress[node].phase not in (Phase.WAITING, Phase.FUTILE):
            parents = [parent for link in node.above for parent in link.parents]
            assert all(flow.progress[parent].phase == Phase.DONE for parent in parents)


@pytest.mark.parametrize("seed", range(0, 300, 50))
def test_crashes_change_no_outcome_and_double_no_job(parse, seed):
    for chance in map(random.Random, range(seed, seed + 50)):
        dag, salt = parse(random_dag(chance)), chance.random()
        limits = Limits(jobs=3, scripts={"PRE": 1})

        def value(*attempt, salt=salt):
            return int(random.Random(f"{salt}{attempt}").random() < 0.2)

        calm, rough = (World(dag, value, limits, size=2, seed=salt + n) for n in range(2))

        def meddle(world=rough, chance=chance):
            check_order_and_limits(world)
            if chance.random() < 0.3:
                world.end_one()
                world.act(crash=True)
                world.act()

        calm.run()
        rough.run(meddle)
        jobs = [sorted(one for one in w.started if one[1] == "job") for w in (calm, rough)]
        assert jobs[0] == jobs[1] and len(set(jobs[0])) == len(jobs[0])
        assert (rough.phases(), rough.flow.exit_code) == (calm.phases(), calm.flow.exit_code)
        failed = {node for node in dag.nodes.values() if calm.phases()[node.name] == Phase.FAILED}
        futile = {dag.nodes[name] for name, phase in calm.phases().items() if phase == Phase.FUTILE}
        assert futile == descendants(failed) - failed


def test_after_a_removal_only_final_starts_and_nothing_is_left(parse):
    for chance in map(random.Random, range(200)):
        world = World(parse(random_dag(chance)), limits=Limits(jobs=2), seed=chance.random())
        for _ in range(chance.randrange(8)):
            world.act()
            world.end_one()
        before = len(world.started)
        world.flow.end_early(Stop(DagStatus.REMOVED, 2, "removed"))
        world.act()
        if chance.random() < 0.5:
            world.restart()
        world.run()
        assert {name for name, *_ in world.started[before:]} <= {"z"} and not world.pool
        assert world.flow.exit_code == 2
        assert world.started.count(("z", "job", 0)) == bool(world.dag.final)
