import sys

from kuntur.compat import classad

sys.modules[__name__] = classad
