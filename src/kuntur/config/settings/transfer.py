"""Settings for file transfer and mail."""

from kuntur.config.setting import Setting, integer, string, words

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
SMTP_SERVER = Setting(
    "SMTP_SERVER", string, "", "HOST or HOST:PORT of the relay for mail. With none, none is sent."
)
MAIL_FROM = Setting("MAIL_FROM", string, "kuntur@$(FULL_HOSTNAME)", "The sender of mail.")
EMAIL_DOMAIN = Setting(
    "EMAIL_DOMAIN", string, "$(UID_DOMAIN)", "The domain of an address that names none."
)
