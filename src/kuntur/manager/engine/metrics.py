"""The manager's metrics: histograms of start delay and commit time, and usage over time."""

from bisect import bisect_left
from collections import Counter

from kuntur.classad.lookup import number
from kuntur.model.overview import Histogram, Sample
from kuntur.scheduler.requests.energy import saved_kwh
from kuntur.scheduler.state.state import State

SAMPLES = "samples"  # In the key-value table, by each sample's end time.
SAMPLE_SECONDS = 300
KEPT_SECONDS = 7 * 24 * 3600
ACCOUNTS_PER_SAMPLE = 10
START_BOUNDS = (0, 1, 5, 15, 60, 300, 900, 3600, 4 * 3600, 24 * 3600)
COMMIT_BOUNDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class MetricsCollector:
    """Collects the histograms, and takes the samples of usage."""

    def __init__(self, state: State) -> None:
        self.start_delay = _histogram(START_BOUNDS)
        self.commit_time = _histogram(COMMIT_BOUNDS)
        self._mark(state)

    def note_commit(self, seconds: float) -> None:
        _observe(self.commit_time, seconds)

    def note_start(self, state: State, run: int) -> None:
        job = state.runs.get(run)
        is_new = job and job.run and job.run.since == state.now  # An order may be a repeat.
        if job and is_new and job.lookup("jobruncount") == 1:
            _observe(self.start_delay, max(int(state.now) - (number(job, "qdate") or 0), 0))

    def sample(self, state: State) -> Sample:
        """Return the usage since the last stored sample.

        It is computed from totals, so short jobs count in full.
        """
        used = _core_seconds(state) - self._used
        seconds = max(state.now - self._since, 1)
        shown = dict(used.most_common(ACCOUNTS_PER_SAMPLE))
        shown[""] = sum(amount for name, amount in used.items() if name not in shown)
        cores = {name: round(amount / seconds, 4) for name, amount in shown.items() if amount}
        return Sample(start=self._since, end=state.now, cores=cores, kwh=saved_kwh(state))

    def store_sample(self, state: State) -> bool:
        """Store a sample, and delete old ones. An idle pool writes nothing and returns False."""
        sample, before = self.sample(state), self._kwh
        self._mark(state)
        if not sample["cores"] and sample["kwh"] == before:
            return False
        state.kv_table.put(SAMPLES, str(int(state.now)), sample)
        for name in [n for n in state.kv_table[SAMPLES] if abs(state.now - int(n)) >= KEPT_SECONDS]:
            state.kv_table.delete(SAMPLES, name)
        return True

    def _mark(self, state: State) -> None:
        self._since, self._used, self._kwh = state.now, _core_seconds(state), saved_kwh(state)


def _histogram(bounds: tuple[float, ...]) -> Histogram:
    return Histogram(bounds=list(bounds), counts=[0] * (len(bounds) + 1), sum=0)


def _observe(histogram: Histogram, seconds: float) -> None:
    histogram["counts"][bisect_left(histogram["bounds"], seconds)] += 1
    histogram["sum"] += seconds


def _core_seconds(state: State) -> Counter[str]:
    return Counter(
        {
            name: one.record.weighted_seconds + one.in_use * max(state.now - one.record.at, 0)
            for name, one in state.matchmaker.accounts.named.items()
        }
    )
