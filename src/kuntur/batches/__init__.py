"""Ways to make a batch other than a submit file: a job set, a command line, a rerun."""
