"""The manager: the daemon that does the work of HTCondor's schedd, negotiator and collector."""
