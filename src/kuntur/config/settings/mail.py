"""Settings for mail about jobs. Each submit host sends its own."""

import re

from kuntur.config.setting import Setting, count, host, one_of, string
from kuntur.errors import KunturError
from kuntur.macros.syntax import excerpt


def server(text: str) -> str:
    found = re.fullmatch(r"[\w.-]{1,253}(?::([0-9]{1,5}))?", text)
    if text and not (found and int(found[1] or 0) <= 65535):
        raise KunturError(f"{excerpt(text)} is not a server", "write HOST or HOST:PORT")
    return text


SMTP_SERVER = Setting(
    "SMTP_SERVER",
    server,
    "",
    "The mail server, as HOST or HOST:PORT. If it is empty, no mail is sent.",
)
MAIL_FROM = Setting("MAIL_FROM", string, "kuntur@$(FULL_HOSTNAME)", "The sender of mail.")
EMAIL_DOMAIN = Setting(
    "EMAIL_DOMAIN",
    host,
    '$EVAL("$(UID_DOMAIN)" == "*" ? "$(FULL_HOSTNAME)" : "$(UID_DOMAIN)")',
    "The domain that is added to a mail address that has none.",
)
SMTP_TLS = Setting(
    "SMTP_TLS",
    one_of("auto", "starttls", "implicit", "none"),
    "auto",
    "`auto` is implicit TLS on port 465, and otherwise STARTTLS if the server offers it or there "
    "is a login. `starttls` and `implicit` require that kind.",
)
SMTP_CA_FILE = Setting(
    "SMTP_CA_FILE",
    string,
    "",
    "The certificates against which the mail server's is verified. By default, the system's.",
)
SMTP_USER = Setting("SMTP_USER", string, "", "The name with which to log in to the mail server.")
SMTP_PASSWORD_FILE = Setting(
    "SMTP_PASSWORD_FILE",
    string,
    "",
    "The file with that user's password. Only the pool's own account may have access to it.",
)
SMTP_MAX_RECIPIENTS_PER_HOUR = Setting(
    "SMTP_MAX_RECIPIENTS_PER_HOUR",
    count,
    "200",
    "With a login, how many mails one user's jobs may send in an hour to other addresses than the "
    "user's own. Further mail goes to the user. With 0, all mail does.",
)
