"""A thin module for each command. Import lazily: start-up time is a feature."""
