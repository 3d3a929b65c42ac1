"""A fault of the pool's is a 5xx from the dashboard, and only a bad request is a 4xx."""

import asyncio
import errno

import pytest
from aiohttp.test_utils import TestClient, TestServer

from kuntur.client.pool import Pool, UnansweredError, error_for
from kuntur.web.server import application


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (error_for(400, {}), 400),
        (error_for(500, {}), 500),
        (error_for(503, {}), 503),
        (error_for(504, {}), 503),
        (UnansweredError("gave up"), 504),
        (OSError(errno.EMFILE, "Too many open files"), 500),
    ],
)
def test_the_status_says_whose_fault_it_is(error, status):
    class Failing(Pool):
        def call(self, operation, request):
            if operation == "whoami":
                return {"name": "ana"}
            raise error

    async def ask():
        async with TestClient(TestServer(application(Failing(), "key", "127.0.0.1"))) as client:
            answer = await client.post(
                "/api/pool", json={}, headers={"Authorization": "Bearer key"}
            )
            return answer.status

    assert asyncio.run(ask()) == status
