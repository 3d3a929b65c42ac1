from kuntur.model.access_protocol import CourierTask, Discard
from kuntur.model.records import Counters
from kuntur.scheduler.state.outbox import Outbox


def test_no_errand_overtakes_one_that_was_committed_and_never_sent():
    outbox = Outbox(Counters(task=1), [("ana", CourierTask(1, Discard(1)))])
    for run, sent in ((2, [1, 2]), (3, [3])):
        outbox.post("ana", Discard(run))
        [message] = outbox.take_messages()
        assert [errand.id for errand in message.tasks] == sent
