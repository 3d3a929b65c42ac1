"""The scheduler's settings, read once from the configuration."""
