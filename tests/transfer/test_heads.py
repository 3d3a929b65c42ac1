import io

import pytest

from kuntur.transfer.protocol.http import Response, read_head


def test_the_lengths_are_found_in_any_letter_case():
    head = b"POST /store HTTP/1.1\r\nX: y\r\ncontent-LENGTH: 12\r\nKuntur-Message-Length:5\r\n\r\n"
    file = io.BytesIO(head + b"body")
    assert (read_head(file), file.read()) == (("/store", 12, 5), b"body")


@pytest.mark.parametrize(
    "text",
    [
        b"",
        b"HTTP/1.1 200 OK\r\nContent-Len",
        b"HTTP/1.1 200 OK\r\nContent-Length: -1\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nshort",
        b"HTTP/1.1 200 OK\r\n" + b"More: x\r\n" * 1000 + b"\r\n",
    ],
)
def test_what_is_cut_short_or_endless_counts_as_a_broken_connection(text):
    with pytest.raises(ConnectionError):
        Response(io.BytesIO(text)).body()
