"""The provisioner, which starts workers in Slurm while jobs wait.

It is a client of the pool, and runs as a job.
"""
