"""The courier: a process that reads and writes one user's files on a submit host, as that user."""
