"""A shorter lease, a paused worker and damaged files disturb no job and end no daemon."""

import asyncio

from pools import until

from kuntur.net.link import Link


def test_a_lease_that_is_lowered_is_renewed_in_time(pool):
    pool.run("kuntur", "up")
    pool.configure("JOB_DEFAULT_LEASE_DURATION = 4")
    pool.run("condor_reconfig")
    job = pool.submit("executable = /bin/sleep\narguments = 10\nlog = log\nqueue")
    until(lambda: {4, 5} & {code for code, _, _ in pool.events("log")})
    assert (4, job, 0) not in pool.events("log")


def test_a_link_that_breaks_as_it_answers_a_ping_only_ends():
    class Broken:
        async def receive(self):
            raise ConnectionResetError("Cannot write to closing transport")

    async def read():
        return [batch async for batch in Link(Broken(), int, "the manager").batches()]

    assert asyncio.run(read()) == []


def test_a_damaged_record_of_the_hosts_name_is_passed_over(pool):
    pool.run("kuntur", "up")
    pool.run("kuntur", "down")
    (pool.home / "hostname").write_bytes(b"\xff\xfe\0")
    assert pool.run("kuntur", "run", "--wait", "--", "echo", "ran") == "ran\n"
