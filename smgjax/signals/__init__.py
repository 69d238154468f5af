"""Scores of a user and an item that need no gradient training."""
