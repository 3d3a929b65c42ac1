"""Networking between daemons: message links, TLS and ports, and the start of a daemon."""
