"""`grid_resource = ec2`, against moto on loopback."""

import base64
import contextlib
import re
import threading
from urllib.parse import parse_qs

import pytest
from pools import Pool, until
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response


class Cloud:
    def __init__(self):
        import boto3
        from moto.moto_server.werkzeug_app import create_backend_app

        self._moto = create_backend_app("ec2")
        self.requests = []  # For RunInstances.
        self.failure = None  # A status and a code, for every request of the pool's.
        self.may_answer = threading.Event()
        self.may_answer.set()
        self.server = make_server("127.0.0.1", 0, self._serve, threaded=True)
        self.url = f"http://127.0.0.1:{self.server.port}"
        self.client = boto3.Session("tester", "secret", None, "us-east-1").client(
            "ec2", endpoint_url=self.url
        )
        threading.Thread(target=self.server.serve_forever, args=[0.02], daemon=True).start()

    @Request.application
    def _serve(self, request):
        if self.failure and "=KEYID/" in request.headers["Authorization"]:
            error = f"<Error><Code>{self.failure[1]}</Code><Message>No</Message></Error>"
            return Response(f"<Response><Errors>{error}</Errors></Response>", self.failure[0])
        body = request.get_data()
        answer = self._moto.test_client().post(self.url, data=body, headers=dict(request.headers))
        if (query := parse_qs(body.decode()))["Action"] == ["RunInstances"]:
            self.requests.append(query)
            self.may_answer.wait(60)
        return Response(answer.data, answer.status)

    def instance(self, id):
        return self.client.describe_instances(InstanceIds=[id])["Reservations"][0]["Instances"][0]


@pytest.fixture(scope="module")
def cloud():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        patch.setenv("MOTO_EC2_LOAD_DEFAULT_AMIS", "false")
        cloud = Cloud()
        yield cloud
        cloud.server.shutdown()


@pytest.fixture(scope="module")
def pool(tmp_path_factory, cloud):
    with contextlib.closing(Pool(tmp_path_factory.mktemp("ec2"), "NUM_CPUS = 0\n")) as pool:
        assert pool.env["AWS_EC2_METADATA_DISABLED"] == "true"
        pool.write("id", "\ufeffKEYID\r\n")
        pool.write("key", "secret\n")
        pool.job = f"""
            universe = grid
            grid_resource = ec2 {cloud.url}
            executable = my-instance
            ec2_access_key_id = id
            ec2_secret_access_key = key
            ec2_ami_id = ami-12345678
            log = $(Cluster).log
        """
        yield pool


def story(pool, job, last):
    def codes():
        return [code for code, _, _ in pool.events(f"{job}.log")]

    return until(lambda: last in codes() and codes())


def test_an_instance_is_made_as_described_and_its_end_ends_the_job(pool, cloud):
    address = cloud.client.allocate_address()["PublicIp"]
    volume = cloud.client.create_volume(AvailabilityZone="us-east-1b", Size=1)["VolumeId"]
    pool.write("data", b" and more")
    job = pool.submit(
        f"""{pool.job}
        ec2_instance_type = t3.small
        ec2_availability_zone = us-east-1b
        ec2_keypair_file = new.pem
        ec2_user_data = some
        ec2_user_data_file = data
        ec2_tag_Team = sea
        ec2_parameter_names = Monitoring.Enabled
        ec2_parameter_Monitoring_Enabled = true
        ec2_spot_price = 0.1
        ec2_elastic_ip = {address}
        ec2_ebs_volumes = {volume}:/dev/sdf
        queue
        """
    )
    ad = pool.wait_status(job, 2)
    id, request = ad["EC2InstanceName"], cloud.requests[-1]
    assert re.fullmatch(f"ec2 {cloud.url} {request['ClientToken'][0]} {id}", ad["GridJobId"])
    assert base64.b64decode(request["UserData"][0]) == b"some and more"
    assert request["Monitoring.Enabled"] == ["true"]
    assert request["InstanceMarketOptions.SpotOptions.MaxPrice"] == ["0.1"]
    until(lambda: volume in str(cloud.instance(id)["BlockDeviceMappings"]))
    instance = cloud.instance(id)
    assert (instance["InstanceType"], instance["PublicIpAddress"]) == ("t3.small", address)
    assert {"Key": "Team", "Value": "sea"} in instance["Tags"]
    assert instance["KeyName"] == cloud.client.describe_key_pairs()["KeyPairs"][0]["KeyName"]
    assert (pool.work / "new.pem").stat().st_mode & 0o777 == 0o600
    cloud.client.stop_instances(InstanceIds=[id])
    assert pool.wait_gone(job)[0]["ExitCode"] == 0
    assert cloud.instance(id)["State"]["Name"] == "terminated"
    assert not cloud.client.describe_key_pairs()["KeyPairs"]
    assert story(pool, job, 5) == [0, 27, 1, 5]


def test_a_kill_before_the_answer_makes_one_instance_and_removal_outlasts_an_outage(pool, cloud):
    cloud.requests.clear()
    cloud.may_answer.clear()
    job = pool.submit(f"{pool.job}\nqueue")
    until(lambda: cloud.requests)
    pool.kill("runner")
    cloud.may_answer.set()
    id = pool.wait_status(job, 2)["EC2InstanceName"]
    cloud.failure = 503, "Unavailable"
    story(pool, job, 26)
    pool.run("condor_rm", job)
    pool.run("kuntur", "down")
    assert "being cancelled" in pool.run("kuntur", "why", job)
    assert cloud.instance(id)["State"]["Name"] == "running"
    cloud.failure = None
    pool.wait_gone(job)
    assert (cloud.instance(id)["State"]["Name"], len(cloud.requests)) == ("terminated", 1)
    assert story(pool, job, 9) in ([0, 27, 1, 26, 9], [0, 27, 1, 26, 25, 9])


def test_a_job_waits_for_its_service_and_is_held_if_refused(pool, cloud):
    cloud.failure = 503, "Unavailable"
    waits, leaves = (pool.submit(f"{pool.job}\nqueue") for _ in range(2))
    story(pool, waits, 26)
    assert "cannot be reached" in pool.run("kuntur", "why", waits)
    pool.run("condor_rm", leaves)
    pool.wait_gone(leaves)
    cloud.failure = None
    assert story(pool, waits, 1) == [0, 26, 25, 27, 1]
    pool.run("condor_rm", waits)
    pool.wait_gone(waits)
    cloud.failure = 401, "AuthFailure"
    assert "AuthFailure" in pool.wait_status(pool.submit(f"{pool.job}\nqueue"), 5)["HoldReason"]
    cloud.failure = None


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("gce_image = x", "gce_image is not implemented"),
        ("azure_size = x", "azure_size is not implemented"),
        ("grid_resource = batch slurm me@there", "batch slurm me@there is not implemented"),
        ("ec2_access_key_id = none", "none does not exist"),
        ("batch_extra_submit_args = '", "cannot be split"),
    ],
)
def test_what_cannot_run_is_refused(pool, line, said):
    pool.write("job.sub", f"{pool.job}\nexecutable = /bin/true\n{line}\nqueue")
    assert said in pool.attempt("condor_submit", "job.sub").stderr
