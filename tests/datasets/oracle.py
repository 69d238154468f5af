"""Filters and splits in plain pandas, on a frame with the columns user, item and time."""

import pandas as pd

PAIR = ["user", "item"]


def pairs_of(rows):
    return set(zip(rows.user, rows.item, strict=True))


def core(rows, least):
    while True:
        distinct = rows.drop_duplicates(PAIR)
        stays = rows.user.map(distinct.user.value_counts()) >= least
        stays &= rows.item.map(distinct.item.value_counts()) >= least
        if stays.all():
            return rows
        rows = rows[stays]


def occasions(rows, repeats):
    """Each pair at its first time or, with repeats, at each of its times."""
    return rows.sort_values("time").drop_duplicates([*PAIR, "time"] if repeats else PAIR)


def cut_after(rows, count):
    """The first time after about `count` rows."""
    reached = rows.groupby("time").size().cumsum()
    nearest = (reached.iloc[:-1] - count).abs().idxmin()
    return rows.time[rows.time > nearest].min()


def by_time(rows, test_from=None, validation_from=None, test_share=0.1, validation_share=0.1):
    """The three parts, and the two cuts."""
    test = test_from or cut_after(rows, (1 - test_share) * len(rows))
    rest = rows[rows.time < test]
    count = len(rest) * (1 - validation_share)
    if test_from is None:
        count = len(rows) * (1 - test_share - validation_share)
    validation = validation_from or cut_after(rest, count)
    parts = rest[rest.time < validation], rest[rest.time >= validation], rows[rows.time >= test]
    return parts, (validation, test)


def leave_last_out(rows):
    """The three parts. No user may have two rows at one time."""
    times = rows.groupby("user").time
    later, from_end = times.rank() > 1, times.rank(ascending=False)
    return (
        rows[~later | (from_end > 2)],
        rows[later & (from_end == 2)],
        rows[later & (from_end == 1)],
    )


def events_of(dataset, holdout):
    """A holdout's events as sorted (user, item, time)."""
    events = holdout.events
    ids = dataset.user_ids[events.users].tolist(), dataset.item_ids[events.items].tolist()
    return sorted(zip(*ids, pd.to_datetime(events.times, unit="s"), strict=True))


def listed(rows):
    return sorted(zip(rows.user, rows.item, rows.time, strict=True))
