"""Settings for file transfer and credentials."""

from kuntur.config.setting import Setting, count, duration, number, string, words


def numbers(text: str) -> list[float]:
    return [duration(word) for word in words(text)]


def interval(text: str) -> float:
    """Parse an interval in seconds. HTCondor's -1, which means never, becomes a long time."""
    return duration(text) if number(text) > 0 else 1e6


MAX_CONCURRENT_UPLOADS = Setting(
    "MAX_CONCURRENT_UPLOADS",
    count,
    "100",
    "How many input files a courier (a file server on the submit host) sends at once. 0 "
    "means no limit.",
)
MAX_CONCURRENT_DOWNLOADS = Setting(
    "MAX_CONCURRENT_DOWNLOADS",
    count,
    "100",
    "How many jobs' outputs a courier receives at once. 0 means no limit.",
)
FILETRANSFER_PLUGINS = Setting(
    "FILETRANSFER_PLUGINS", words, "", "Programs that transfer files for more URL schemes."
)
URL_RETRY_SECONDS = Setting(
    "URL_RETRY_SECONDS",
    numbers,
    "1, 2, 4, 8, 16",
    "Seconds to wait before each retry of a URL transfer.",
)
ENDPOINT_URL = Setting(
    "<name>_ENDPOINT_URL",
    string,
    "",
    "The server to use for s3, gs, osdf, box or gdrive URLs, in place of the default.",
)
SEC_CREDENTIAL_REFRESH = Setting(
    "SEC_CREDENTIAL_REFRESH", interval, "60", "Seconds between updates of a job's credentials."
)
TOKEN_URL = Setting(
    "<name>_TOKEN_URL", string, "", "The URL at which an OAuth service renews tokens."
)
CLIENT_ID = Setting("<name>_CLIENT_ID", string, "", "The pool's client id at an OAuth service.")
CLIENT_SECRET_FILE = Setting(
    "<name>_CLIENT_SECRET_FILE",
    string,
    "",
    "The file with the pool's client secret for an OAuth service.",
)
