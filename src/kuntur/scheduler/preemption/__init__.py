"""Frees capacity for jobs that wait, by preempting or by reserving."""
