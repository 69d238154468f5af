"""The command line: flags to settings, and results to text."""
