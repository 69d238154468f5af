"""Searches that start from a model of the user's own."""
