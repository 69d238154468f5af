"""Charts as positions in percent, so that they fill any width and their text keeps its size."""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from smgjax.reporting.contents import Row
from smgjax.runs.results import FrontPoint, Moment

MOST_DOTS = 400
_UNITS = (("hours", 3600), ("minutes", 60), ("seconds", 1))


@dataclasses.dataclass(frozen=True)
class Axis:
    """It runs from `first` to `last` times `step`."""

    first: int
    last: int
    step: float

    def at(self, value: float) -> float:
        return round(100 * (value / self.step - self.first) / (self.last - self.first), 2)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        digits = max(0, -math.floor(math.log10(self.step) + 1e-9))
        values = [number * self.step for number in range(self.first, self.last + 1)]
        return [(self.at(value), f"{value:,.{digits}f}".replace("-", "−")) for value in values]


def axis_over(values: Iterable[float], steps: int = 5, finest: float = 1e-4) -> Axis:
    """The shortest axis that holds the values in at most so many round steps."""
    low, high = min(values := list(values)), max(values)
    exponent = math.floor(math.log10(max((high - low) / steps, finest)) + 1e-9)
    options = (
        Axis(math.floor(low / step), max(math.ceil(high / step), math.floor(low / step) + 1), step)
        for step in (factor * 10.0**exponent for factor in (1, 2, 5, 10, 20, 50))
    )
    return next(each for each in options if each.last - each.first <= steps)


class Dot(NamedTuple):
    x: float
    y: float
    title: str


class Chart(NamedTuple):
    """A line that steps up at each of `leaders` and ends at `end`, over a cloud of `others`."""

    x: Axis
    y: Axis
    x_label: str
    leaders: list[Dot]
    others: list[Dot]
    end: float


def progress_chart(timeline: Sequence[Moment], step: str = "generation") -> Chart | None:
    """The best fitness so far, against the search's time."""
    if not timeline:
        return None
    seconds = timeline[-1].seconds
    unit, length = next((each for each in _UNITS if seconds >= 5 * each[1]), _UNITS[-1])
    dots: list[Dot] = []
    for each in timeline:
        if each.fitness is not None and (not dots or each.fitness > dots[-1].y):
            title = f"{each.fitness:.4f} in {step} {each.generation}: {each.metric}"
            dots.append(Dot(each.seconds / length, each.fitness, title))
    x, y = axis_over([0, seconds / length]), axis_over([dot.y for dot in dots] or [0])
    return Chart(x, y, f"Search time, in {unit}", dots, [], seconds / length)


def size_chart(front: Sequence[FrontPoint], candidates: Sequence[Row]) -> Chart | None:
    """Fitness against size, for the front and for candidates evenly spaced in rank."""
    if not front:
        return None
    leaders = [Dot(each.size, each.fitness, f"{each.fitness:.4f}: {each.metric}") for each in front]
    scored = [row for row in candidates if row.fitness is not None]
    places = np.linspace(0, len(scored) - 1, min(len(scored), MOST_DOTS)).round().astype(int)
    others = [
        Dot(row.size, row.fitness or 0, f"{row.fitness:.4f}: {row.metric}")
        for row in (scored[place] for place in places)
    ]
    sizes = [dot.x for dot in (*leaders, *others)]
    x = axis_over([min(sizes) - 1, max(sizes) + 1], steps=8, finest=1)
    y = axis_over(dot.y for dot in (*leaders, *others))
    return Chart(x, y, "Nodes, without the overall factor", leaders, others, max(sizes))


def gain_axis(
    intervals: Iterable[tuple[float, float] | None], gains: Iterable[float | None] = ()
) -> Axis:
    """It holds zero, every interval, and the gains that are too near to crush those."""
    ends = [0, *(end for each in intervals if each for end in each)]
    reach = 1.5 * max(map(abs, ends))
    return axis_over([*ends, *(each for each in gains if each and abs(each) <= reach)], steps=5)
