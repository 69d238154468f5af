"""The Python functions behind the commands, and their results."""
