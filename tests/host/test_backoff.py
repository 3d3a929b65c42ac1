from itertools import islice

from kuntur.host.backoff import backoff


def test_pauses_grow_by_the_factor_and_stay_at_the_last():
    assert list(islice(backoff(1, 2, 5), 5)) == [1, 2, 4, 5, 5]
