"""The one exception that stands for a mistake the user can put right."""


class SmgjaxError(Exception):
    """Bad input or settings. The message names the cause, and commands print it alone."""
