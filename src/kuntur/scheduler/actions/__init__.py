"""What can be done to a job, such as hold, release and remove, and what is logged."""
