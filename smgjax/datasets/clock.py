"""What the numbers in a log's `times` stand for."""

import dataclasses
import datetime

import numpy as np
from numpy.typing import NDArray

from smgjax.errors import SmgjaxError

_DAY = 86_400


@dataclasses.dataclass(frozen=True)
class Clock:
    """Times keep the source's unit, so that they are ordered exactly and written as they came.

    Attributes:
        per_second: For a count since 1970, its ticks in a second.
    """

    unit: str
    per_second: int | None = None

    @property
    def has_dates(self) -> bool:
        return self.per_second is not None or self == PACKED

    def seconds(self, times: NDArray[np.number]) -> NDArray[np.float64]:
        """Seconds since 1970 if the clock `has_dates`, and else the numbers themselves."""
        if self != PACKED:
            return np.true_divide(times, self.per_second or 1, dtype=np.float64)
        years, rest = np.divmod(times.astype(np.int64), 10_000)
        months = (12 * (years - 1970) + rest // 100 - 1).astype("M8[M]")
        return (months.astype("M8[D]").astype(np.float64) + rest % 100 - 1) * _DAY

    def at(self, date: datetime.datetime, flag: str) -> float:
        """The reading at a date in UTC, which `flag` gave."""
        if self == PACKED:
            return int(date.strftime("%Y%m%d")) + date.timestamp() % _DAY / _DAY
        if self.per_second is None:
            raise SmgjaxError(
                f"{flag} is a date, and the values are plain numbers. Give a number, or say how "
                "they spell dates with --time_format."
            )
        return date.timestamp() * self.per_second

    def show(self, time: float) -> str:
        """As an ISO date in UTC where it is one, to the precision that it needs."""
        (seconds,) = self.seconds(np.array([time]))
        if not self.has_dates or not -6e10 < seconds < 2e11:  # About the years 100 to 8000.
            return f"{time:.16g}"
        date = datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=seconds)
        return date.isoformat(" ").removesuffix(" 00:00:00")

    def spelled(self, times: NDArray[np.number]) -> list[str]:
        """For a file: numbers as they came, and dates all in one form of ISO, in UTC."""
        if self != DATES:
            return [np.format_float_positional(each, trim="-") for each in times.astype(float)]
        unit = "us" if (times % 1).any() else "s"
        dates = np.round(times * 1e6).astype("M8[us]").astype(f"M8[{unit}]")
        return [each.replace("T", " ") for each in np.datetime_as_string(dates).tolist()]


NUMBERS = Clock("numbers")
ROW_NUMBERS = Clock("row numbers")
DATES = Clock("dates", 1)
PACKED = Clock("YYYYMMDD")
UNIX = tuple(
    Clock(f"Unix {prefix}seconds", 1000**power)
    for power, prefix in enumerate(("", "milli", "micro", "nano"))
)
