"""Blends at work: their signals fitted, their shortlists, and their numbers."""
