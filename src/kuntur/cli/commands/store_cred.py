"""condor_store_cred: stores, shows and deletes the OAuth tokens that jobs use."""

import time

from kuntur.cli.arguments.options import Command, Option
from kuntur.cli.render.output import not_implemented
from kuntur.client.pool import Pool
from kuntur.errors import KunturError
from kuntur.host import membership, system
from kuntur.host.home import Home
from kuntur.text import read_text
from kuntur.transfer.server.oauth_tokens import StoredToken, Token

ACTIONS = ("add-oauth", "query-oauth", "delete-oauth")

COMMAND = Command(
    f"condor_store_cred {' | '.join(ACTIONS)} -s SERVICE [-H HANDLE] [-i FILE]",
    "Store a token for jobs that name its service in use_oauth_services.",
    (
        Option("s", "SERVICE", "Name the service that the token is for."),
        Option("H", "HANDLE", "Name the token, if you have several for the service."),
        Option(
            "i", "FILE", "Read an access token, or an OAuth server's JSON (- is standard input)."
        ),
        *not_implemented("S A c f n p u"),
    ),
)


def main(argv: list[str]) -> int:
    arguments = COMMAND.parse(argv)
    action, service, path = " ".join(arguments.words), arguments.last("s"), arguments.last("i")
    if action not in ACTIONS:
        cause = f"the action {action} is not implemented" if action else "no action is named"
        raise KunturError(cause, f"usage: {COMMAND.usage}")
    if not service or (action == "add-oauth" and not path):
        raise KunturError(f"{action} needs {'-i' if service else '-s'}", f"usage: {COMMAND.usage}")
    home = _own_home()
    stored = StoredToken(home, service, arguments.last("H") or "")
    if action == "add-oauth" and path:
        try:
            token = Token.read(read_text("/dev/stdin" if path == "-" else path, "token file"))
        except KunturError as error:
            raise error.at(path) from None
        home.create()
        stored.save(token)
        print(f"The token for {stored.name} is stored.")
    elif action == "delete-oauth":
        stored.delete()
        print(f"The token for {stored.name} is deleted.")
    else:
        token = stored.load()
        ends = f", with its expiry at {time.ctime(token.expires_at)}" if token.expires_at else ""
        renewed = ", and can be renewed" if token.refresh_token else ""
        print(f"A token for {stored.name} is stored{ends}{renewed}.")
    return 0


def _own_home() -> Home:
    home = Home.locate()
    if (own := membership.load(home)) and own.role in ("user", "worker"):
        raise KunturError("tokens are kept on submit hosts", "log in to one, and store it there")
    if home.is_shared:
        Pool(home).call("courier", {})  # Starting it creates the user's directory.
    return home.of(system.user_name())
