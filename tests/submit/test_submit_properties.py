import re

from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from kuntur.admission.soundness import check_block
from kuntur.classad import parse, to_old
from kuntur.errors import KunturError
from kuntur.submit.subjects.policy import CLUSTER_WIDE
from kuntur.submit.table import COMMANDS
from kuntur.submit.words import job_arguments, job_environment, join_words

# Each example writes job.sub afresh, and changes nothing else in the directory.
often = settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])

# A statement's jobs all get those of its first.
SIZES = {"ExecutableSize", "ImageSize", "DiskUsage", "TransferInputSizeMB"}
NAMES = st.from_regex(r"[A-Z_][A-Z0-9_]{0,4}", fullmatch=True)
WORDS = st.text(st.sampled_from("ab \t'\"\\#=;,|()é$"), max_size=8)
COMMAND_NAMES = st.sampled_from([re.sub("<.*?>", "my", command.name) for command in COMMANDS])
PIECES = st.sampled_from(
    [
        *("true", "undefined", "error", "job.sh", ".", "/", "docker://a", "s3://a", "a=b", "1G"),
        *("0", "1", "-1", "1.5", "1e999", "9" * 30, "²", "٣", "x", "ß", 'real("NaN")', "{1}"),
        *("$(Process)", "$(x)", "$$(x)", "$INT(x)", "$Fq(x)", "$(", "parallel", "vm", "grid"),
        *"\"'\\,;:=()[]*!#@ \t",
    ]
)
VALUES = st.lists(PIECES, max_size=3).map("".join)
QUEUE_WORDS = st.sampled_from(
    [
        "2",
        "x",
        "y,",
        "in",
        "from",
        "matching",
        "files",
        "table",
        "table(",
        "sep=",
        "[1:",
        "]",
        "(",
        ")",
        "\n",
        "*",
        "job.sh",
    ]
)
LINES = st.one_of(
    st.builds("{} = {}".format, COMMAND_NAMES, VALUES),
    st.builds(
        "{} = {}".format,
        st.sampled_from(
            ["x", "+A", "+JobUniverse", "+RequestGPUs", "+RequireGPUs", "+Iwd", "universe"]
        ),
        VALUES,
    ),
    st.lists(QUEUE_WORDS, max_size=6).map(lambda words: " ".join(["queue", *words])),
    st.text(st.characters(codec="utf-8", exclude_characters="|"), max_size=12),
)


def quoted(words):
    """The words as a submit file writes them."""
    return '"' + join_words(words).replace('"', '""').replace("$", "$(DOLLAR)") + '"'


@often
@given(st.lists(WORDS, max_size=4), st.dictionaries(NAMES, WORDS, max_size=3))
def test_arguments_and_environment_come_back_as_written(desk, words, variables):
    entries = [f"{name}={value}" for name, value in variables.items()]
    job = desk.job(f"arguments = {quoted(words)}\nenvironment = {quoted(entries)}")
    assert job_arguments(job) == words
    assert job_environment(job) == variables


@often
@given(
    st.lists(st.tuples(NAMES, NAMES, NAMES), min_size=1, max_size=5),
    st.sampled_from([",", " ", "\t", " , ", "\x1f"]),
)
def test_rows_come_back_as_written(desk, rows, separator):
    desk.write("list.txt", "".join(separator.join(row) + "\n" for row in rows))
    jobs = desk.jobs("arguments = $(a) $(b) $(c)\nqueue a, b, c from list.txt")
    assert [tuple(job_arguments(job)) for job in jobs] == rows


@often
@given(COMMAND_NAMES, VALUES)
def test_a_jobs_attributes_written_as_a_submit_file_give_the_same_job(desk, name, value):
    try:
        texts = desk.texts(f"{name} = {value} \n\nqueue", dry_run=True)[0]
    except KunturError:
        return
    lines = (f"+{key} = {to_old(text)}".replace("$", "$(DOLLAR)") for key, text in texts.items())
    again = desk.texts("\n".join([*lines, "queue"]), dry_run=True)[0]
    assert {key: parse(again[key]) for key in texts} == {k: parse(t) for k, t in texts.items()}


@often
@given(COMMAND_NAMES, VALUES, VALUES)
def test_a_count_makes_the_jobs_that_single_statements_would(desk, name, before, after):
    assume(name not in CLUSTER_WIDE.values())  # These may not differ within one statement.

    def outcome(statements):
        try:
            jobs = desk.texts(f"{name} = {before}$(Process){after} \n\n{statements}", dry_run=True)
        except KunturError:
            return "refused"
        return [{key: job[key] for key in job.keys() - SIZES} for job in jobs]

    assert outcome("queue 11") == outcome("queue\n" * 11)


@settings(often, max_examples=1000)
@given(st.lists(LINES, max_size=4), st.booleans())
def test_any_text_gives_sound_jobs_or_a_located_error(desk, lines, dry_run):
    desk.write("job.sub", "\n".join(["executable = job.sh", *lines, "", "queue 2"]))
    try:
        clusters = desk.read(dry_run=dry_run)
    except KunturError as error:
        assert re.search(r":\d+$", error.where), error
        return
    for cluster in clusters:
        first = 0
        for block in cluster["blocks"]:
            check_block(block, first, {})
            first += block["count"]
