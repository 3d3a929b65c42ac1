"""Accounts, accounting groups, and concurrency limits."""
