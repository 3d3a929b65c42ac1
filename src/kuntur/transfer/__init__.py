"""File transfer: a job's inputs go to the machine that runs it, and its outputs come back.

`sandbox/` is the runner's side. `server/` is the side of the courier, the process that reads and
writes a user's files on the submit host.
"""
