"""Each of Kuntur's own parsers as a function of text, with samples from which a fuzzer starts.

A target may raise KunturError. Any other exception is a fault. No target runs a command, or reads
or writes a file that its input names.
"""

import contextlib
import io
import tempfile
from collections.abc import Callable
from importlib import import_module
from itertools import count
from pathlib import Path
from random import Random
from typing import NamedTuple

import msgspec

from kuntur import classad
from kuntur.admission import Admitted, Rules
from kuntur.classad import functions
from kuntur.classad.dates import read_date
from kuntur.config import Config, loading, settings, validation
from kuntur.dag.reading import read_dag
from kuntur.errors import KunturError
from kuntur.library.events import EventLog
from kuntur.macros import MacroTable, Reader, expand_match
from kuntur.model import chirp
from kuntur.scheduler.settings import Settings
from kuntur.submit.context import Context
from kuntur.submit.files import Files
from kuntur.submit.submission import Submission
from kuntur.submit.table import BY_SPELLING
from kuntur.text import MissingFileError, decode
from kuntur.transfer.protocol.http import read_head

EXAMPLES = Path(__file__).parents[2] / "examples"
NOW = 1_700_000_000
AD = classad.parse_ad('A = 1\nB = "b"\nC = {1, 2.5}\nD = [E = A]\nF = F')
DEFAULTS = Config()
FUNCTIONS = [
    name
    for subject in functions.SUBJECTS
    for name in import_module(f"{functions.__name__}.{subject}").FUNCTIONS
]


class Target(NamedTuple):
    parse: Callable[[bytes], object]
    samples: list[str]
    words: tuple[str, ...] = ()  # For the fuzzer's dictionary.


def attempt(target, data):
    """Whether the target takes the data."""
    try:
        target.parse(data)
    except KunturError as error:
        assert error.cause
        return False
    return True


def _missing(name, *_):
    raise MissingFileError(f"{name} does not exist")


def _examples(pattern):
    return [path.read_text() for path in sorted(EXAMPLES.rglob(pattern))]


def expression(data):
    """What is parsed, and what it evaluates to, can be stored and read again."""
    text = decode(data, "input")
    with contextlib.suppress(KunturError):
        read_date(text, NOW)
    with contextlib.suppress(KunturError):
        classad.parse(classad.from_old(text))
    parsed = classad.parse_typed(text)
    value, again = (
        classad.evaluate(one, AD, AD, now=NOW, rng=Random(0))
        for one in (parsed, classad.parse(parsed.text))
    )
    assert isinstance(value, list | classad.Ad) or classad.unparse(value) == classad.unparse(again)
    msgspec.msgpack.encode(value if isinstance(value, int | str) else None)
    classad.to_json(classad.load(classad.unparse(value)))
    classad.to_old(parsed.text)


def ads(data):
    for ad in classad.read_ads(decode(data, "input"), "input"):
        msgspec.msgpack.encode(texts := ad.texts())
        classad.to_json(classad.Ad.from_texts(texts))


def macros(data):
    table = MacroTable()
    reader = Reader(
        table,
        submit=False,
        trailing_comments=True,
        include=_missing,
        run=_missing,
        templates=lambda category, name: "T = $(1) $(0#) $(2:x)",
    )
    list(reader.read(decode(data, "input"), "input"))
    for name in [definition.name for definition in table]:
        expand_match(table.value(name) or "", AD, AD)


class _OneTable(Files):
    """A directory in which each file holds the same data."""

    def __init__(self, data):
        super().__init__(str(Path(__file__).parent))
        self._data = data

    def read(self, path, what):
        return decode(self._data, path)

    def run(self, words):
        return _missing(words[0])

    def glob(self, pattern):
        return ["a.dat", "b/"]

    def exists(self, path):
        return True

    is_file = can_read = can_run = exists

    def size(self, path):
        return 1

    def first_line(self, path):
        return b""


def _submit(text, data):
    """What condor_submit sends can be encoded, and the manager's check can read it."""
    context = Context(
        config=DEFAULTS,
        files=_OneTable(data),
        environment={"PATH": "/bin"},
        user="ana",
        now=NOW,
        new_cluster=count(1).__next__,
        extended_commands=dict,
        dry_run=True,
    )
    for cluster in Submission(context).read(text, "job.sub"):
        msgspec.json.encode(cluster)
        next(Rules(DEFAULTS).admit(cluster["blocks"], {"Owner": '"ana"'}, Admitted()), None)


def submit_file(data):
    _submit(decode(data, "job.sub"), b"a,b\n1,2\n")


def table(data):
    """The first byte chooses how the submit file asks for the table."""
    forms = ("a, b from t.csv", "from table t.csv", "a from t.txt", "a, b from table t.tsv")
    form = forms[data[0] % len(forms) if data else 0]
    _submit(f'executable = x\narguments = $(a) $(b)\n+A = "$(a)"\nqueue {form}\n', data[1:])


def dag(data):
    files = {"main.dag": decode(data, "main.dag"), "inner.dag": "JOB X x.sub\nJOB Y y.sub\n"}
    read_dag(["main.dag"], lambda path, what: files.get(path) or _missing(path))


class _OneFile(loading._Loader):
    _text_of = _output_of = _save_output = staticmethod(_missing)


def configuration(data):
    """What passes the check can be used by the manager."""
    loader = _OneFile({}, "", trailing_comments=True)
    loader._read(decode(data, "input"), "input")
    validation.check(loader.config)
    msgspec.json.encode([loader.config.snapshot(), validation.warnings(loader.config)])
    Settings.from_config(loader.config)
    if not any("mapfile" in name.lower() for name in loader.config.names()):
        Rules(loader.config)


def event_log(data):
    with tempfile.NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        with EventLog(file.name) as log:
            list(log.read())


def heads(data):
    words = chirp.split(data)
    assert chirp.split(chirp.join(words)) == words
    with contextlib.suppress(ConnectionAbortedError):
        _, total, message = read_head(io.BytesIO(data))
        assert min(total, message) >= 0


NUMBERS = ("9223372036854775807", "1e308", "-1", "99999999999999999999", 'real("NaN")', "²", "٣")
MACRO_CALLS = ("$INT(", "$REAL(", "$SUBSTR(", "$CHOICE(", "$Fpnx(", "$RANDOM_INTEGER(", "$EVAL(")
MACRO_CALLS += ("$STRING(", "$BASENAME(", "$DIRNAME(", "$RANDOM_CHOICE(", "$$([", "$(")
TARGETS = {
    "expression": Target(
        expression,
        [
            'ifThenElse(A > 0.5, strcat(B, "\\101"), C[1]) ?: D.E',
            'regexps("(a+)[b-c]", "aab", "\\\\1", "i")',
            'formatTime(absTime("2026-01-02T03:04:05+01:00") + relTime("1+02:03"), "%Y %s")',
            "quantize(pow(2, 70) % 7, {1, 2}) << round(1e18) / -1",
            'substr(join(",", split("a b")), -1, 2) + interval(5) + stringListSum("1,2")',
            "2026-12-24 09:00",
        ],
        (*(f"{name}(" for name in FUNCTIONS), *NUMBERS),
    ),
    "ads": Target(
        ads,
        [
            'A = 1\nB = "x"\n\nC = A\n',
            "[a = 1; b = {2}]\n[c = a]",
            '[{"a": "/Expr(b)/", "c": [1]}]',
            '{"\\ud800": 1}',
        ],
        (*NUMBERS, "\\ud800", "\\u0000", "NaN"),
    ),
    "macros": Target(
        macros,
        [
            "A = 1\nB = $INT(A,%03d) $(C:d) $Fqn(A) $SUBSTR(A,0,1) $CHOICE(A,x,y) $$(B:x)\n",
            "if version >= 8.1\nA @=e\nx\n@e\nelif defined B\nuse a : b(1,2)\nelse\nendif\n",
            "A = $RANDOM_INTEGER(1,9,2) $REAL(2,%g) $EVAL(1+1) $$([A+1])\n",
        ],
        (*MACRO_CALLS, *NUMBERS),
    ),
    "submit_file": Target(
        submit_file,
        ["executable = x\nrequest_memory = 1G\nqueue 2 a in [::2] (b, c)\n", *_examples("*.sub")],
        (*(f"\n{name} = " for name in BY_SPELLING), *MACRO_CALLS, *NUMBERS),
    ),
    "table": Target(
        table, ["01,2\n3,4\n", '1a;b\n"x;y";2,5\n', "2x y\n", "3Title\n\na\tb\n1\t2\n"]
    ),
    "dag": Target(
        dag,
        [
            'JOB A a.sub DIR d\nJOB B {\nexecutable = x\n}\nPARENT A CHILD B\nVARS A x="1"\n'
            "RETRY A 2 UNLESS-EXIT 3\nSCRIPT DEFER 1 2 PRE A s $JOB\nSPLICE S inner.dag\n"
            "PRIORITY A 1\nCATEGORY A c\nMAXJOBS c 2\nABORT-DAG-ON A 1 RETURN 2\nFINAL F f.sub\n",
            "INCLUDE inner.dag\nSUBDAG EXTERNAL D d.dag\nNODE_STATUS_FILE s 5\nDOT d UPDATE\n"
            "ENV SET a=b\nSET_JOB_ATTR a = 1\nPRE_SKIP X 1\nSAVE_POINT_FILE X\nCONFIG c\nDONE Y\n",
        ],
        NUMBERS,
    ),
    "configuration": Target(
        configuration,
        [
            "NUM_CPUS = 4\nSLOT_TYPE_1 = cpus=1/2, memory=10%\nNUM_SLOTS_TYPE_1 = 2\n",
            "use POLICY : Desktop\nJOB_TRANSFORM_NAMES = a\nJOB_TRANSFORM_a @=e\nSET A 1\n"
            "COPY /(a)/ b\\1\n@e\nWAKE_SCHEDULE = 1 2 * * mon\nGROUP_NAMES = a, a.b\n",
        ],
        (
            *(f"\n{one.name.replace('<name>', 'a')} = " for one in settings.by_name().values()),
            *NUMBERS,
        ),
    ),
    "event_log": Target(
        event_log,
        [
            "005 (001.000.000) 2026-01-02 03:04:05 Job terminated.\n"
            "\t(1) Normal termination (return value 0)\n...\n"
            "012 (001.000.000) 01/02 03:04:05 Job was held.\n\twhy\n\tCode 1 Subcode 2\n...\n"
            "006 (1.0.0) 2026-01-02T03:04:05Z Image size of job updated: 1\n...\n"
            "028 (1.0.0) 2026-01-02 03:04:05 Job ad information event triggered.\nA = 1\n...\n"
        ],
        NUMBERS,
    ),
    "heads": Target(heads, ["POST /a HTTP/1.1\r\nContent-Length: 3\r\n\r\nabc", "open a\\ b r\n"]),
}
