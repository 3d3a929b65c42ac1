"""A worker: the agent speaks for the machine, and its runner runs the jobs."""
