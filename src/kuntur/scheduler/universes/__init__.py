"""What the grid and parallel universes add to a job's life."""
