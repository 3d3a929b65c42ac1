"""The files of one run, on the machine that runs it. `sandbox.py` is the entry point."""
