"""A verdict in words."""

import re

from smgjax.metrics import operators as op
from smgjax.metrics.printing import to_text
from smgjax.metrics.tree import Tree
from smgjax.verdict.records import Comparison

_CALLED = {"dot(u, v)": "the dot product", "cos(u, v)": "cosine"}


def called(metric: str) -> str:
    """A baseline in words, whatever its scale, or else its formula."""
    return _CALLED.get(re.sub(r"^\d[\d.e+-]* \* ", "", metric), metric)


def _least(verdict: Comparison) -> str:
    return f"This data could have shown a gain of {verdict.detectable:.4f} or more."


def kept_line(runner_up: Comparison, baseline: str, *, passed_over: bool, tied: bool) -> str:
    """The baseline won on validation, where another may have scored higher.

    Args:
        passed_over: Whether one that no index can serve would have won.
        tied: Whether one led it by less than its further nodes must earn.
    """
    who = "nothing that an index can serve" if passed_over else "nothing"
    how = " by enough to pay for a larger formula" if tied else ""
    return (
        f"Keep {baseline}: once all were tuned, {who} beat it on validation{how}. "
        f"{_least(runner_up)}"
    )


def main_line(verdict: Comparison, baseline: str, measure: str) -> str:
    gain, least = _gain(verdict, measure), _least(verdict)
    if verdict.outcome == "better":
        return f"Use {verdict.metric}: it beats {baseline}, tuned alike, by {gain}."
    if verdict.outcome == "worse":
        return f"Keep {baseline}: {verdict.metric} won on validation, but lost on test, by {gain}."
    return (
        f"Keep {baseline}: the best formula, {verdict.metric}, differs from it by {gain}. {least}"
    )


def hand_made_line(comparison: Comparison | None, measure: str) -> str:
    if comparison is None:
        return "The winner is a hand-made metric: no formula from the search won on validation."
    verb = {"better": "beats", "no_difference": "cannot be told from", "worse": "loses to"}
    return (
        f"The winner {verb[comparison.outcome]} the best hand-made metric, {comparison.baseline}: "
        f"{_gain(comparison, measure)}."
    )


def twin_line(hand_made: Tree) -> str:
    name = to_text(hand_made)
    if hand_made.reads(op.POPULARITY):
        name = f"{to_text(hand_made.children[0])} with a popularity term"
    return f"The winner is a hand-made metric in another form: it is a twin of {name}."


def reference_line(comparison: Comparison, measure: str) -> str:
    sure = "beats" if comparison.outcome == "better" else "scores above, but within noise of,"
    return (
        f"The reference model {comparison.metric} {sure} every formula that was tested: "
        f"{_gain(comparison, measure)} over the best."
    )


def previous_line(previous: str, comparison: Comparison | None, measure: str) -> str:
    """`comparison` is the winner against the earlier winner, unless they are one."""
    if comparison is None:
        return f"The earlier winner, {previous}, still holds: it won again."
    fate = "no longer holds" if comparison.outcome == "better" else "still holds"
    return (
        f"The earlier winner, {previous}, {fate}: the new one gains {_gain(comparison, measure)}."
    )


def all_cold_line(baseline: str, cold: int) -> str:
    return (
        f"Keep {baseline}: no formula can be judged, since all {cold:,} tested users are cold. "
        "They have no history, and get the most popular items whatever the formula."
    )


def cold_line(verdict: Comparison, warm: int, cold: int) -> str:
    line = (
        f"Cold users: {cold:,} of the {warm + cold:,} tested. They have no history, and are scored "
        f"on the most popular items, which is what they are served. Every claim rests on the other "
        f"{warm:,}"
    )
    gain = verdict.gain * (warm + cold) / warm
    return f"{line}, among whom the gain is {gain:+.4f}." if gain else f"{line}."


def collapsed_line(metric: str, collapsed: int, seeds: int) -> str:
    which = f"{collapsed} of the {seeds} last trainings" if seeds > 1 else "The last training"
    return (
        f"{which} of {metric} collapsed: it ranks users' own training items little better than "
        "chance. Its test score is that of a failed training. Another --seed, a lower --l2 or more "
        "--epochs may help."
    )


def unsteady_line(role: str, collapsed: int, seeds: int) -> str:
    return (
        f"Caution: the {role}'s last training collapsed with {collapsed} of {seeds} seeds, so the "
        "gain also measures that failure."
    )


def cut_short_line(epochs: int) -> str:
    return (
        f"Caution: the time budget stopped the baseline at epoch {epochs}, while it was still "
        "improving. This verdict may only reward a fast start, and a larger --time_budget would "
        "tell."
    )


def climbing_line() -> str:
    return (
        "Caution: the time budget ended the baseline's tuning with settings still to try. A small "
        "lead may shrink with a larger --time_budget."
    )


def folds_line(pooled: Comparison, folds: int, queries: int, measure: str) -> str:
    return (
        f"Cross-validated: each of {queries:,} queries was tested once, by one of {folds} searches "
        f"that never saw it. Their winners gain {_gain(pooled, measure)}. The formula and the "
        "table are those of the first."
    )


def _gain(comparison: Comparison, measure: str) -> str:
    low, high = comparison.interval
    return f"{comparison.gain:+.4f} test {measure} (95% interval {low:+.4f} to {high:+.4f})"
