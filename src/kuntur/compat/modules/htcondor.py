import sys

from kuntur.compat import htcondor

sys.modules[__name__] = htcondor
