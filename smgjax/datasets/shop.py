"""Synthetic data with times: half a year of a shop's orders."""

import dataclasses

import numpy as np
from numpy.typing import NDArray

from smgjax.datasets import draws
from smgjax.datasets.clock import DATES
from smgjax.datasets.log import Log, from_numbers

_CUSTOMERS, _AISLES, _AISLE_ITEMS, _MOST_ROWS = 2000, 20, 30, 30
_OPENING, _DAYS, _DAY = 1_735_689_600, 182, 86_400
_AGAIN, _ACCESSORY, _IN_FASHION = 0.2, 0.4, 0.55
"""A row's motive is the first of these that a uniform draw is below, and else the buyer's taste."""


def shop_log() -> Log:
    """The `demo-shop` data set, which must never change: results are recorded on it.

    Customers buy from two aisles that they like, buy a thing again, buy what goes with their last
    purchase, or follow the fashion of the last weeks. No one signal sees all four.
    """
    customers, steps = np.arange(_CUSTOMERS), np.arange(_MOST_ROWS)

    def uniform(purpose: int) -> NDArray[np.float64]:
        return draws.uniform(0, purpose, customers[:, None], steps)

    def among(count: int, *counters: object) -> NDArray[np.int64]:
        return (draws.bits(1, *counters) % np.uint64(count)).astype(np.int64)  # type: ignore[arg-type]

    bought = steps < 5 + among(_MOST_ROWS - 4, 0, customers)[:, None]
    days = np.sort(np.where(bought, _DAYS * uniform(0), _DAYS), axis=1)
    aisles = among(_AISLES, 1, customers[:, None], uniform(1) < 0.3)
    items = aisles * _AISLE_ITEMS + (_AISLE_ITEMS * np.square(uniform(2))).astype(np.int64)
    weeks = (days / 7 + 3 - 3 * np.square(uniform(3))).astype(np.int64)
    fashion = among(_AISLES * _AISLE_ITEMS, 2, weeks, uniform(4) < 0.5)
    motives, earlier = uniform(5), (steps * uniform(6)).astype(np.int64)
    for step in steps[1:]:
        accessories = among(_AISLES * _AISLE_ITEMS, 3, items[:, step - 1])
        items[:, step] = np.select(
            [motives[:, step] < each for each in (_AGAIN, _ACCESSORY, _IN_FASHION)],
            [items[customers, earlier[:, step]], accessories, fashion[:, step]],
            items[:, step],
        )
    return dataclasses.replace(
        from_numbers(np.nonzero(bought)[0], items[bought]),
        times=np.floor(_OPENING + _DAY * days[bought]),
        clock=DATES,
        read_as=(f"generated: {_DAYS} days of orders by {_CUSTOMERS:,} customers of a shop",),
    )
