"""Workflows. `reading` makes a graph of DAG files, `workflow` decides, and `driver` acts."""
