"""The commands of the java, parallel, vm and grid universes, and what each universe needs."""

from kuntur.classad import quote
from kuntur.errors import KunturError
from kuntur.model.codes import Universe
from kuntur.submit import words
from kuntur.submit.command import Command, Need, Section
from kuntur.submit.job import Job
from kuntur.submit.kinds import (
    BOOLEAN,
    FILE,
    FILES,
    LABEL,
    MIB,
    PATH,
    POSITIVE,
    TEXT,
    Kind,
    choice,
    files_in,
    size,
)
from kuntur.submit.subjects import containers, grid, vm
from kuntur.submit.subjects.parallel import check_parallel
from kuntur.submit.subjects.program import UNIVERSE, grid_type, in_universe

NEEDED_BY_GRID_TYPE = {
    **dict.fromkeys(("batch", "slurm", "pbs", "sge", "lsf", "condor", "arc"), ""),
    "ec2": "ec2_access_key_id ec2_secret_access_key ec2_ami_id",
    "gce": "gce_image gce_machine_type",
    "azure": "azure_image azure_location azure_size azure_admin_username azure_admin_key",
}
LISTED_BY_NAME = {
    "ec2_tag_": "EC2TagNames",
    "ec2_parameter_": "EC2ParamNames",
    "cloud_label_": "CloudLabelNames",
}
IN_PARALLEL = Need(
    "universe = parallel",
    lambda job: (
        job.value("JobUniverse") == Universe.PARALLEL or job.value("WantParallelScheduling") is True
    ),
)
KEY = Kind("file", lambda text, job: quote(text if text == "FROM INSTANCE" else job.path(text)))

SECTIONS = (
    Section(
        "Parallel jobs",
        Command(
            "WantParallelScheduling",
            "WantParallelScheduling",
            BOOLEAN,
            "Start the cluster's jobs together.",
        ),
        Command(
            "machine_count",
            "MaxHosts",
            POSITIVE,
            "The number of nodes. Each gets a slot, and they start together.",
            *("MachineCount", "node_count", "NodeCount"),
            need=IN_PARALLEL,
            named_by_attribute=False,
        ),
    ),
    Section(
        "Java",
        Command("jar_files", "JarFiles", FILES, "JAR files for the class path."),
        Command(
            "java_vm_args",
            "",
            TEXT,
            "Options for the Java virtual machine.",
            *("java_vm_arguments", "java_vm_arguments2"),
        ),
        need=in_universe(Universe.JAVA),
    ),
    Section(
        "Virtual machines",
        Command("vm_type", "JobVMType", choice({"kvm": "kvm", "xen": "xen"}), "The hypervisor."),
        Command("vm_memory", "JobVMMemory", size(MIB), "The virtual machine's memory."),
        Command("vm_vcpus", "JobVM_VCPUS", POSITIVE, "The virtual machine's number of cores."),
        Command(
            "vm_disk",
            "VMPARAM_vm_Disk",
            TEXT,
            "The virtual machine's disks, each as `file:device:permission`.",
        ),
        Command(
            "vm_checkpoint",
            "JobVMCheckpoint",
            BOOLEAN,
            "Save the virtual machine's state when the job is evicted.",
        ),
        Command("vm_networking", "JobVMNetworking", BOOLEAN, "Give the virtual machine a network."),
        Command(
            "vm_networking_type",
            "JobVMNetworkingType",
            TEXT,
            "The kind of network. Only `nat` and `user` are implemented.",
        ),
        Command("vm_macaddr", "JobVM_MACADDR", TEXT, "The virtual machine's MAC address."),
        Command("vm_vnc", "JobVMVNCConsole", BOOLEAN, "Give the virtual machine a VNC console."),
        Command("vm_no_output_vm", "VMPARAM_No_Output_VM", BOOLEAN, "Do not copy the disks back."),
        need=in_universe(Universe.VM),
    ),
    Section(
        "Xen",
        Command("xen_kernel", "VMPARAM_Xen_Kernel", TEXT, "A kernel file, or `included`."),
        Command("xen_initrd", "VMPARAM_Xen_Initrd", TEXT, "The kernel's RAM disk."),
        Command("xen_root", "VMPARAM_Xen_Root", TEXT, "The kernel's root device."),
        Command(
            "xen_kernel_params", "VMPARAM_Xen_Kernel_Params", LABEL, "The kernel's command line."
        ),
        support="refused",
    ),
    Section(
        "Slurm and EC2",
        Command(
            "grid_resource",
            "GridResource",
            TEXT,
            "Where the job runs: `batch slurm`, or `ec2` and a URL.",
        ),
        Command("batch_queue", "BatchQueue", TEXT, "The Slurm partition."),
        Command("batch_project", "BatchProject", TEXT, "The Slurm account to charge."),
        Command(
            "batch_runtime", "BatchRuntime", grid.RUNTIME, "The time limit in Slurm, in seconds."
        ),
        Command(
            "batch_extra_submit_args", "BatchExtraSubmitArgs", TEXT, "More options for `sbatch`."
        ),
        Command(
            "remote_initialdir",
            "RemoteIwd",
            FILE,
            "The job's working directory on the other system.",
        ),
        Command(
            "ec2_access_key_id",
            "EC2AccessKeyId",
            KEY,
            "The file with the access key's id.",
            named_by_attribute=False,
        ),
        Command(
            "ec2_secret_access_key",
            "EC2SecretAccessKey",
            KEY,
            "The file with the secret access key.",
            named_by_attribute=False,
        ),
        Command("ec2_ami_id", "EC2AmiID", TEXT, "The instance's image (AMI)."),
        Command("ec2_instance_type", "EC2InstanceType", TEXT, "The instance's type."),
        Command(
            "ec2_availability_zone",
            "EC2AvailabilityZone",
            TEXT,
            "The instance's availability zone.",
        ),
        Command(
            "ec2_block_device_mapping",
            "EC2BlockDeviceMapping",
            TEXT,
            "The instance's block devices.",
        ),
        Command(
            "ec2_ebs_volumes", "EC2ElasticBlockStorageVolumes", TEXT, "The instance's EBS volumes."
        ),
        Command("ec2_elastic_ip", "EC2ElasticIp", TEXT, "The instance's public IP address."),
        Command(
            "ec2_iam_profile_arn", "EC2IamProfileArn", TEXT, "The instance's IAM profile, by ARN."
        ),
        Command(
            "ec2_iam_profile_name",
            "EC2IamProfileName",
            TEXT,
            "The instance's IAM profile, by name.",
        ),
        Command(
            "ec2_keypair",
            "EC2KeyPair",
            TEXT,
            "The name of an existing SSH key pair.",
            "ec2_key_pair",
        ),
        Command(
            "ec2_keypair_file",
            "EC2KeyPairFile",
            PATH,
            "Make a new SSH key pair, and save it in this file.",
            "ec2_key_pair_file",
        ),
        Command("ec2_security_groups", "EC2SecurityGroups", TEXT, "Security groups, by name."),
        Command("ec2_security_ids", "EC2SecurityIDs", TEXT, "Security groups, by id."),
        Command("ec2_spot_price", "EC2SpotPrice", TEXT, "The highest price for a spot instance."),
        Command("ec2_user_data", "EC2UserData", TEXT, "User data for the instance."),
        Command(
            "ec2_user_data_file", "EC2UserDataFile", PATH, "A file with user data for the instance."
        ),
        Command("ec2_vpc_ip", "EC2VpcIp", TEXT, "The instance's private IP address."),
        Command("ec2_vpc_subnet", "EC2VpcSubnet", TEXT, "The instance's subnet."),
        Command(
            "ec2_tag_names",
            "EC2TagNames",
            TEXT,
            "The names of the tags, in their exact letter case.",
        ),
        Command("ec2_tag_<name>", "EC2Tag<name>", TEXT, "The value of one tag of the instance."),
        Command(
            "ec2_parameter_names",
            "EC2ParamNames",
            TEXT,
            "The names of the parameters, exactly as EC2 spells them.",
        ),
        Command("ec2_parameter_<name>", "EC2Param_<name>", TEXT, "One parameter of the request."),
        need=in_universe(Universe.GRID),
    ),
    Section(
        "Other grids and clouds",
        Command("arc_application", "ArcApplication", TEXT, "XML for the application."),
        Command("arc_data_staging", "ArcDataStaging", TEXT, "XML for staging data."),
        Command("arc_resources", "ArcResources", TEXT, "XML for resources."),
        Command("arc_rte", "ArcRte", TEXT, "Runtime environments."),
        Command(
            "cloud_label_names",
            "CloudLabelNames",
            TEXT,
            "The names of the labels, in their exact letter case.",
        ),
        Command(
            "cloud_label_<name>",
            "CloudLabel<name>",
            TEXT,
            "The value of one label of the instance.",
        ),
        Command("gce_auth_file", "GceAuthFile", PATH, "The file with the credentials."),
        Command("gce_account", "GceAccount", TEXT, "The account to use from gce_auth_file."),
        Command("gce_image", "GceImage", TEXT, "The image."),
        Command("gce_machine_type", "GceMachineType", TEXT, "The kind of instance."),
        Command(
            "gce_metadata", "GceMetadata", FILES, "The instance's metadata, as `name=value` pairs."
        ),
        Command(
            "gce_metadata_file", "GceMetadataFile", PATH, "A file with the instance's metadata."
        ),
        Command(
            "gce_preemptible",
            "GcePreemptible",
            BOOLEAN,
            "Use a cheaper instance that may be preempted.",
        ),
        Command("gce_json_file", "GceJsonFile", PATH, "More fields for the request."),
        Command("azure_auth_file", "AzureAuthFile", PATH, "The file with the credentials."),
        Command("azure_image", "AzureImage", TEXT, "The image."),
        Command("azure_location", "AzureLocation", TEXT, "The region."),
        Command("azure_size", "AzureSize", TEXT, "The kind of instance."),
        Command(
            "azure_admin_username",
            "AzureAdminUsername",
            TEXT,
            "The administrator account to make on the instance.",
        ),
        Command(
            "azure_admin_key", "AzureAdminKey", TEXT, "The SSH key of the administrator account."
        ),
        support="refused",
    ),
    Section(
        "Jobs that are forwarded to another pool",
        Command(
            "remote_universe",
            "Remote_JobUniverse",
            UNIVERSE.kind,
            "The job's universe in the pool that it is forwarded to.",
        ),
        Command(
            "remote_grid_resource",
            "Remote_GridResource",
            TEXT,
            "The job's grid_resource in the pool that it is forwarded to.",
        ),
        support="warned",
    ),
)


def universe_specifics(job: Job) -> None:
    """Apply the checks and defaults of the job's universe."""
    universe = job.value("JobUniverse")
    if universe != Universe.VANILLA:
        job.default("KillSig", quote("SIGTERM"))
    if IN_PARALLEL.met(job):
        _require(job, "machine_count")
        check_parallel(job)
    job.default("MaxHosts", "1")
    job.set("MinHosts", job.attribute("MaxHosts") or "1")
    if isinstance(universe, int) and universe in _SPECIFICS:
        _SPECIFICS[Universe(universe)](job)


def _require(job: Job, commands: str) -> None:
    for command in commands.split():
        if not job.text(command, verbatim=True):
            raise job.error("universe", f"this kind of job needs {command}", f"add {command}")


def _parallel(job: Job) -> None:
    job.set("WantIOProxy", "true")
    job.set("JobRequiresSandbox", "true")


def _refuse_container(job: Job) -> None:
    if containers.names_singularity_image(job):
        cause = f"+SingularityImage cannot go with universe = {job.text('universe')}"
        raise job.error(containers.SINGULARITY_IMAGE, cause, "keep one of the two lines")
    for command in filter(job.text, ("container_image", "docker_image")):
        cause = f"{command} cannot go with universe = {job.text('universe')}"
        raise job.error(command, cause, "keep one of the two lines")


def _java(job: Job) -> None:
    _refuse_container(job)
    if not job.text("arguments", verbatim=True):
        fix = "make it the first of the arguments, as in: arguments = Main"
        raise job.error("universe", "the job does not name its main class", fix)
    _warn_about_java_mistakes(job)
    if text := job.text("java_vm_args", verbatim=True):
        value, new = words.read_arguments(text)
        job.set_string("JavaVMArguments" if new else "JavaVMArgs", value)
    if job.string("ShouldTransferFiles") != "NO":
        sent = map(job.string, ("TransferInput", "Cmd", "JarFiles"))
        job.set_string("TransferInput", ",".join(files_in(",".join(sent))))
        job.set_string("Cmd", "java")
        job.set("TransferExecutable", "false")


def _warn_about_java_mistakes(job: Job) -> None:
    if job.string("Cmd").endswith(".java"):
        job.warn("executable", "Java source is not compiled here; run javac, and name the class")
    first = (job.string("Arguments") or job.string("Args")).strip().partition(" ")[0]
    if first.startswith("-"):
        advice = "options for Java go in java_vm_args, and archives in jar_files"
    elif first.endswith((".class", ".jar", ".java")):
        advice = "write its name and not its file's, as in Main or my.package.Main"
    else:
        return
    job.warn("arguments", f"{first} will be taken for the main class; {advice}")


def _vm(job: Job) -> None:
    _refuse_container(job)
    _require(job, "vm_type vm_memory vm_disk")
    vm.describe(job)
    if job.string("JobVMType") == "xen":
        _require(
            job, "xen_kernel" if job.text("xen_kernel") == "included" else "xen_kernel xen_root"
        )


def _grid(job: Job) -> None:
    _refuse_container(job)
    _require(job, "grid_resource")
    if (kind := grid_type(job)) not in NEEDED_BY_GRID_TYPE:
        fix = "write `batch slurm`, or `ec2` and a URL"
        raise KunturError(f"grid_resource names no known kind of service: {kind}", fix)
    grid.check(job)
    _require(job, NEEDED_BY_GRID_TYPE[kind])
    for prefix, attribute in LISTED_BY_NAME.items():
        names = [name[len(prefix) :] for key, name in job.names.items() if key.startswith(prefix)]
        if names and not job.has(attribute):
            job.set_string(attribute, ",".join(names))


_SPECIFICS = {
    Universe.PARALLEL: _parallel,
    Universe.JAVA: _java,
    Universe.VM: _vm,
    Universe.GRID: _grid,
}
