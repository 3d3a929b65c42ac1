"""How moves and promises are declared."""

KINDS = {}
ALWAYS = []  # After each move in which the manager did anything.
SOMETIMES = []  # For those that read the whole store, or try every job.
AT_A_START, AT_AN_EVENT, AT_A_PUBLICATION, AT_THE_END = [], [], [], []


class Kind:
    """A subject, which a seed has or lacks as a whole, since one can hide what another does.

    Each of its `jobs` can run on some machine, and ends if it is released whenever it is held.
    It `disturbs` if it can make a job run twice, or not at all.
    """

    def __init__(self, name, *, jobs=(), settings=("",), disturbs=True):
        self.name = name
        self.jobs = jobs
        self.settings = settings  # The pool has one of these at a time.
        self.disturbs = disturbs
        self.moves = {}
        self.preparations, self.calmings = [], []
        KINDS[name] = self

    def move(self, weight):
        """A move that does not apply at the moment does nothing."""
        return lambda function: self.moves.update({function: weight}) or function

    def prepares(self, function):
        self.preparations.append(function)
        return function

    def calms(self, function):
        """It is called again and again, until every job has ended."""
        self.calmings.append(function)


class BrokenPromiseError(AssertionError):
    def __init__(self, check, detail):
        self.number, self.name = check.number, check.__name__
        which = f"promise {self.number}" if self.number else "a rule of the scheduler"
        super().__init__(f"{which} is broken: {self.name.replace('_', ' ')}: {detail}")


def promise(number, when):
    """`number` is the promise's in docs/development/reliability.md."""

    def register(function):
        function.number = number
        when.append(function)
        return function

    return register


def rule(when):
    return promise(None, when)
