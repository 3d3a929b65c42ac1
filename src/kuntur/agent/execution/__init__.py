"""What the runner and the ways to run a job share."""
