"""Proposers, fitness functions, equivalence rules and the loop that joins them."""
