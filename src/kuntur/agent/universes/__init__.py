"""Universes whose jobs are not simply a program to start."""
