"""What the scheduler has in memory, and what is to be committed."""
