import pytest
from smtp import serve_relay

from kuntur.access.courier import mail
from kuntur.classad import unparse
from kuntur.model.access_protocol import Notify
from kuntur.model.codes import Event

JOB = {"ClusterId": 7, "ProcId": 2, "Owner": "ana", "Cmd": "/bin/sim", "ExitCode": 3}
FORGERY = "x\r\nBcc: eve@lab.test\r\n\r\n.\r\nRCPT TO:<eve@lab.test>\r\n"


@pytest.fixture
def relay(tmp_path, monkeypatch):
    monkeypatch.setattr(mail, "RETRY_SECONDS", (0.01, 0.01, 0))
    with serve_relay() as relay:
        settings = (
            f"SMTP_SERVER = {relay.address}\nEMAIL_DOMAIN = lab.test\nMAIL_FROM = pool@lab.test"
        )
        (tmp_path / "pool.conf").write_text(settings)
        yield relay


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
    "address", [FORGERY, "bo\nBcc:eve", "=?utf-8?q?x=0ABcc:eve?=@a", "Bo <bo@a>", "bo@a;eve@b"]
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


def test_mail_is_sent_once_across_a_crash(access, relay):
    access.do({1: about()})
    access.crash()
    access.do({1: about(), 2: about(ProcId=3)})
    assert [message["Subject"].split()[2] for _, message in relay.mail] == ["7.2", "7.3"]


def test_a_busy_relay_is_tried_again_and_a_refusal_is_logged(access, relay, caplog):
    relay.refusals = ["550 Never", "451 Later", "451 Later"]
    access.do({1: about(), 2: about(ProcId=3)})
    assert [message["Subject"].split()[2] for _, message in relay.mail] == ["7.3"]
    assert "no mail about job 7.2: (550, b'Never')" in caplog.text
