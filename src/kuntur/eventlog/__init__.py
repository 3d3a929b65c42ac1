"""The job event log, in the text format that HTCondor writes."""
