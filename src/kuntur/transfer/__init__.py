"""A job's files on their way to it and back: the runner's side, and the courier's."""
