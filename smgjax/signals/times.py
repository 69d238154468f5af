"""Times, and the signals that count rows by their age: `trend` and `own`.

A half-life is in days or, where a log's times are plain numbers, in their unit. 0 is no decay.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from smgjax.datasets.events import Events
from smgjax.datasets.holdout import Holdout
from smgjax.signals.contract import (
    Arrays,
    Cost,
    Setting,
    Settings,
    Signal,
    decades,
    nearest,
    needs_history,
)

HALF_LIVES = (*decades(-4, 18), 0.0)

_DAY = 86_400
_MOST_HALVINGS = 40
"""An older row keeps this much weight, so that it is still there, and is no denormal number."""


def has_times(data: Holdout) -> bool:
    return data.events is not None and data.events.times is not None and span(data.events) > 0


def needs_times(data: Holdout) -> str | None:
    return needs_history(data) or (None if has_times(data) else "this data has no times")


def days(events: Events) -> NDArray[np.float64]:
    assert events.times is not None
    return events.times / (_DAY if events.dated else 1)


def span(events: Events) -> float:
    """The time that the rows cover. A few with a wrong date do not stretch it."""
    if not len(times := days(events)):
        return 0.0
    return float(np.ptp(np.quantile(times, [0.01, 0.99])) or np.ptp(times))


def share_of_span(data: Holdout, share: float) -> float:
    """As a half-life of the ladder."""
    return nearest(HALF_LIVES, share * span(data.events)) if data.events and has_times(data) else 0


def decay(ages: NDArray[Any], half_life: float) -> NDArray[np.float32]:
    halvings = np.minimum(ages / half_life, _MOST_HALVINGS) if half_life else np.zeros(len(ages))
    return np.exp2(-halvings.astype(np.float32))


def _fit_trend(data: Holdout, half_life: float | None) -> Arrays:
    """Now is when the newest rows are from, but for a few that may have a wrong date."""
    assert data.events is not None
    times = days(data.events)
    now = np.quantile(times, 0.999, method="higher")
    half_life = share_of_span(data, 0.02) if half_life is None else half_life
    weights = decay((now - times).clip(0), half_life)
    counts = np.bincount(data.events.items, weights, data.train.shape[1])
    return {"counts": counts.astype(np.float32)}


def popular_now(data: Holdout) -> NDArray[np.floating]:
    """Each item's `trend` where there are times, and else its number of users."""
    if has_times(data):
        return np.asarray(_fit_trend(data, None)["counts"])
    return np.bincount(data.train.indices, minlength=data.train.shape[1]).astype(np.float64)


def _own_starts(data: Holdout) -> list[Settings]:
    return [{"half_life": share_of_span(data, x) or None} for x in (0.3, 0.03)]


TREND = Signal(
    "trend",
    _fit_trend,
    lambda arrays, histories: arrays["counts"][None],
    settings={"half_life": Setting(None, HALF_LIVES)},
    starts=lambda data: [{"half_life": share_of_span(data, share)} for share in (0.01, 0.1)],
    history="none",
    unsuited=needs_times,
    cost=lambda size, **_: Cost(1e3 * size.pairs, 0, 40 * size.pairs),
)

OWN = Signal(
    "own",
    lambda data: {},
    lambda arrays, histories: histories.toarray(),
    starts=_own_starts,
    history="counts",
    unsuited=lambda data: needs_history(data) or (None if data.repeats else "it needs --repeats"),
    cost=lambda size: Cost(0, 5 * size.items),
)
