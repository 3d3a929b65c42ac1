"""A job's life: submit, start, policy and finish."""
