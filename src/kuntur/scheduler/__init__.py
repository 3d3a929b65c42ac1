"""Every decision, as a state machine with no I/O, clock, threads or unseeded randomness."""
