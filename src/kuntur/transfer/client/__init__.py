"""Requests to a courier."""
