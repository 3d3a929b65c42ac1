import sys

from kuntur.compat import classad2

sys.modules[__name__] = classad2
