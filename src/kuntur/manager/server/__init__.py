"""The manager's sockets, the dispatch of requests, and their limits."""
