"""The transfer plugin for Kuntur's own schemes: `-infile FILE -outfile FILE [-upload]`."""

import argparse
import errno
import ftplib
import os
import socket
import ssl
from collections.abc import Iterator

from kuntur.classad import Ad, read_ads, unparse
from kuntur.errors import KunturError
from kuntur.transfer.remotes import MOVERS, Request

PASSING_STATUSES = (408, 425, 429, 500, 502, 503, 504)
PASSING_ERRNOS = (errno.EHOSTUNREACH, errno.ENETUNREACH, errno.EBUSY, socket.EAI_AGAIN)
# By name, so that no library is loaded only to be asked about an error.
PASSING_ERRORS = {"ClientPayloadError", "ServerDisconnectedError", "NoAvailableSource"}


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
    result = Ad({"TransferUrl": ad["Url"], "TransferSuccess": True})
    try:
        request = Request(ad, upload)
        MOVERS[request.scheme](request)
    except Exception as error:  # Each library has errors of its own.
        result["TransferSuccess"] = False
        result["TransferError"] = _explain(error)
        result["TransferErrorData"] = [Ad({"Retryable": 0 if _may_pass(error) else -1})]
    return result


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _status(error: BaseException) -> int:
    response = getattr(error, "response", None)
    s3 = response.get("ResponseMetadata", {}) if isinstance(response, dict) else {}
    found = getattr(error, "status", 0) or getattr(error, "status_code", 0)
    return int(found or s3.get("HTTPStatusCode", 0))


def _may_pass(error: Exception) -> bool:
    causes = list(_causes(error))
    if status := next(filter(None, map(_status, causes)), 0):
        return status in PASSING_STATUSES
    return not any(isinstance(cause, ssl.SSLCertVerificationError) for cause in causes) and any(
        isinstance(cause, ConnectionError | TimeoutError | EOFError | ftplib.error_temp)
        or getattr(cause, "errno", None) in PASSING_ERRNOS
        or type(cause).__name__ in PASSING_ERRORS
        for cause in causes
    )


def _explain(error: Exception) -> str:
    if isinstance(error, KunturError):
        return f"{error.cause}; {error.fix}"
    if isinstance(error, FileNotFoundError):
        return "it was not found"
    if status := _status(error):  # The error's own text may show the request's headers.
        said = getattr(error, "message", "") or getattr(error, "reason", "")
        return f"the server answered {status} {said}".strip()
    return " ".join(str(error).split()) or type(error).__name__


if __name__ == "__main__":
    raise SystemExit(main())
