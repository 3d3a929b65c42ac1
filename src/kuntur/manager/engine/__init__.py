"""Steps the scheduler, commits its changes, and sends its messages."""
