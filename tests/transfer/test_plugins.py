"""Others' programs, by HTCondor's plugin protocol."""

import pytest

from kuntur import config
from kuntur.classad import read_ads
from kuntur.transfer.urls import schemes

# It keeps each call's words and requests, and answers with the file `report`, or the next one.
MANY = """#!/bin/sh
if [ "$1" = -classad ]; then
    printf 'MultipleFileSupport = true\\nSupportedMethods = "Tape,http"\\n'; exit
fi
echo "$1 $3 $5" >> "$WORK/calls"; cat "$2" >> "$WORK/requests"; test -f "$4" || exit 9
cat "$WORK/report" > "$4"; mv "$WORK/next" "$WORK/report" 2> /dev/null
grep -q false "$4" && exit 3; exit 0
"""
SINGLE = """#!/bin/sh
[ "$1" = -classad ] && exec echo 'SupportedMethods = "old"'
case $1 in old:*) echo "$1" > "$2" ;; *) echo "$2" | cat - "$1" > "$WORK/sent" ;; esac
"""
SUCCESS = '[ TransferSuccess = true; TransferUrl = "tape://a" ]\n'
FAILURE = '[ TransferSuccess = false; TransferUrl = "tape://b"; TransferError = "jammed"; {} ]\n'


@pytest.fixture
def tape(site):
    site.configure(f"FILETRANSFER_PLUGINS = {site.write('tape', MANY, 0o755)}")
    site.write("report", SUCCESS)


def requests(site):
    ads = read_ads(site.read("requests"), "requests")
    return [(ad["Url"], ad["LocalFileName"].rpartition("/")[2]) for ad in ads]


def test_a_sites_plugin_is_called_once_each_way_and_comes_before_our_own(site, tape):
    inputs = 'tape://a, http://127.0.0.1/"b"'
    site.run("touch made", TransferInput=inputs, OutputDestination="tape://shelf")
    assert site.read("calls") == "-infile -outfile \n-infile -outfile -upload\n"
    assert requests(site) == [
        ("tape://a", "a"),
        ('http://127.0.0.1/"b"', '"b"'),
        ("tape://shelf/made", "made"),
    ]


def test_a_jobs_plugin_travels_and_comes_before_the_sites(site, tape):
    site.write("bin/mine", f"#!/bin/sh\necho mine > a; echo '{SUCCESS}' > \"$4\"")
    site.run("cat a", TransferInput="tape://a", TransferPlugins="x, TAPE = bin/mine", Out="out")
    assert site.read("out") == "mine\n"
    assert site.files() == {"tape", "report", "bin/mine", "out"}


def test_a_plugin_of_the_first_protocol_takes_one_source_and_one_target(site):
    site.configure(f"FILETRANSFER_PLUGINS = {site.write('old', SINGLE, 0o755)}")
    site.run("cp a b", TransferInput="old://a", TransferOutputRemaps="b = old://c")
    assert site.read("sent") == "old://c\nold://a\n"


def test_a_failure_holds_with_the_plugins_words_and_status(site, tape):
    site.write("report", SUCCESS + FAILURE.format(""))
    fault = site.refusal(TransferInput="tape://a, tape://b")
    assert (fault.code, fault.subcode, fault.reason) == (13, 3, "Cannot fetch tape://b: jammed")


def test_a_failure_that_the_plugin_calls_retryable_is_retried(site, tape):
    site.write("report", SUCCESS + FAILURE.format("TransferErrorData = { [ Retryable = 0 ] }"))
    site.write("next", SUCCESS.replace("//a", "//b"))
    site.start(TransferInput="tape://a, tape://b")
    assert [url for url, _ in requests(site)] == ["tape://a", "tape://b", "tape://b"]


@pytest.mark.parametrize(
    ("program", "why"),
    [
        ("#!/bin/sh\necho no tape >&2; exit 4", "status 4 and no report: no tape"),
        ('#!/bin/sh\necho "[ not an ad" > "$4"', "status 0 and no report"),
        ("no interpreter", "cannot start"),
    ],
)
def test_a_broken_plugin_is_explained(site, program, why):
    site.write("mine", program)
    assert why in site.refusal(TransferInput="tape://a", TransferPlugins="tape=mine").reason


def test_the_machine_advertises_the_plugins_that_answer(site, tape):
    site.configure("FILETRANSFER_PLUGINS = $(FILETRANSFER_PLUGINS), /bin/false, /absent")
    assert set(schemes.available(config.load())) - set(schemes.SCHEMES) == {"tape"}
