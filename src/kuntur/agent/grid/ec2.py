"""`grid_resource = ec2 URL`: the job is an instance, and ends when that shuts down."""

import re
import threading
from functools import lru_cache
from typing import Any

from kuntur.agent.grid import ec2_request
from kuntur.agent.grid.service import RemoteStatus, Service, UnavailableError, exited, failed
from kuntur.classad import Ad
from kuntur.errors import KunturError
from kuntur.host.clock import uptime

CALL_SECONDS = 20
VISIBLE_SECONDS = 300  # EC2 may take minutes to list a new instance.
OVER = ("stopped", "terminated")
TRANSIENT = re.compile(
    "RequestLimitExceeded|Throttl|Unavailable|Internal|InvalidInstanceID.NotFound"
)

_client_lock = threading.Lock()


class RefusedError(KunturError):
    """EC2 has refused a request. `code` is its error code."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(f"EC2 says: {message} ({code})")
        self.code = code


class Ec2(Service):
    """One attempt to run a job as an EC2 instance, which is found by a tag."""

    longest_pause = 120

    def __init__(self, job: Ad, name: str, id: str) -> None:
        super().__init__(job, name, id)
        self._url = job.string("GridResource").split()[-1]
        self._seen = uptime()
        self._key_file = "" if job.string("EC2KeyPair") else job.string("EC2KeyPairFile")

    @property
    def prefix(self) -> str:
        return f"ec2 {self._url}"

    def _call(self, operation: str, **parameters: object) -> Any:
        """Call EC2's API. A transient failure raises UnavailableError."""
        try:
            from botocore import exceptions
        except ImportError:
            raise KunturError("botocore is missing", "install kuntur[ec2] on this host") from None
        named = re.search(r"//ec2[\w-]*\.([\w-]+)\.(amazonaws|api\.aws)", self._url)
        region = named[1] if named else self.job.string("AWSRegion", "us-east-1")
        keys = [_key(self.job.string(name)) for name in ("EC2AccessKeyId", "EC2SecretAccessKey")]
        token = _key(path) if (path := self.job.string("EC2SessionToken")) else None
        try:
            with _client_lock:
                client = _client(self._url, region, *keys, token)
            return getattr(client, operation)(**parameters)
        except exceptions.ClientError as error:
            said = error.response["Error"]
            refusal = RefusedError(said.get("Code", ""), said.get("Message", ""))
            status = error.response["ResponseMetadata"].get("HTTPStatusCode", 0)
            is_transient = status >= 500 or TRANSIENT.search(refusal.code)
            raise (UnavailableError(refusal.cause) if is_transient else refusal) from None
        except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
            raise UnavailableError(str(error)) from None
        except exceptions.BotoCoreError as error:
            raise KunturError(str(error)) from None

    def _instances(self) -> list[Any]:
        filters = [{"Name": f"tag:{ec2_request.TAG}", "Values": [self.name]}]
        found = []
        more: dict[str, str] = {}
        while True:  # With a filter, even a page before the last can be empty.
            page = self._call("describe_instances", Filters=filters, **more)
            found += [one for batch in page["Reservations"] for one in batch["Instances"]]
            if not page.get("NextToken"):
                return found
            more = {"NextToken": page["NextToken"]}

    def check(self) -> None:
        ec2_request.describe(self.job, self.name)
        self._instances()

    def poll(self, max_age: float) -> RemoteStatus | None:
        if instances := self._instances():
            self._seen = uptime()
            return _status_of(instances[0])
        if not self.id:
            return None
        if uptime() < self._seen + VISIBLE_SECONDS:
            return RemoteStatus(self.id, "pending")
        # EC2 forgets after an hour or so.
        return RemoteStatus(self.id, "terminated", True, exited(0))

    def submit(self) -> RemoteStatus:
        """Start the instance. EC2 makes one instance for all the requests with one ClientToken."""
        request = ec2_request.describe(self.job, self.name)
        if self._key_file:
            self._make_key()
            request["KeyName"] = self.name
        self._seen = uptime()
        instance = self._call("run_instances", **request)["Instances"][0]
        return RemoteStatus(instance["InstanceId"], instance["State"]["Name"])

    def _make_key(self) -> None:
        """Make the job's key pair. The private key is saved first, so that no kill can lose it."""
        try:
            self._call("describe_key_pairs", KeyNames=[self.name])
        except RefusedError as error:
            if error.code != "InvalidKeyPair.NotFound":
                raise
            public = ec2_request.write_new_key(self._key_file)
            self._call("import_key_pair", KeyName=self.name, PublicKeyMaterial=public)

    def attach_resources(self) -> None:
        if address := self.job.string("EC2ElasticIp"):
            found = self._call("describe_addresses", PublicIps=[address])["Addresses"][0]
            allocation = found.get("AllocationId")
            which = {"AllocationId": allocation} if allocation else {"PublicIp": address}
            if found.get("InstanceId") != self.id:
                self._call("associate_address", InstanceId=self.id, **which)
        for volume, device in ec2_request.pairs(self.job, "EC2ElasticBlockStorageVolumes"):
            found = self._call("describe_volumes", VolumeIds=[volume])["Volumes"][0]
            if all(one["InstanceId"] != self.id for one in found.get("Attachments", ())):
                self._call("attach_volume", InstanceId=self.id, VolumeId=volume, Device=device)

    def clear(self) -> bool:
        states = {one["InstanceId"]: one["State"]["Name"] for one in self._instances()}
        if self.id and not states and uptime() < self._seen + VISIBLE_SECONDS:
            states[self.id] = "pending"
        if alive := [id for id, state in states.items() if state != "terminated"]:
            self._call("terminate_instances", InstanceIds=alive)
        if self._key_file:
            self._call("delete_key_pair", KeyName=self.name)
        return True


def _status_of(instance: Any) -> RemoteStatus:
    state, reason = instance["State"]["Name"], instance.get("StateReason", {})
    facts = {
        "EC2InstanceName": instance["InstanceId"],
        "EC2RemoteVirtualMachineName": instance.get("PublicDnsName", ""),
        "EC2StatusReasonCode": reason.get("Code", ""),
    }
    remote = RemoteStatus(instance["InstanceId"], state, state != "pending", facts=facts)
    if state in OVER:
        is_asked = re.fullmatch(
            r"|Client\.(Instance|User)Initiated\w+", facts["EC2StatusReasonCode"]
        )
        said = reason.get("Message", "")
        remote.outcome = exited(0) if is_asked else failed(f"EC2 ended the instance: {said}")
    return remote


def _key(path: str) -> str:
    with open(path, encoding="utf-8-sig") as file:
        if key := file.read(1 << 16).strip():
            return key
    raise KunturError(f"{path} is empty", "put the key in it")


@lru_cache(maxsize=16)
def _client(url: str, region: str, id: str, secret: str, token: str | None) -> Any:
    """Make a botocore client. With its keys and mode given, it asks no metadata service."""
    from botocore.config import Config
    from botocore.session import Session

    config = Config(
        connect_timeout=CALL_SECONDS,
        read_timeout=CALL_SECONDS,
        retries={"total_max_attempts": 1},
        defaults_mode="standard",
    )
    client = Session().create_client(
        "ec2",
        region,
        endpoint_url=url,
        aws_access_key_id=id,
        aws_secret_access_key=secret,
        aws_session_token=token,
        config=config,
    )
    ec2_request.allow_raw_parameters(client)
    return client
