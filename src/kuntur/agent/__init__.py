"""The daemons of a worker: the agent (HTCondor's startd) and its runners (HTCondor's starters)."""
