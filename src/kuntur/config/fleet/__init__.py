"""Settings that the head keeps for the pool's machines.

`files` reads them on the head, `merging` applies them on a machine, and `showing` prepares a
machine's settings to be shown on another host.
"""
