"""Who is shown first, and how the others compare."""

from typing import NamedTuple

from smgjax.ranking.measures import ndcg
from smgjax.reporting.contents import Contents
from smgjax.runs.results import SearchResult
from smgjax.runs.tables import trained_with
from smgjax.verdict.records import Evaluation

_BADGES = {"better": "Better", "no_difference": "No difference", "worse": "Worse on test"}


class Headline(NamedTuple):
    """The top of the page. `metric` is the formula that is drawn, and `role` says what it is."""

    outcome: str
    badge: str
    title: str
    sentences: tuple[str, ...]
    role: str = ""
    metric: str | None = None
    settings: str = ""


class Standing(NamedTuple):
    """A row of the comparison. `gain` is over the baseline, in test NDCG."""

    evaluation: Evaluation
    role: str
    gain: float | None = None
    interval: tuple[float, float] | None = None
    outcome: str = "unjudged"


def headline(contents: Contents) -> Headline:
    if (result := contents.result) is None:
        return _unfinished(contents)
    winner, verdict = result.winner, result.verdict
    shown = winner.learned or winner.metric, trained_with(winner)
    if verdict is None:
        sentence = (
            "This search ran with --noverdict. Nothing was tuned and there is no interval, so it "
            "does not show that any formula beats a tuned baseline."
        )
        title = "The best formula, untuned"
        return Headline("open", "No verdict", title, (sentence,), "Best on validation", *shown)
    if winner in result.references:
        title, role = "No formula could be judged in time", "The best reference model"
        return Headline("open", "Out of time", title, verdict.sentences, role, *shown)
    if verdict.outcome == "better":
        title, role = "Use this formula", "The winner"
    else:
        usual = "cosine" if contents.config.data["retrieval"] else "the dot product"
        own = contents.config.settings["against"] is not None
        title = "Keep the formula that you have" if own else f"Keep {usual}"
        won = winner.metric == verdict.baseline
        role = "The baseline, which won" if won else "Best on validation, but not recommended"
    badge = "No one to judge by" if verdict.warm_users == 0 else _BADGES[verdict.outcome]
    return Headline(verdict.outcome, badge, title, verdict.sentences, role, *shown)


def _unfinished(contents: Contents) -> Headline:
    timeline, planned = contents.progress.timeline, contents.progress.planned
    if timeline:
        of = f" of {planned:,}" * (not contents.config.settings["time_budget"])
        sentences = [
            f"The search has finished generation {timeline[-1].generation:,}{of}. "
            "Nothing has been tested yet, so the best so far may not beat the baseline."
        ]
    elif contents.candidates:
        sentences = ["Every candidate of the first generation failed. The table below says how."]
    else:
        sentences = ["The search has not finished its first generation."]
    if (earlier := contents.superseded) is not None:
        ending = (
            earlier.verdict.sentences[0] if earlier.verdict else f"{earlier.winner.metric} won."
        )
        sentences.append(
            f"It continues one that ended at generation {earlier.progress.planned:,}: {ending}"
        )
    best = timeline[-1].metric if timeline else None
    return Headline("open", "Unfinished", "No verdict yet", tuple(sentences), "Best so far", best)


def tuned_standings(result: SearchResult) -> list[Standing]:
    """The contenders by validation, and then the reference models, which have no interval."""
    if (verdict := result.verdict) is None:
        return []
    baseline = next(each for each in result.contenders if each.metric == verdict.baseline)

    def contender(each: Evaluation) -> Standing:
        role = "baseline" if each == baseline else "winner" if each == result.winner else ""
        if (found := each.comparison) is None:
            return Standing(each, role)
        return Standing(each, role, found.gain, found.interval, found.outcome)

    def reference(each: Evaluation) -> Standing:
        comparable = each.test and baseline.test
        gain = ndcg(each.test) - ndcg(baseline.test) if comparable else None
        return Standing(each, "reference", gain)

    def by_validation(evaluations: tuple[Evaluation, ...]) -> list[Evaluation]:
        return sorted(evaluations, key=lambda each: (each != result.winner, -ndcg(each.validation)))

    return [
        *map(contender, by_validation(result.contenders)),
        *map(reference, by_validation(result.references)),
    ]


def untuned_standings(result: SearchResult) -> list[Standing]:
    """The finalists of the search, and then the baseline."""
    if not result.finalists:
        return []
    *found, dot = result.finalists
    winner = None if result.verdict else result.winner
    rows = [Standing(each, "winner" if each == winner else "") for each in found]
    return [*rows, Standing(dot, "baseline")]
