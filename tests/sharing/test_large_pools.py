"""The index of openings: it gives what trying every slot would, with far fewer tries."""

from random import Random

import pytest
from simulator.bare import Bare

from kuntur.classad import context, quote
from kuntur.model import runs
from kuntur.scheduler.matching import matchmaker
from kuntur.scheduler.matching.index.bitsets import Numbers, each, ordinal
from kuntur.scheduler.matching.index.free_slots import is_ranking

CLAUSES = (
    *("Speed > {n}", "{n} >= TARGET.Speed", "Speed == {n}", "Speed =!= {n}", "!(Speed < {n})"),
    *("Memory > {n} * 1000", "Cpus < {n}", "Load <= 0.{n}", "Fit > {n}", "Own > {n}"),
    *('(Room == "r{n}" || Speed > 6 && Load < 0.5)', "(Speed > Load * 10 || Odd)", "Odd =?= 1"),
    *('regexp("{n}$", Machine)', "Missing =?= undefined", "TARGET.Speed >= MY.Need", "Odd > 0"),
    *("countMatches(MY.Card, AvailableGPUs) > 0", "time() % 2 == 0 || Speed > {n}"),
)
RANKS = ("0", "Speed", "-Memory", "Load", "Fit", "Odd", "Speed * MY.Need", "size(AvailableGPUs)")
STARTS = (
    *("true", "true", "Load < 0.7", "TARGET.Need <= Speed && Cpus > 1", "Fit > 3"),
    *('TARGET.Owner != "ana" || Load < 0.3', "RequestCpus < 2", "RequestMemory * 2 < Memory"),
)
TASTES = ("0", "0", "0", "TARGET.Need", "TARGET.Need > Speed", "Cpus - TARGET.Need", "-Load")


def changing(rng):
    return {
        "Speed": rng.choice((str(rng.randrange(10)), f"{rng.randrange(10)}.5")),
        "Load": f"0.{rng.randrange(10)}",
        "Odd": rng.choice(("1", "1.0", "true", '"1"', "undefined", "error", "-1", "Speed - 5")),
        "Fit": rng.choice(("4", "4", "4", "Speed + TARGET.Need")),
        "Start": rng.choice(STARTS),
        "Rank": rng.choice(TASTES),
    }


def advertise(pool, rng, name):
    ad = {key: quote(pool.config.text(key)) for key in ("Arch", "OpSys")}
    ad |= {"HasFileTransfer": "true", "Room": f'"r{rng.randrange(4)}"', **changing(rng)}
    cards = {str(n): {"Size": str(rng.randrange(9))} for n in range(rng.choice((0, 0, 2)))}
    amounts = {"Cpus": rng.randint(1, 6), "Memory": rng.randint(1, 9) * 1000, "Disk": 10**7}
    devices = {"GPUs": cards} if cards else {}
    pool.tell(name, runs.Advertise(1, name, ad, amounts | {"GPUs": len(cards)}, devices, []))
    pool.tell(name, runs.Renew(pool.now))


def batch(rng):
    clauses = (f"({one.format(n=rng.randrange(1, 8))})" for one in rng.sample(CLAUSES, 2))
    return f"""
        requirements = {rng.choice((" && ", " && ", " || ")).join(clauses)}
        rank = {rng.choice(RANKS)}
        request_cpus = {rng.choice((1, 1, 2))}
        request_memory = {rng.choice((100, 1000, 3000))}
        request_gpus = {rng.choice((0, 0, 0, 1))}
        +Need = {rng.randrange(1, 8)}
        +Own = min({{TARGET.Speed, 4}})
        +Card = Size > 3
        queue {rng.randint(1, 4)}
        """


def check_each_search(pool):
    """Each search is compared with a try of every slot."""
    matchmaker = pool.state.matchmaker
    placer, search, found = matchmaker.placer, matchmaker.placer._search, []

    def merit(fit):
        one, job = fit.slot.partition, fit.job
        post = placer.score("", matchmaker.settings.sharing.post_rank, fit.slot, job, "")
        free = one.free.amounts
        size = is_ranking(one), free["gpus"] > 0, free["cpus"], free["memory"].bit_length()
        return -placer.machine_rank(job, one), -fit.rank(), -post, size

    def checked(job, group):
        offers = (placer.offer(job, one) for one in matchmaker.summary.partitions)
        best = min((merit(fit) for fit, reason in offers if not reason), default=None)
        fit = search(job, group)
        assert (fit and merit(fit)) == best, dict(group.signature)
        found.append(bool(fit))
        return fit

    placer._search = checked
    return found


@pytest.mark.parametrize("seed", range(8))
def test_a_job_gets_the_slot_that_trying_every_slot_would_give_it(tmp_path, seed):
    post = "NEGOTIATOR_POST_JOB_RANK = Load - TARGET.Need * Cpus" * (seed % 2)
    pool, rng = Bare(tmp_path, f"NEGOTIATOR_CONSIDER_PREEMPTION = false\n{post}"), Random(seed)
    found, names, running = check_each_search(pool), [f"m{n}" for n in range(24)], []
    for name in names:
        advertise(pool, rng, name)
    for _ in range(250):
        name, move = rng.choice(names), rng.random()
        if move < 0.25:
            pool.submit(rng.choice(("ana", "ben")), batch(rng))
        elif move < 0.55:
            pool.tell(name, runs.Readvertise(dict(rng.sample(sorted(changing(rng).items()), 2))))
        elif move < 0.6 and not pool.state.machines[name].runs:
            advertise(pool, rng, name)
        elif running:
            pool.end(*running.pop(rng.randrange(len(running))), exit=runs.Exit(0))
        running += [(at, one.run) for at, one in pool.step() if isinstance(one, runs.StartRun)]
        matchmaker = pool.state.matchmaker
        for group in matchmaker.autoclusters.values():
            job, changed = group.first(matchmaker.clusters), pool.state.machines[name].partitions[1]
            assert matchmaker.placer.offer(job, changed)[1], f"{job} fits in {changed.name}"
    assert found.count(True) > 50 and found.count(False) > 10


def evaluations_per_job(folder, monkeypatch, machines):
    """In a pool whose index has been built, with room for all the jobs."""
    pool, rng, count = Bare(folder), Random(0), [0]
    for n in range(machines):
        amounts = {"Cpus": rng.choice((4, 8, 16)), "Memory": rng.randrange(8000, 64000)}
        ad = {"Mips": str(rng.randrange(10**5)), "Room": str(rng.randrange(8))}
        pool.add_machine(f"m{n}", amounts, **ad, Start=rng.choice(("true", "RequestCpus > 1")))
    batches = [
        f"requirements = Mips > {n * 1500} && Room != {n % 8} && Memory > 3000\n"
        f"rank = {('0', 'Memory', '-Mips')[n % 3]}\nrequest_cpus = {1 + n % 2}\nqueue 3"
        for n in range(40)
    ]

    def start_all():
        for n, description in enumerate(batches):
            pool.submit(f"user{n % 20}", description)
        assert sum(isinstance(one, runs.StartRun) for _, one in pool.step()) == 120

    def counted(*arguments, init=context.Context.__init__):
        count[0] += 1
        init(*arguments)

    start_all()
    with monkeypatch.context() as patch:
        patch.setattr(context.Context, "__init__", counted)
        start_all()
    return count[0] / 120


def test_ten_times_the_machines_take_no_more_evaluations_for_a_job(tmp_path, monkeypatch):
    small, large = (evaluations_per_job(tmp_path, monkeypatch, count) for count in (100, 1000))
    assert 1 < large < min(1.5 * small, 30)


def test_a_large_pool_fills_in_several_steps_and_in_fair_order(tmp_path, monkeypatch):
    monkeypatch.setattr(matchmaker, "MATCHES_PER_STEP", 10)
    pool = Bare(tmp_path)
    pool.add_machine("node", {"Cpus": 26, "Memory": 10**5})
    for user in ("ana", "ben"):
        pool.submit(user, "queue 30")
    steps = []
    while pool.wake_at <= pool.now:
        steps.append([one.owner for _, one in pool.step() if isinstance(one, runs.StartRun)])
    assert [(len(owners), owners.count("ana")) for owners in steps] == [(10, 5), (10, 5), (6, 3)]


def test_numbers_in_bits_compare_as_numbers_do():
    rng, numbers, values = Random(0), Numbers(), {}
    choices = [-1e300, -2.5, -1, -0.0, 0, 1e-9, 1, 1.5, 2, 1000, 2**40, float("inf")]
    for _ in range(500):
        index, bound = rng.randrange(40), rng.choice(choices)
        values[index] = rng.choice(choices)
        numbers.put(index, ordinal(values[index]))
        some = {n: values[n] for n in rng.sample(sorted(values), rng.randint(1, len(values)))}
        among = sum(1 << n for n in some)
        for members, wanted in (
            (numbers.at_least(ordinal(bound), among), [v for v in some.values() if v >= bound]),
            (numbers.greatest(among), [max(some.values())]),
            (numbers.least(among), [min(some.values())]),
        ):
            assert set(each(members)) == {n for n, value in some.items() if value in wanted}


def test_a_machine_attribute_that_reads_the_job_refuses_each_job_on_its_own(pool):
    pool.add_machine("a", Fit="10 - TARGET.Need")
    pool.add_machine("b", Fit="TARGET.Need")
    pool.submit("requirements = Fit > 8\n+Need = 5\nqueue\n+Need = 1\nqueue\n+Need = 9\nqueue")
    pool.submit("rank = Fit\n+Need = 1\nqueue\n+Need = 9\nqueue")
    assert pool.running() == {"1.1": "a", "1.2": "b", "2.0": "a", "2.1": "b"}
