"""Jobs, clusters, their templates, and ranges of like jobs."""
