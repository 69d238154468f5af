"""The ids that a flag names."""

import csv
import numbers
from collections.abc import Container, Iterable
from typing import Any

from smgjax.errors import SmgjaxError


def ids_in(given: Any, known: Container[str], flag: str) -> list[str]:
    """Text is a row of CSV, unless the whole of it is an id."""
    if isinstance(given, str):
        try:
            given = [given] if given in known else next(csv.reader([given], strict=True))
        except csv.Error as error:
            raise SmgjaxError(f"--{flag} is not a row of CSV: {error}.") from None
        if not given and flag == "users":
            raise SmgjaxError("--users names no one. Leave it out to recommend for every user.")
    listed = list(given) if isinstance(given, Iterable) else [given]
    for each in listed:
        if not isinstance(each, str | numbers.Integral) or isinstance(each, bool) or each == "":
            raise SmgjaxError(f"An id is text or a whole number, not {each!r}.")
    return [str(each) for each in listed]
