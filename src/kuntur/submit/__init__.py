"""Submit files to job ads. `submission.Submission` is the way in."""
