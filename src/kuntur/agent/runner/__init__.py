"""The runner stages, starts and reaps one user's jobs, and keeps their results."""
