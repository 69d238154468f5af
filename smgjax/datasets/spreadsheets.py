"""Keeps a spreadsheet from running an id in a CSV file as a formula."""

import re

# Apostrophes before the sign are guarded too, so that taking one off always gives back the id.
FORMULA = r"'*(\s*[=+\-@＝＋－＠]|[\t\r])"
NUMBER = r"[+-]?[0-9]+(\.[0-9]+)?"

_FORMULA, _NUMBER = re.compile(FORMULA), re.compile(NUMBER)


def guarded(text: str) -> str:
    """The text, behind an apostrophe if it would be taken for a formula."""
    return "'" + text if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
