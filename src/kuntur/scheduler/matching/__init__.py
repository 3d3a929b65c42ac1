"""Decides which job goes to which slot."""
