"""The text of `--keep` and of dates in flags. It is parsed here, and never run."""

import csv
import dataclasses
import datetime
import math
import re

from smgjax.errors import SmgjaxError

_CONDITION = re.compile(r'\s*("[^"]+"|[^<>=!]+?)\s*(<=|>=|!=|<>|==|=|<|>)\s*(.*?)\s*', re.DOTALL)
_SPELLINGS = {"==": "=", "<>": "!="}


@dataclasses.dataclass(frozen=True)
class Condition:
    """`column` is, or is not, one of the `values`; or it is above or below the one value."""

    text: str
    column: str
    operator: str
    values: tuple[str, ...]

    @property
    def is_bound(self) -> bool:
        return self.operator not in ("=", "!=")

    @property
    def flag(self) -> str:
        return keep_flag(self.text)


def keep_flag(text: str) -> str:
    """As it is typed in a shell, whatever a column or an id in it holds."""
    return "--keep='" + text.replace("'", "'\\''") + "'"


def quoted(word: str) -> str:
    """A column's name or a value, as a condition must spell it."""
    return '"' + word.replace('"', '""') + '"' if re.search('[",<>=!]', word) else word


def parse_condition(text: object) -> Condition:
    if not isinstance(text, str) or not (match := _CONDITION.fullmatch(text)):
        raise SmgjaxError(
            "--keep takes a column, one of = != < <= > >=, and a value, all in quotes, as in "
            f"--keep='Quantity>0' or --keep='event=cart,purchase'. It was given {text!r}."
        )
    column, operator, rest = match.groups()
    try:
        values = [each.strip() for each in next(csv.reader([rest], skipinitialspace=True))] or [""]
    except csv.Error:
        raise SmgjaxError(f"The values of --keep={text!r} must be one row of CSV.") from None
    condition = Condition(text, column.strip('"'), _SPELLINGS.get(operator, operator), (*values,))
    if condition.is_bound and to_number(rest) is None and to_date(rest) is None:
        raise SmgjaxError(
            f"{condition.flag} must compare with one number, or a date like 2024-03-01. Give each "
            "condition a --keep of its own."
        )
    return condition


def to_number(text: str) -> float | None:
    try:
        return number if math.isfinite(number := float(text)) else None
    except ValueError:
        return None


def to_date(text: str) -> datetime.datetime | None:
    """An ISO date, with or without a time of day, in UTC. No time zone means UTC."""
    try:
        date = datetime.datetime.fromisoformat(text)
        return date.astimezone(datetime.UTC) if date.tzinfo else date.replace(tzinfo=datetime.UTC)
    except (ValueError, OverflowError):
        return None
