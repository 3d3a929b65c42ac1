"""The submit commands for a job's names, mail, accounting, credentials and workflow."""

import re

from kuntur.config.settings import submit as settings
from kuntur.errors import KunturError
from kuntur.submit.command import Command, Section
from kuntur.submit.job import Job
from kuntur.submit.kinds import (
    BOOLEAN,
    COUNT,
    EXPRESSION,
    LABEL,
    NAMES,
    PATH,
    POSITIVE,
    TEXT,
    choice,
    names_in,
    read_boolean,
    textual,
)

NICE_GROUP = "nice-user"
NOTIFICATION = choice({"Never": 0, "Always": 1, "Complete": 2, "Error": 3, "Start": 4})


def _one_word(text: str) -> str:
    if len(text.split()) > 1:
        raise KunturError(f"{text!r} has a space in it", "write one word")
    return text


def _job_ids(text: str) -> str:
    ids = names_in(text)
    if wrong := [id for id in ids if not re.fullmatch(r"[0-9]{1,12}(\.[0-9]{1,12})?", id)]:
        raise KunturError(
            f"{wrong[0]!r} is not a job id", "write a cluster, as 12, or a job, as 12.3"
        )
    return ",".join(ids)


WORD = textual("name", _one_word)
JOB_IDS = textual("job ids", _job_ids)

SECTIONS = (
    Section(
        "Names and mail",
        Command("batch_name", "JobBatchName", LABEL, "`condor_q` groups jobs by this name."),
        Command("batch_id", "JobBatchId", LABEL, "Groups the job with another cluster."),
        Command(
            "description",
            "JobDescription",
            TEXT,
            "Text that is shown in place of the job's command.",
        ),
        Command("project_name", "ProjectName", TEXT, "A label for queries and the site's rules."),
        Command("notification", "JobNotification", NOTIFICATION, "When to send mail."),
        Command("notify_user", "NotifyUser", TEXT, "The address to send mail to."),
        Command(
            "email_attributes",
            "EmailAttributes",
            NAMES,
            "Attributes of the job to list in the mail.",
        ),
    ),
    Section(
        "Accounts",
        Command(
            "accounting_group",
            "AcctGroup",
            WORD,
            "The accounting group that the job's usage counts against.",
            "AccountingGroup",
        ),
        Command(
            "accounting_group_user",
            "AcctGroupUser",
            WORD,
            "The user that the job's usage counts against.",
        ),
        Command(
            "nice_user",
            "",
            BOOLEAN,
            "Run the job only when no other user wants the slot.",
            "NiceUser",
        ),
        Command(
            "run_as_owner",
            "RunAsOwner",
            BOOLEAN,
            "In a shared pool, set it to false to run the job under a dedicated account and not "
            "under yours.",
        ),
        Command(
            "load_profile",
            "LoadProfile",
            BOOLEAN,
            "It is accepted but not needed: on Windows a job always has a profile.",
        ),
    ),
    Section(
        "Logins",
        Command("primary_unix_group", "PrimaryUnixGroup", TEXT, "The group to run as."),
        support="warned",
    ),
    Section(
        "Credentials",
        Command(
            "x509userproxy",
            "x509userproxy",
            PATH,
            "An X.509 proxy certificate to send with the job.",
        ),
        Command(
            "use_x509userproxy",
            "",
            BOOLEAN,
            "Send the proxy certificate that X509_USER_PROXY names.",
        ),
        Command(
            "delegate_job_GSI_credentials_lifetime",
            "DelegateJobGSICredentialsLifetime",
            COUNT,
            "Seconds for which the job's copy of the proxy is valid.",
            support="warned",
        ),
        Command(
            "scitokens_file", "ScitokensFile", PATH, "A file with a token to send with the job."
        ),
        Command(
            "use_scitokens",
            "",
            TEXT,
            "Send the token in scitokens_file, or else the one in BEARER_TOKEN_FILE.",
            "use_scitoken",
        ),
        Command(
            "use_oauth_services",
            "OAuthServicesNeeded",
            NAMES,
            "The OAuth services whose tokens are sent with the job.",
            "UseOAuthServices",
        ),
        Command(
            "<name>_oauth_permissions",
            "",
            TEXT,
            "The scopes of a service's token.",
            support="warned",
        ),
        Command(
            "<name>_oauth_resource",
            "",
            TEXT,
            "The audience of a service's token.",
            support="warned",
        ),
        Command(
            "<name>_oauth_permissions_<handle>",
            "",
            TEXT,
            "Send the service's token that is stored under this handle, whatever its scopes.",
        ),
        Command(
            "<name>_oauth_resource_<handle>",
            "",
            TEXT,
            "Send the service's token that is stored under this handle, whatever its audience.",
        ),
    ),
    Section(
        "Workflows",
        Command("jobset", "JobSetName", LABEL, "The job set that the job joins."),
        Command("run_after", "RunAfter", JOB_IDS, "Wait until these jobs or clusters succeed."),
        Command(
            "max_failures",
            "MaxFailures",
            POSITIVE,
            "Remove the cluster when this many of its jobs have failed.",
        ),
        Command("dag_node_name", "DAGNodeName", TEXT, "The job's node in the workflow."),
        Command("dagman_job_id", "DAGManJobId", COUNT, "The cluster id of the workflow's own job."),
        Command(
            "keep_claim_idle",
            "KeepClaimIdle",
            EXPRESSION,
            "It is accepted but not needed: a workflow's next job is matched at once, so no slot "
            "is kept for it.",
        ),
    ),
)


def notification(job: Job) -> None:
    if not job.has("JobNotification"):
        default = job.config[settings.JOB_DEFAULT_NOTIFICATION]
        job.set("JobNotification", NOTIFICATION.convert(default, job))
    elif job.attribute("JobNotification") != "0" and not job.context.setting("SMTP_SERVER"):
        job.warn("notification", "no mail will be sent, since the pool has no SMTP_SERVER setting")
    if (address := job.string("NotifyUser")).lower() in ("never", "false"):
        job.warn(
            "notify_user", f"mail goes to a user {address}; did you mean notification = never?"
        )


def accounting(job: Job) -> None:
    group, user = job.string("AcctGroup"), job.string("AcctGroupUser")
    if read_boolean(job.text("nice_user") or "false"):
        if group and group != NICE_GROUP:
            job.warn("nice_user", f"the job has the priority of its accounting_group {group}")
        group = group or NICE_GROUP
        job.default("MaxJobRetirementTime", "0")
    if group:
        user = user or job.context.user
        job.set_string("AcctGroup", group)
    if user:
        job.set_string("AcctGroupUser", user)
        job.set_string("AccountingGroup", f"{group}.{user}" if group else user)


def proxy(job: Job) -> None:
    path = job.string("x509userproxy")
    if not path and read_boolean(job.text("use_x509userproxy") or "false"):
        path = _named_by_variable(job, "X509_USER_PROXY", "x509userproxy")
        job.set_string("x509userproxy", path)
    if path and not job.files.can_read(path):
        raise job.error("x509userproxy", f"cannot read the proxy {path}", "make a new proxy")


def token(job: Job) -> None:
    use = job.text("use_scitokens")
    if use is None:
        return
    if use.lower() == "auto":
        wanted = job.has("ScitokensFile") or "BEARER_TOKEN_FILE" in job.context.environment
    else:
        wanted = read_boolean(use)
    if not wanted:
        job.set("ScitokensFile", None)
    elif not job.has("ScitokensFile"):
        path = _named_by_variable(job, "BEARER_TOKEN_FILE", "scitokens_file")
        job.set_string("ScitokensFile", path)


def token_handles(job: Job) -> None:
    """List each OAuth service once for each of its tokens, as `service*handle`."""
    needed = []
    for service in names_in(job.string("OAuthServicesNeeded")):
        pattern = rf"(?i){re.escape(service)}_oauth_(?:permissions|resource)(?:_(\w+))?"
        found = filter(None, (re.fullmatch(pattern, name) for name in job.names.values()))
        handles = sorted({match[1] or "" for match in found}) or [""]
        needed += [f"{service}*{handle}" if handle else service for handle in handles]
    if needed:
        job.set_string("OAuthServicesNeeded", ",".join(needed))


def _named_by_variable(job: Job, variable: str, command: str) -> str:
    if not (name := job.context.environment.get(variable)):
        raise KunturError("no file is named for the credential", f"set {command} or {variable}")
    return job.path(name)
