"""Settings for file transfer, credentials and mail."""

from kuntur.config.setting import Setting, integer, number, string, words


def numbers(text: str) -> list[float]:
    return [number(word) for word in words(text)]


def interval(text: str) -> float:
    """HTCondor's -1, for never, is a long time."""
    return seconds if (seconds := number(text)) > 0 else 1e6


MAX_CONCURRENT_UPLOADS = Setting(
    "MAX_CONCURRENT_UPLOADS",
    integer,
    "100",
    "How many input files a courier sends at once. 0 means no limit.",
)
MAX_CONCURRENT_DOWNLOADS = Setting(
    "MAX_CONCURRENT_DOWNLOADS",
    integer,
    "100",
    "How many jobs' outputs a courier receives at once. 0 means no limit.",
)
FILETRANSFER_PLUGINS = Setting(
    "FILETRANSFER_PLUGINS", words, "", "Programs that move files for further kinds of URL."
)
URL_RETRY_SECONDS = Setting(
    "URL_RETRY_SECONDS", numbers, "1, 2, 4, 8, 16", "The waits before each new try at a URL."
)
ENDPOINT_URL = Setting(
    "<name>_ENDPOINT_URL", string, "", "Another server for s3, gs, osdf, box or gdrive URLs."
)
SEC_CREDENTIAL_REFRESH = Setting(
    "SEC_CREDENTIAL_REFRESH", interval, "60", "Seconds between updates of a job's credentials."
)
TOKEN_URL = Setting("<name>_TOKEN_URL", string, "", "Where an OAuth service renews tokens.")
CLIENT_ID = Setting("<name>_CLIENT_ID", string, "", "The pool's name at an OAuth service.")
CLIENT_SECRET_FILE = Setting(
    "<name>_CLIENT_SECRET_FILE", string, "", "The file that holds the pool's secret there."
)
SMTP_SERVER = Setting(
    "SMTP_SERVER", string, "", "HOST or HOST:PORT of the relay for mail. With none, none is sent."
)
MAIL_FROM = Setting("MAIL_FROM", string, "kuntur@$(FULL_HOSTNAME)", "The sender of mail.")
EMAIL_DOMAIN = Setting(
    "EMAIL_DOMAIN", string, "$(UID_DOMAIN)", "The domain of an address that names none."
)
