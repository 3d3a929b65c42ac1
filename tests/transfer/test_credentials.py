import json
import time
from urllib.parse import parse_qsl

import pytest
from pools import until

from kuntur.cli.commands import store_cred
from kuntur.errors import KunturError


def token_of(run, name):
    return json.loads((run.scratch / f".condor_creds/{name}.use").read_text())


@pytest.fixture
def issuer(site, serve):
    """An OAuth server that accepts each refresh token once. Returns the forms that it got."""
    forms = []

    def application(request, start):
        body = request["wsgi.input"].read(int(request["CONTENT_LENGTH"]))
        forms.append(dict(parse_qsl(body.decode())))
        number = len(forms)
        start("200 OK" if forms[-1]["refresh_token"] == f"r{number - 1}" else "400 Bad", [])
        token = {"access_token": f"a{number}", "refresh_token": f"r{number}", "expires_in": 3600}
        return [json.dumps(token).encode()]

    secret = site.write("secret", "hush\n")
    site.configure(f"LAB_TOKEN_URL = http://{serve(application)}/token\nLAB_CLIENT_ID = pool")
    site.configure(f"LAB_CLIENT_SECRET_FILE = {secret}")
    return forms


@pytest.mark.parametrize("should", ["YES", "NO"])
def test_a_proxy_and_a_token_reach_the_job_privately_and_do_not_return(site, should):
    job = {"x509userproxy": str(site.write("proxy", "P")), "ScitokensFile": "token"}
    site.write("token", "T")
    script = 'for f in "$X509_USER_PROXY" "$BEARER_TOKEN_FILE"; do cat $f; stat -c %a $f; done'
    site.run(script, Out="out", TransferOutput=".", ShouldTransferFiles=should, **job)
    assert site.read("out") == "P600\nT600\n"
    assert site.files() == {"proxy", "token", "out"}


def test_a_renewed_proxy_reaches_a_running_job(site):
    site.configure("SEC_CREDENTIAL_REFRESH = 0.02")
    run = site.start(x509userproxy=str(site.write("proxy", "old")))
    site.write("proxy", "new")
    until(lambda: (run.scratch / ".condor_creds/x509userproxy").read_text() == "new")


def test_a_token_is_renewed_once_and_the_job_never_sees_what_renews_it(site, issuer):
    site.store_token("lab", access_token="a0", refresh_token="r0", expires_at=time.time() - 1)
    tokens = [token_of(site.start(OAuthServicesNeeded="lab"), "lab") for _ in range(2)]
    assert [token["access_token"] for token in tokens] == ["a1", "a1"]
    assert "r1" not in str(tokens)
    form = {"grant_type": "refresh_token", "refresh_token": "r0", "client_id": "pool"}
    assert issuer == [form | {"client_secret": "hush"}]


def test_a_token_that_ages_is_renewed_under_a_running_job(site, issuer):
    site.configure("SEC_CREDENTIAL_REFRESH = 0.02")
    site.store_token("lab", access_token="a0")
    run = site.start(OAuthServicesNeeded="lab")
    aged = {"expires_in": 1000, "expires_at": time.time() + 400}
    site.store_token("lab", access_token="a0", refresh_token="r0", **aged)
    until(lambda: token_of(run, "lab")["access_token"] == "a1")


@pytest.mark.parametrize(
    ("token", "why"),
    [
        (None, "no token for lab is stored"),
        ({"access_token": "a", "expires_at": 1}, "has expired"),
        ({"refresh_token": "revoked"}, "cannot renew the token for lab: HTTP Error 400"),
    ],
)
def test_a_missing_token_holds_the_job_with_the_command_that_mends_it(site, issuer, token, why):
    if token:
        site.store_token("lab", **token)
    fault = site.refusal(OAuthServicesNeeded="lab")
    assert (fault.code, why in fault.reason) == (4, True)
    assert fault.reason.endswith("condor_store_cred add-oauth -s lab -i FILE")


@pytest.mark.parametrize("saved", ["T", "\ufeffT\r\n", '{"access_token": "T", "expires_in": null}'])
def test_store_cred_adds_shows_and_deletes(site, capsys, saved):
    which = ["-s", "lab", "-H", "mine"]
    store_cred.main(["add-oauth", *which, "-i", str(site.write("file", saved))])
    assert token_of(site.start(OAuthServicesNeeded="lab*mine"), "lab_mine")["access_token"] == "T"
    [stored] = site.root.glob("pool/tokens/*")
    assert (stored.stat().st_mode & 0o77, stored.parent.stat().st_mode & 0o77) == (0, 0)
    store_cred.main(["query-oauth", *which])
    assert (
        capsys.readouterr().out
        == "The token for lab_mine is stored.\nA token for lab_mine is stored.\n"
    )
    store_cred.main(["delete-oauth", *which])
    with pytest.raises(KunturError, match="no token for lab_mine"):
        store_cred.main(["query-oauth", *which])


@pytest.mark.parametrize(
    ("service", "saved"), [("../lab", "T"), ("lab", ""), ("lab", "two words"), ("lab", "{cut")]
)
def test_store_cred_refuses_what_is_no_token_or_no_name(site, service, saved):
    with pytest.raises(KunturError, match=r"not a token|names no service"):
        store_cred.main(["add-oauth", "-s", service, "-i", str(site.write("file", saved))])
    assert not list(site.root.glob("pool/**/*.json"))
