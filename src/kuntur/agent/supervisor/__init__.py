"""Starts, watches and kills runners."""
