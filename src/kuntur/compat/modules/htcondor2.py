import sys

from kuntur.compat import htcondor2

sys.modules[__name__] = htcondor2
