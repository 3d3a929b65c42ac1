"""The submit commands for a job's standard streams, file transfer, checkpoints and event log."""

from kuntur.classad import quote
from kuntur.config.settings import submit as settings
from kuntur.errors import KunturError
from kuntur.host.system import portable
from kuntur.model.file_names import NULL
from kuntur.submit.command import Command, Section
from kuntur.submit.job import Job, Rule
from kuntur.submit.kinds import (
    BOOLEAN,
    COUNT,
    EXPRESSION,
    FILE,
    FILES,
    INTEGER,
    KIB,
    LABEL,
    MIB,
    PATH,
    TEXT,
    UNLESS_FALSE,
    Kind,
    choice,
    files_in,
    names_in,
    read_boolean,
    size,
    textual,
    unquote,
    url_scheme,
)

STREAMS = {"input": "In", "output": "Out", "error": "Err"}
SHOULD_TRANSFER = choice(
    {word: word for word in ("YES", "NO", "IF_NEEDED")},
    {"true": "YES", "always": "YES", "false": "NO", "never": "NO", "auto": "IF_NEEDED"},
)
WHEN = choice(
    {word: word for word in ("ON_EXIT", "ON_EXIT_OR_EVICT", "ON_SUCCESS", "NONE")},
    {"always": "ON_EXIT_OR_EVICT", "onexit": "ON_EXIT", "onsuccess": "ON_SUCCESS"},
)


def _pairs(text: str) -> str:
    text = unquote(text)
    for pair in text.replace("\\;", "").split(";"):
        if pair.strip() and "=" not in pair:
            raise KunturError(f"{pair.strip()!r} has no = sign", 'write "a = b; c = d"')
    return text


PAIRS = textual("`a = b; c = d`", _pairs)
INPUTS = Kind(
    "files", lambda text, job: FILES.convert(text, job) if files_in(text) else None, verbatim=True
)
CHECKS = Kind(
    "true, false, warn", lambda text, _: text if text.lower() == "warn" else str(read_boolean(text))
)

SECTIONS = (
    Section(
        "Standard streams",
        Command("input", "", FILE, "The file for the job's standard input.", "stdin"),
        Command("output", "", FILE, "The file for the job's standard output.", "stdout"),
        Command(
            "error",
            "",
            FILE,
            "The file for the job's standard error. It may be the same as `output`.",
            "stderr",
        ),
        Command(
            "stream_input",
            "StreamIn",
            BOOLEAN,
            "Read the input from the submit host while the job runs.",
        ),
        Command(
            "stream_output",
            "StreamOut",
            BOOLEAN,
            "Deliver standard output while the job writes it.",
        ),
        Command(
            "stream_error", "StreamErr", BOOLEAN, "Deliver standard error while the job writes it."
        ),
        Command(
            "transfer_input",
            "TransferIn",
            UNLESS_FALSE,
            "Set it to false if the `input` file is already on the machine.",
        ),
        Command(
            "transfer_output",
            "TransferOut",
            UNLESS_FALSE,
            "Set it to false to leave standard output on the machine.",
        ),
        Command(
            "transfer_error",
            "TransferErr",
            UNLESS_FALSE,
            "Set it to false to leave standard error on the machine.",
        ),
    ),
    Section(
        "File transfer",
        Command(
            "should_transfer_files",
            "ShouldTransferFiles",
            SHOULD_TRANSFER,
            "Whether files are copied to and from the machine. With IF_NEEDED, the default, they "
            "are copied only if the machine is in another file system domain.",
        ),
        Command(
            "when_to_transfer_output",
            "WhenToTransferOutput",
            WHEN,
            "When output files are copied back.",
        ),
        Command(
            "transfer_input_files",
            "TransferInput",
            INPUTS,
            "Files, directories and URLs to copy to the machine. `data/` means the contents of "
            "the directory `data`.",
            "TransferInputFiles",
            named_by_attribute=False,
        ),
        Command(
            "transfer_output_files",
            "TransferOutput",
            FILES,
            'Files and directories to copy back, or `""` for none. Wildcards are allowed. By '
            "default, all that the job made.",
            "TransferOutputFiles",
            named_by_attribute=False,
        ),
        Command(
            "transfer_output_remaps",
            "TransferOutputRemaps",
            PAIRS,
            "New names or places for output files.",
        ),
        Command(
            "preserve_relative_paths",
            "PreserveRelativePaths",
            BOOLEAN,
            "Keep the directories in the relative paths of transferred files.",
        ),
        Command(
            "output_destination", "OutputDestination", TEXT, "A URL to send all output files to."
        ),
        Command(
            "output_directory", "OutputDirectory", PATH, "A directory to put all output files in."
        ),
        Command(
            "transfer_plugins",
            "TransferPlugins",
            PAIRS,
            "The job's own transfer programs, by URL scheme.",
        ),
        Command(
            "max_transfer_input_mb",
            "MaxTransferInputMB",
            EXPRESSION,
            "Hold the job if its inputs are larger than this many MiB.",
        ),
        Command(
            "max_transfer_output_mb",
            "MaxTransferOutputMB",
            EXPRESSION,
            "Hold the job if its outputs are larger than this many MiB.",
        ),
        Command("aws_region", "AWSRegion", TEXT, "The region of `s3://` URLs."),
        Command(
            "aws_access_key_id_file",
            "EC2AccessKeyId",
            FILE,
            "The file with the access key's id, for `s3://` and `gs://` URLs.",
            *("s3_access_key_id_file", "gs_access_key_id_file"),
        ),
        Command(
            "aws_secret_access_key_file",
            "EC2SecretAccessKey",
            FILE,
            "The file with the secret access key.",
            *("s3_secret_access_key_file", "gs_secret_access_key_file"),
        ),
        Command(
            "manifest",
            "ManifestDesired",
            BOOLEAN,
            "Record the checksums of the job's files, and its environment.",
        ),
        Command(
            "manifest_dir",
            "ManifestDir",
            FILE,
            "The directory for the record that `manifest` makes.",
        ),
        Command(
            "disk_usage",
            "DiskUsage",
            size(KIB),
            "The first estimate of disk use. By default, the size of the inputs.",
        ),
        Command(
            "image_size",
            "ImageSize",
            size(KIB),
            "The first estimate of memory use. By default, the size of the program.",
        ),
        Command("skip_filechecks", "", CHECKS, "Queue the job even if its files are missing."),
    ),
    Section(
        "Checkpoints",
        Command(
            "checkpoint_exit_code",
            "SuccessCheckpointExitCode",
            INTEGER,
            "The exit code that asks for a checkpoint and a restart.",
        ),
        Command(
            "transfer_checkpoint_files",
            "TransferCheckpoint",
            FILES,
            "The files that make up a checkpoint.",
        ),
        Command(
            "erase_output_and_error_on_restart",
            "EraseOutputAndErrorOnRestart",
            BOOLEAN,
            "True to erase what earlier runs printed, and false to append to it. By default it is "
            "kept as `NAME.run1`.",
        ),
        Command(
            "checkpoint_destination",
            "CheckpointDestination",
            TEXT,
            "A URL to send checkpoints to.",
            support="warned",
        ),
    ),
    Section(
        "The event log",
        Command("log", "UserLog", PATH, "The file that records what happens to the job."),
        Command("dagman_log", "DAGManNodesLog", PATH, "A second log, which a workflow reads."),
        Command(
            "submit_event_notes", "SubmitEventNotes", TEXT, "A line of text for the submit event."
        ),
        Command(
            "submit_event_user_notes",
            "SubmitEventUserNotes",
            TEXT,
            "A second line of text for the submit event.",
        ),
        Command(
            "ulog_execute_attrs",
            "UserLogExecuteEventAttrs",
            TEXT,
            "Attributes of the slot to list in the execute event.",
        ),
        Command(
            "job_ad_information_attrs",
            "JobAdInformationAttrs",
            TEXT,
            "Attributes of the job to log after each event.",
        ),
        Command(
            "job_machine_attrs",
            "JobMachineAttrs",
            TEXT,
            "Attributes of the slot to copy into the job's ad.",
        ),
        Command(
            "job_machine_attrs_history_length",
            "JobMachineAttrsHistoryLength",
            COUNT,
            "The number of runs for which job_machine_attrs are kept.",
        ),
    ),
    Section(
        "More on files and logs",
        Command("log_xml", "UserLogUseXML", BOOLEAN, "Write the log as XML."),
        Command(
            "submit_event_notes_attrs",
            "SubmitEventNotesAttrs",
            TEXT,
            "Attributes to list in the submit event.",
        ),
        Command(
            "starter_log", "JobStarterLog", PATH, "The file for the machine's own log of the job."
        ),
        Command("starter_debug", "JobStarterDebug", LABEL, "The level of detail of starter_log."),
        Command(
            "skip_if_dataflow",
            "SkipIfDataflow",
            BOOLEAN,
            "Skip the job if its outputs are up to date.",
        ),
        Command(
            "public_input_files",
            "PublicInputFiles",
            FILES,
            "Input files to send through a web cache.",
        ),
        Command(
            "encrypt_execute_directory",
            "EncryptExecuteDirectory",
            BOOLEAN,
            "Encrypt the scratch directory.",
            support="refused",
        ),
        Command(
            "encrypt_input_files",
            "EncryptInputFiles",
            TEXT,
            "Input files to encrypt during transfer.",
        ),
        Command(
            "encrypt_output_files",
            "EncryptOutputFiles",
            TEXT,
            "Output files to encrypt during transfer.",
        ),
        Command(
            "dont_encrypt_input_files",
            "DontEncryptInputFiles",
            TEXT,
            "Input files to transfer without encryption.",
        ),
        Command(
            "dont_encrypt_output_files",
            "DontEncryptOutputFiles",
            TEXT,
            "Output files to transfer without encryption.",
        ),
        support="warned",
    ),
)


def stream(command: str) -> Rule:
    attribute = STREAMS[command]
    transfer, streamed = f"Transfer{attribute}", f"Stream{attribute}"

    def rule(job: Job) -> None:
        name = portable(job.text(command, verbatim=True) or NULL)
        job.set_string(attribute, name)
        if name == NULL or job.attribute(transfer) == "false":
            job.set(transfer, "false")
            job.set(streamed, None)
        else:
            job.default(streamed, "false")

    return rule


def mode(job: Job) -> None:
    """Decide whether and when files are transferred, and refuse commands that contradict that."""
    should, when = job.string("ShouldTransferFiles"), job.string("WhenToTransferOutput")
    if not should:
        should = job.config[settings.SUBMIT_DEFAULT_SHOULD_TRANSFER_FILES]
        should = "YES" if when == "ON_EXIT_OR_EVICT" else should
    job.set("ShouldTransferFiles", should_text := SHOULD_TRANSFER.convert(should, job))
    if should_text == quote("NO"):
        _refuse_transfers(job)
        job.set("WhenToTransferOutput", None)
    elif when == "NONE":
        cause = "when_to_transfer_output = NONE needs should_transfer_files = NO"
        fix = 'add that line; or, to bring nothing back, write transfer_output_files = ""'
        raise job.error("when_to_transfer_output", cause, fix)
    else:
        job.set_string("WhenToTransferOutput", when or "ON_EXIT")
    if should_text != quote("YES"):
        job.set_string("FileSystemDomain", job.context.setting("FILESYSTEM_DOMAIN"))
        if when == "ON_EXIT_OR_EVICT":
            cause = f"when_to_transfer_output = {when} needs files to be transferred every time"
            raise job.error("should_transfer_files", cause, "set should_transfer_files = YES")
    if job.has("OutputDestination") and job.has("OutputDirectory"):
        cause = "output_destination and output_directory are both set"
        raise job.error("output_directory", cause, "keep one of them")
    if job.has("SuccessCheckpointExitCode"):
        job.set("WantFTOnCheckpoint", "true")


def warn_about_flattened_paths(job: Job) -> None:
    """Warn of listed files that will not be where their names suggest."""
    mode = job.string("ShouldTransferFiles")
    if job.attribute("PreserveRelativePaths") == "true":
        return
    if mode == "IF_NEEDED" and (name := _flattened_output(job)):
        arrival = name.rpartition("/")[2]
        there = f"it arrives as {arrival}" if arrival else "its contents arrive without it"
        cause = f"the output {name} stays there on a machine that shares your files, but {there}"
        _warn_of_place(job, "transfer_output_files", f"{cause} from any other")
    arrivals: dict[str, str] = {}
    for name in files_in(job.string("TransferInput")) if mode == "YES" else ():
        arrival = name.rpartition("/")[2]
        if arrival and (first := arrivals.setdefault(arrival, name)) != name:
            cause = f"the inputs {first} and {name} both arrive as {arrival}"
            _warn_of_place(job, "transfer_input_files", cause)
            return


def _flattened_output(job: Job) -> str:
    """A listed output that loses its directory when it is transferred."""
    outputs = (name.removeprefix("./") for name in files_in(job.string("TransferOutput")))
    nested = [name for name in outputs if "/" in name and not name.startswith("/")]
    if not nested or job.has("OutputDestination") or job.has("OutputDirectory"):
        return ""
    pairs = job.string("TransferOutputRemaps").split(";")
    remapped = {pair.partition("=")[0].strip() for pair in pairs} - {""}
    moved = (name for name in nested if remapped.isdisjoint((name, name.rpartition("/")[2])))
    return next(moved, "")


def _warn_of_place(job: Job, command: str, cause: str) -> None:
    job.warn(command, f"{cause}; to keep their paths, add preserve_relative_paths = true")


def _refuse_transfers(job: Job) -> None:
    asked = {
        "transfer_input_files": bool(job.string("TransferInput")),
        "transfer_output_files": job.has("TransferOutput"),
        "when_to_transfer_output": job.string("WhenToTransferOutput") not in ("", "NONE"),
        "transfer_executable": read_boolean(job.text("transfer_executable") or "false"),
    }
    for command in filter(asked.get, asked):
        cause = f"{command} contradicts should_transfer_files = NO"
        raise job.error(command, cause, "remove one of the two lines")


def url_methods(job: Job) -> None:
    """List the URL schemes that the machine must support, because the job has no plugin for
    them."""
    remaps = job.string("TransferOutputRemaps").split(";")
    names = [
        *files_in(inputs if "://" in (inputs := job.string("TransferInput")) else ""),
        job.string("OutputDestination"),
        *(remap.partition("=")[2].strip() for remap in remaps),
    ]
    methods = {scheme.lower().rpartition("+")[2] for scheme in map(url_scheme, names) if scheme}
    for plugin in job.string("TransferPlugins").split(";") if methods else ():
        methods -= set(names_in(plugin.partition("=")[0].lower()))
    if methods and job.string("ShouldTransferFiles") != "NO":
        job.set_string("WantTransferPluginMethods", ",".join(sorted(methods)))


def sizes(job: Job) -> None:
    """Estimate the job's disk and memory use from the sizes of its executable and inputs."""
    sent = job.attribute("TransferExecutable") != "false"
    program = job.files.size(job.string("Cmd")) if sent else 0
    names = files_in(job.string("TransferInput"))
    if job.attribute("TransferIn") != "false":
        names.append(job.string("In"))
    total = program + sum(job.files.size(job.path(name)) for name in names)
    job.set("ExecutableSize", str(-(-program // KIB)))
    job.default("ImageSize", str(-(-program // KIB)))
    job.default("DiskUsage", str(max(1, -(-total // KIB))))
    job.set("TransferInputSizeMB", str(-(-total // MIB)))
