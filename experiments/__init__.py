"""A script for each table, figure and benchmark, run as `python -m experiments.NAME`."""
