"""Machines, their slots, and the slots' ads."""
