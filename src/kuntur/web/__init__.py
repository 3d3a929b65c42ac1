"""The dashboard: a client of the pool that runs as the user, and serves their browser."""
