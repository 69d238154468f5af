"""Ranking every item for each user in bounded memory, and measuring the result."""
