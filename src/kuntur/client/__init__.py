"""The client of a pool's HTTP API."""
