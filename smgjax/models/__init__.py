"""Encoders, scorers, losses and negative samplers."""
