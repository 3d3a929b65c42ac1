"""The transfer plugin for Kuntur's own schemes: `-infile FILE -outfile FILE [-upload]`."""

import argparse
import errno
import ftplib
import http.client
import os
import socket
import ssl
from collections.abc import Iterator

from kuntur.classad import Ad, read_ads, unparse
from kuntur.errors import KunturError
from kuntur.transfer.urls.backends import BACKENDS
from kuntur.transfer.urls.request import Request

TEMPORARY_STATUSES = (408, 425, 429, 500, 502, 503, 504)
TEMPORARY_ERRNOS = (errno.EHOSTUNREACH, errno.ENETUNREACH, errno.EBUSY, socket.EAI_AGAIN)
# By name, so that no library is loaded only to be asked about an error.
TEMPORARY_ERRORS = {
    "ClientPayloadError",
    "ServerDisconnectedError",
    "NoAvailableSource",
    "EndpointConnectionError",
    "ResponseStreamingError",
    "ReadTimeoutError",
    "ConnectTimeoutError",
}


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("-infile", required=True)
    parser.add_argument("-outfile", required=True)
    parser.add_argument("-upload", action="store_true")
    options = parser.parse_args()
    with open(options.infile, "rb") as file:
        ads = list(read_ads(os.fsdecode(file.read()), options.infile))
    with open(options.outfile, "wb") as report:
        for ad in ads:
            result = _move(ad, options.upload)
            report.write(os.fsencode(f"{unparse(result)}\n"))
            if not result["TransferSuccess"]:
                return 1
    return 0


def _move(ad: Ad, upload: bool) -> Ad:
    """Transfer one file, and return the ad that reports the result."""
    result = Ad({"TransferUrl": ad["Url"], "TransferFileName": ad["LocalFileName"]})
    result["TransferSuccess"] = True
    try:
        request = Request(ad, upload)
        BACKENDS[request.scheme](request)
    except Exception as error:  # Each library has errors of its own.
        result["TransferSuccess"] = False
        result["TransferError"] = _explain(error)
        result["TransferErrorData"] = [
            Ad({"Retryable": _wait_asked(error) if _is_temporary(error) else -1})
        ]
    return result


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _status(error: Exception) -> int:
    """The HTTP status behind an error, or 0."""
    for cause in _causes(error):
        response = getattr(cause, "response", None)
        s3 = response.get("ResponseMetadata", {}) if isinstance(response, dict) else {}
        found = getattr(cause, "status", 0) or getattr(cause, "status_code", 0)
        if status := found or s3.get("HTTPStatusCode"):
            return int(status)
    return 0


def _is_temporary(error: Exception) -> bool:
    """Whether another try may succeed."""
    causes = list(_causes(error))
    if status := _status(error):
        return status in TEMPORARY_STATUSES
    return not any(isinstance(cause, ssl.SSLCertVerificationError) for cause in causes) and any(
        isinstance(cause, ConnectionError | TimeoutError | EOFError | ftplib.error_temp)
        or getattr(cause, "errno", None) in TEMPORARY_ERRNOS
        or type(cause).__name__ in TEMPORARY_ERRORS
        for cause in causes
    )


def _wait_asked(error: Exception) -> int:
    """The seconds in the server's Retry-After header, or 0."""
    seconds = (getattr(error, "headers", None) or {}).get("Retry-After", "")
    return int(seconds) if seconds.isdecimal() else 0


def _explain(error: Exception) -> str:
    if isinstance(error, KunturError):
        return f"{error.cause}; {error.fix}"
    if type(error).__name__ == "NoAvailableSource":  # Pelican's client does not say which it is.
        return "no server of the federation has it, or none accepts the job's token"
    # An error's own text may show the request's headers, and one library calls all errors 404.
    if (status := _status(error)) not in (0, 404):
        return f"the server answered {status} {http.client.responses.get(status, '')}".strip()
    if status or isinstance(error, FileNotFoundError):
        return "it was not found"
    return " ".join(str(error).split()) or type(error).__name__


if __name__ == "__main__":
    raise SystemExit(main())
