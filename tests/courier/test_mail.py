import asyncio
import contextlib

import pytest
from pools import PATIENCE, until
from smtp import PASSWORD, certify, serve_relay

from kuntur.access.mail import sender, smtp
from kuntur.classad import unparse
from kuntur.model.access_protocol import CourierTask, CourierTasks, Notify
from kuntur.model.codes import Event

JOB = {"ClusterId": 7, "ProcId": 2, "Owner": "ana", "Cmd": "/bin/sim", "ExitCode": 3}
FORGERY = "x\r\nBcc: eve@lab.test\r\n\r\n.\r\nRCPT TO:<eve@lab.test>\r\n"


class Access:
    """The access point's sender, with the test in the place of the manager."""

    def __init__(self, config):
        self._config = config
        self.configure("EMAIL_DOMAIN = lab.test\nMAIL_FROM = pool@lab.test")

    def configure(self, text):
        with self._config.open("a") as file:
            file.write(f"{text}\n")

    def do(self, *rounds):
        """Give it each round of tasks twice, and wait for the answers."""

        async def run():
            answers = asyncio.Queue()
            async with asyncio.timeout(PATIENCE), asyncio.TaskGroup() as group:
                mails = sender.MailSender(answers.put_nowait, group)
                for tasks in rounds:
                    message = CourierTasks("ana", [CourierTask(*one) for one in tasks.items()], 0)
                    assert mails.take(message).tasks == mails.take(message).tasks == []
                    left = set(tasks)
                    while left:
                        left -= set(getattr(await answers.get(), "ids", ()))

        asyncio.run(run())


@pytest.fixture
def access(tmp_path, monkeypatch):
    monkeypatch.setattr(sender, "RETRY_SECONDS", (0, 0.01, 0.02))
    monkeypatch.setenv("KUNTUR_HOME", str(tmp_path / "pool"))
    monkeypatch.setenv("KUNTUR_CONFIG", str(tmp_path / "pool.conf"))
    return Access(tmp_path / "pool.conf")


@pytest.fixture
def serve(access):
    def start(**options):
        relay = stack.enter_context(serve_relay(**options))
        access.configure(f"SMTP_SERVER = {relay.address.replace('127.0.0.1', 'localhost')}")
        return relay

    with contextlib.ExitStack() as stack:
        yield start


@pytest.fixture
def relay(serve):
    return serve()


@pytest.fixture
def tls(access, tmp_path):
    """A server's TLS context that the pool trusts. The pool has a login."""
    (tmp_path / "password").write_text(f"{PASSWORD}\r\n")
    (tmp_path / "password").chmod(0o600)
    access.configure("SMTP_USER = pool\nSMTP_PASSWORD_FILE = password\nSMTP_CA_FILE = ca.pem")
    return certify(tmp_path / "ca.pem")


def about(code=Event.TERMINATED, **job):
    return Notify(code, {name: unparse(value) for name, value in (JOB | job).items()})


@pytest.mark.parametrize(
    ("task", "news"),
    [
        (about(), "exited with code 3"),
        (about(ExitBySignal=True, ExitSignal=9), "was killed by signal 9"),
        (about(Event.EXECUTE), "has started"),
        (about(Event.HELD), "is held"),
    ],
)
def test_the_subject_says_what_happened(access, relay, task, news):
    access.do({1: task})
    [(recipients, message)] = relay.mail
    assert (recipients, message["From"]) == (["ana@lab.test"], "pool@lab.test")
    assert message["Subject"] == f"[Kuntur] Job 7.2 {news}"


def test_notify_user_and_email_attributes(access, relay):
    job = {"NotifyUser": "bo, o'neil+x@far.test", "EmailAttributes": "Sample,Absent exitcode"}
    access.do({1: about(Sample="añil", **job)})
    [(recipients, message)] = relay.mail
    assert recipients == ["bo@lab.test", "o'neil+x@far.test"]
    assert message.get_content().splitlines()[-2:] == ['Sample = "añil"', "exitcode = 3"]


@pytest.mark.parametrize(
    "address",
    [
        FORGERY,
        "bo\nBcc:eve",
        "=?utf-8?q?x=0ABcc:eve?=@a",
        "Bo <bo@a>",
        "bo@a;eve@b",
        "bo@lab.test.",
        "bo@.",
        "bo..x@a",
        "b" * 300,
    ],
)
def test_what_is_no_address_sends_the_mail_to_the_owner(access, relay, address):
    access.do({1: about(NotifyUser=address)})
    [(recipients, message)] = relay.mail
    assert (recipients, message["To"], message["Bcc"]) == (["ana@lab.test"], "ana@lab.test", None)
    assert "notify_user is not a list of addresses" in message.get_content()


def test_a_users_text_stays_in_the_body(access, relay):
    texts = dict.fromkeys(("HoldReason", "Cmd", "Arguments", "JobBatchName"), FORGERY)
    access.do({1: about(Event.HELD), 2: about(Event.HELD, Iwd="/" + "long" * 1000, **texts)})
    (_, plain), (recipients, message) = relay.mail
    assert (recipients, message.keys()) == (["ana@lab.test"], plain.keys())
    assert message.get_content().count("RCPT TO:<eve@lab.test>") == 4


def test_a_small_job_cannot_make_a_huge_mail(access, relay):
    crowd = ",".join(f"u{number}@far.test" for number in range(101))
    access.do({1: about(NotifyUser=crowd, EmailAttributes="Cmd cmd CMD " * 1000)})
    [(recipients, message)] = relay.mail
    assert recipients == ["ana@lab.test"] and "more than 100 addresses" in message.get_content()
    assert message.get_content().lower().count("cmd = ") == 1


def test_the_pools_login_sends_only_so_much_to_others(access, serve, tls, monkeypatch):
    relay = serve(starttls=tls)
    relay.refusals = ["451 Later"]  # A retry is not counted.
    access.configure("SMTP_MAX_RECIPIENTS_PER_HOUR = 3")
    wanted = ["bo,cy", "ana", "di,ed", "ana,di", "ed"]
    rounds = [{id: about(NotifyUser=users)} for id, users in enumerate(wanted, 1)]

    def sent():
        relay.mail.clear()
        access.do(*rounds)
        return [",".join(to).replace("@lab.test", "") for to, _ in relay.mail]

    assert sent() == ["bo,cy", "ana", "ana", "ana,di", "ana"]
    assert "SMTP_MAX_RECIPIENTS_PER_HOUR" in relay.mail[-1][1].get_content()
    with monkeypatch.context() as patch:
        patch.setattr(sender, "HOUR_SECONDS", 0)
        assert sent() == wanted
    access.configure("SMTP_USER =")
    assert sent() == wanted


def test_mail_is_sent_once_however_often_its_task_comes(access, relay):
    access.do({1: about()}, {1: about(), 2: about(ProcId=3)})
    assert [message["Subject"].split()[2] for _, message in relay.mail] == ["7.2", "7.3"]


def test_a_busy_relay_is_tried_again_and_a_refusal_is_logged(access, relay, caplog):
    relay.refusals = ["550 Never", "451 Later", "451 Later"]
    access.do({1: about(), 2: about(ProcId=3)})
    assert [message["Subject"].split()[2] for _, message in relay.mail] == ["7.3"]
    assert "no mail about job 7.2: (550, b'Never')" in caplog.text


@pytest.mark.parametrize("others", ["", "cy,di"])
def test_only_a_greylisted_recipient_is_tried_again(access, relay, others):
    relay.recipient_refusals = {"bo@lab.test": ["450 Greylisted"] * 2, "di@lab.test": ["550 No"]}
    access.do({1: about(NotifyUser=f"bo,{others}")})
    assert [to for to, _ in relay.mail] == [["cy@lab.test"]] * bool(others) + [["bo@lab.test"]]


def test_a_mail_that_waits_keeps_no_other_back(access, relay):
    relay.recipient_refusals = {"bo@lab.test": ["450 Greylisted"]}
    access.do({1: about(NotifyUser="bo"), 2: about()})
    assert [to for to, _ in relay.mail] == [["ana@lab.test"], ["bo@lab.test"]]


@pytest.mark.parametrize("kind", ["starttls", "implicit"])
def test_a_login_goes_over_tls_with_the_hosts_full_name(access, serve, tls, kind, monkeypatch):
    relay = serve(**{kind: tls})
    if kind == "implicit":
        monkeypatch.setattr(smtp, "IMPLICIT_TLS_PORT", int(relay.address.partition(":")[2]))
    access.configure("FULL_HOSTNAME = head.lab.test")
    access.do({1: about()})
    assert (relay.logins, relay.sessions) == ([("pool", PASSWORD)], [("head.lab.test", True)])


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("no TLS", "localhost offers no STARTTLS"),
        ("TLS switched off", "the password is never sent without TLS"),
        ("another authority", "the certificate of localhost is not trusted"),
        ("another name", "Hostname mismatch"),
        ("readable file", "other users have access to the password"),
    ],
)
def test_the_password_is_kept_back(access, serve, tls, tmp_path, caplog, fault, said):
    if fault == "another authority":
        tls = certify(tmp_path / "other.pem")
    elif fault == "another name":
        tls = certify(tmp_path / "ca.pem", "other.test")
    elif fault == "TLS switched off":
        access.configure("SMTP_TLS = none")
    elif fault == "readable file":
        (tmp_path / "password").chmod(0o644)
    relay = serve(starttls=None if fault == "no TLS" else tls)
    access.do({1: about()})
    assert (relay.logins, relay.mail) == ([], [])
    assert said in caplog.text
    assert PASSWORD not in caplog.text


def test_a_wrong_password_is_logged(access, serve, tls, tmp_path, caplog):
    (tmp_path / "password").write_text("wrong")
    relay = serve(starttls=tls)
    access.do({1: about()})
    assert not relay.mail
    assert "no mail about job 7.2: (535" in caplog.text


@pytest.mark.parametrize("is_this_host", [True, False])
def test_only_the_hosts_own_relay_may_be_self_signed(
    access, serve, tmp_path, monkeypatch, is_this_host
):
    if not is_this_host:
        monkeypatch.setattr(smtp, "THIS_HOST", ())
    relay = serve(starttls=certify(tmp_path / "unknown.pem"))
    access.do({1: about()})
    assert len(relay.mail) == is_this_host


def test_a_mail_that_waits_outlives_a_restart(pool):
    with serve_relay() as relay:
        relay.refusals = ["451 Later"] * 100
        pool.configure(f"SMTP_SERVER = {relay.address}")
        pool.wait_gone(pool.submit("executable = /bin/true\nnotification = always\nqueue"))
        until(lambda: "will try again" in (pool.home / "log/access.log").read_text())
        pool.run("kuntur", "down")
        relay.refusals.clear()
        pool.run("kuntur", "up")
        until(lambda: relay.mail, "the mail")
