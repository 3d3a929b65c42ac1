"""Translates a job's ec2_* commands into the parameters of RunInstances."""

import os
import re
from typing import Any

from kuntur.classad import Ad
from kuntur.errors import KunturError

TAG = "KunturJob"
RAW = "KunturRawParameters"
MAX_USER_DATA = 16 << 10  # EC2's own limit.
KEY_BITS = 3072
# Attributes, and the place of each among the parameters.
PLACES = {
    "EC2AmiID": "ImageId",
    "EC2InstanceType": "InstanceType",
    "EC2KeyPair": "KeyName",
    "EC2VpcSubnet": "SubnetId",
    "EC2VpcIp": "PrivateIpAddress",
    "EC2AvailabilityZone": "Placement.AvailabilityZone",
    "EC2IamProfileArn": "IamInstanceProfile.Arn",
    "EC2IamProfileName": "IamInstanceProfile.Name",
}


def describe(job: Ad, name: str) -> dict[str, Any]:
    """Return the arguments of EC2's RunInstances for a job."""
    tags = {tag: job.string(f"EC2Tag{tag}") for tag in _names(job, "EC2TagNames")}
    tags = {"Name": job.string("Cmd")} | tags | {TAG: name}
    mappings = pairs(job, "EC2BlockDeviceMapping")
    request: dict[str, Any] = {
        "MinCount": 1,
        "MaxCount": 1,
        "ClientToken": name,
        "SecurityGroups": _names(job, "EC2SecurityGroups"),
        "SecurityGroupIds": _names(job, "EC2SecurityIDs"),
        "UserData": _user_data(job),
        "BlockDeviceMappings": [{"VirtualName": v, "DeviceName": d} for v, d in mappings],
        "TagSpecifications": [
            {"ResourceType": "instance", "Tags": [{"Key": k, "Value": v} for k, v in tags.items()]}
        ],
        RAW: {
            parameter: job.string(f"EC2Param_{parameter.replace('.', '_')}")
            for parameter in _names(job, "EC2ParamNames")
        },
    }
    for attribute, place in PLACES.items():
        outer, _, inner = place.rpartition(".")
        if text := job.string(attribute):
            (request.setdefault(outer, {}) if outer else request)[inner] = text
    if price := job.string("EC2SpotPrice"):
        request["InstanceMarketOptions"] = {
            "MarketType": "spot",
            "SpotOptions": {"MaxPrice": price},
        }
    pairs(job, "EC2ElasticBlockStorageVolumes")  # Find a mistake before anything is paid.
    return {key: value for key, value in request.items() if value}


def _names(job: Ad, attribute: str) -> list[str]:
    return re.findall(r"[^\s,]+", job.string(attribute))


def pairs(job: Ad, attribute: str) -> list[tuple[str, str]]:
    """Parse an attribute that lists NAME:DEVICE items."""
    items = [item.partition(":") for item in _names(job, attribute)]
    if not all(name and device for name, _, device in items):
        raise KunturError(f"{attribute} is malformed", "write NAME:DEVICE, with commas between")
    return [(name, device) for name, _, device in items]


def _user_data(job: Ad) -> bytes:
    data = job.string("EC2UserData").encode()
    if path := job.string("EC2UserDataFile"):
        with open(path, "rb") as file:
            data += file.read(MAX_USER_DATA + 1)
    if len(data) > MAX_USER_DATA:
        raise KunturError(f"the user data is over EC2's {MAX_USER_DATA} bytes", "shorten it")
    return data


def allow_raw_parameters(client: Any) -> None:
    """Let the client send ec2_parameter_*. They have the names of EC2's query API, which botocore
    does not accept."""

    def set_aside(params: dict[str, Any], context: dict[str, Any], **_: object) -> None:
        context[RAW] = params.pop(RAW, {})

    def add(params: dict[str, Any], context: dict[str, Any], **_: object) -> None:
        params["body"] = context[RAW] | params["body"]

    client.meta.events.register("provide-client-params.ec2.RunInstances", set_aside)
    client.meta.events.register("before-call.ec2.RunInstances", add)


def write_new_key(path: str) -> bytes:
    """Write a new private key to `path`, and return the public key."""
    from cryptography.hazmat.primitives import serialization as forms
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(65537, KEY_BITS)
    text = key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.OpenSSH, forms.NoEncryption())
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        os.fchmod(file.fileno(), 0o600)
        file.write(text)
    return key.public_key().public_bytes(forms.Encoding.OpenSSH, forms.PublicFormat.OpenSSH)
