"""A verdict in words."""

import re
from collections.abc import Sequence

from smgjax.metrics import operators as op
from smgjax.metrics.printing import abridged, to_text
from smgjax.metrics.tree import Tree
from smgjax.ranking.measures import ndcg
from smgjax.verdict.records import Comparison, Coverage, Evaluation

ALL_COLD_ON_VALIDATION = (
    "Every validation user is cold, so all models score alike there, and nothing can be chosen: no "
    "formula, and no number of epochs. --split=last or --split=random holds out pairs of users who "
    "have a history."
)
CLIMBING = (
    "Caution: the time budget ended the baseline's tuning with settings still to try, though it "
    "had at least as many as the winner. A small lead may shrink with a larger --time_budget."
)

DOT_CLIMBING = (
    "Caution: the time budget ended the dot product's tuning with settings still to try. A small "
    "lead may shrink with a larger --time_budget."
)

_VERBS = {"better": "beats", "no_difference": "cannot be told from", "worse": "loses to"}
_CALLED = {"dot(u, v)": "the dot product", "cos(u, v)": "cosine", "z(lexical)": "BM25"}
_CALLED |= {"today": "today's recommendations", "vectors(dot(u, v))": "your vectors' dot product"}
_CALLED |= {"dense(cos(u, v))": "cosine"}


def called(metric: str) -> str:
    """A baseline in words, whatever its scale, or else its formula."""
    if found := re.fullmatch(r"((?:vectors|dense)\(\w+\(u, v\)), name=(\w+)\)", metric):
        return f"{called(f'{found[1]})')} ({found[2]})"
    if metric in _CALLED:
        return _CALLED[metric]
    if found := re.fullmatch(r"(\w+)\(dot\(u, v\)(, \w+=[^,()]+)*\)", metric):
        return f"the tuned dot product ({found[1]})"
    return _CALLED.get(re.sub(r"^\d[\d.e+-]* \* ", "", metric), metric)


def _least(verdict: Comparison) -> str:
    return f"This data could have shown a gain of {verdict.detectable:.4f} or more."


def kept_line(
    runner_up: Comparison, baseline: str, *, passed_over: bool, tied: bool, tuned: bool
) -> str:
    """The baseline won on validation, where another may have scored higher.

    Args:
        passed_over: Whether one that no index can serve would have won.
        tied: Whether one led it by less than its further nodes must earn.
        tuned: Whether every tuning was finished.
    """
    who = "nothing that an index can serve" if passed_over else "nothing"
    how = " by enough to pay for a larger formula" if tied else ""
    when = "once all were tuned" if tuned else "within the time budget"
    return f"Keep {baseline}: {when}, {who} beat it on validation{how}. {_least(runner_up)}"


def main_line(verdict: Comparison, baseline: str, measure: str, how: str = ", tuned alike,") -> str:
    gain, least = _gain(verdict, measure), _least(verdict)
    if verdict.outcome == "better":
        return f"Use {verdict.metric}: it beats {baseline}{how} by {gain}."
    if verdict.outcome == "worse":
        return f"Keep {baseline}: {verdict.metric} won on validation, but lost on test, by {gain}."
    return (
        f"Keep {baseline}: the best formula, {verdict.metric}, differs from it by {gain}. {least}"
    )


def hand_made_line(comparison: Comparison | None, measure: str) -> str:
    if comparison is None:
        return "The winner is a hand-made metric: no formula from the search won on validation."
    return (
        f"The winner {_VERBS[comparison.outcome]} the best hand-made metric, "
        f"{comparison.baseline}: {_gain(comparison, measure)}."
    )


def single_line(comparison: Comparison | None, measure: str, *, is_baseline: bool) -> str:
    if comparison is None:
        return "The winner is a single signal: no blend beat it on validation."
    if is_baseline:
        return "That baseline is also the best single signal."
    return (
        f"The winner {_VERBS[comparison.outcome]} the best single signal, {comparison.baseline}: "
        f"{_gain(comparison, measure)}."
    )


def coverage_line(covered: Coverage, users: int, measure: str) -> str:
    if not covered.users:
        return f"Your model covers none of the {users:,} tested users, so nothing is compared."
    if covered.users == users:
        return f"Your model covers all {users:,} tested users."
    return (
        f"Your model covers {covered.users:,} of the {users:,} tested users, and gains over it are "
        f"among those: there the winner's test {measure} is {covered.winner:.4f}, and your model's "
        f"{covered.baseline:.4f}. In the table, it gives the others popular items."
    )


def short_lists_line(short: int, covered: int, k: int) -> str:
    return (
        f"Caution: without their seen items, {short:,} of the {covered:,} lists have fewer than "
        f"{k} items, which favours the winner. Give longer lists, or a lower --k."
    )


def leak_line(model: str, parts: Sequence[str], own: float, rival: str, theirs: float) -> str:
    return (
        f"Caution: {called(model)} ranks the {' and '.join(parts)} pairs implausibly well, with "
        f"NDCG {own:.4f} where {called(rival)} has {theirs:.4f}. If it has learned from those "
        "pairs, this verdict is wrong. Write the split with `smgjax data --out`, train on its "
        "train.csv, and search again."
    )


def hopeless_line(model: str) -> str:
    return (
        f"Caution: {called(model)} ranks the test pairs far worse than popularity does. Check that "
        "its ids are the log's, and belong to the right rows."
    )


def supervised_line(signals: Sequence[str], best: Evaluation, baseline: str, measure: str) -> str:
    line = (
        f"The winner reads the judgements of other queries, by {', '.join(signals)}. So its gain "
        "needs future queries that are like the judged ones. Without them, the best is"
    )
    if best.comparison is None:
        return f"{line} {called(best.metric)}."
    verb, gain = _VERBS[best.comparison.outcome], _gain(best.comparison, measure)
    return f"{line} {best.metric}, which {verb} {baseline}: {gain}."


def no_dot_line(winner: str) -> str:
    return (
        f"Use {winner} for now: it is the best on validation of what could be fitted. The dot "
        "product could not be, so nothing is compared with it. A larger --time_budget may allow it."
    )


def strangers_line(cold: int, users: int) -> str:
    return (
        f"Cold users: {cold:,} of the {users:,} tested. They have no history, so they get what "
        "is popular now. They count in every test figure, as they are served."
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


def _collapsed_line(evaluation: Evaluation) -> str:
    metric, collapsed, seeds = abridged(evaluation.metric), evaluation.collapsed, evaluation.seeds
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


def unopposed_line(baseline: str) -> str:
    return f"Keep {baseline} for now: no other formula was trained to its end and tested."


def out_of_time_line(needed: float | None) -> str:
    advice = f"--time_budget={needed} would do, and less may."
    return (
        "No formula is judged: the encoder could not be trained to its end and tested within the "
        f"time budget. {advice if needed else 'It did not even start, so try ten times as much.'}"
    )


def stand_in_line(winner: Evaluation) -> str:
    return (
        f"Of the reference models that were finished, {winner.metric} is the best on validation. "
        f"Its test NDCG is {ndcg(winner.test):.4f}."
    )


def notices(evaluations: Sequence[Evaluation]) -> list[str]:
    """Of those that were left out, and of those that collapsed."""
    skipped = [each for each in evaluations if each.status == "skipped"]
    lines = [f"{abridged(each.metric)} is skipped: {each.note}." for each in skipped]
    return lines + [_collapsed_line(each) for each in evaluations if each.collapsed]


def folds_line(pooled: Comparison, folds: int, queries: int, measure: str) -> str:
    return (
        f"Cross-validated: each of {queries:,} queries was tested once, by one of {folds} searches "
        f"that never saw it. Their winners gain {_gain(pooled, measure)}. The formula and the "
        "table are those of the first."
    )


def _gain(comparison: Comparison, measure: str) -> str:
    low, high = comparison.interval
    return f"{comparison.gain:+.4f} test {measure} (95% interval {low:+.4f} to {high:+.4f})"
