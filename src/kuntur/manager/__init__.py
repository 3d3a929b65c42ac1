"""The daemon that owns the queue: it feeds the scheduler, commits, and then sends."""
