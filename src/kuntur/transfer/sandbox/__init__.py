"""One run's files, on the machine that runs it."""
