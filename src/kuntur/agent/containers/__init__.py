"""Running a job in a container. Other jobs never import this."""
