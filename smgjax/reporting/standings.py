"""Who is shown first, and how the others compare."""

from typing import NamedTuple

from smgjax.ranking.measures import ndcg
from smgjax.reporting.contents import Contents
from smgjax.runs.results import SearchResult
from smgjax.runs.tables import trained_with
from smgjax.verdict.records import Comparison, Evaluation
from smgjax.verdict.sentences import called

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
    if contents.blend:
        return _of_blend(contents, result)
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
        title, role = _keeping(contents, won=winner.metric == verdict.baseline)
    badge = "No one to judge by" if verdict.warm_users == 0 else _BADGES[verdict.outcome]
    return Headline(verdict.outcome, badge, title, verdict.sentences, role, *shown)


def _keeping(contents: Contents, *, won: bool) -> tuple[str, str]:
    """The title, and the winner's role."""
    usual = "cosine" if contents.config.data["retrieval"] else "the dot product"
    own = contents.config.settings["against"] is not None
    title = "Keep the formula that you have" if own else f"Keep {usual}"
    title = "Keep the model that you have" if _has_own_model(contents) else title
    return title, "The baseline, which won" if won else "Best on validation, but not recommended"


def _has_own_model(contents: Contents) -> bool:
    return bool(contents.result and contents.result.verdict and contents.result.verdict.covered)


def _of_blend(contents: Contents, result: SearchResult) -> Headline:
    metric, verdict, best = result.winner.metric, result.verdict, "Best on validation"
    if verdict is None:
        sentence = "This search ran with --noverdict, so it does not say what to use."
        return Headline("open", "No verdict", "The best formula", (sentence,), best, metric)
    sentences = verdict.sentences
    if result.blend and len(result.blend.terms) > 1:  # It is too long to read in a sentence.
        sentences = tuple(each.replace(metric, "this blend") for each in sentences)
    if _baseline(result) is None:
        return Headline("open", "Out of time", "Use this for now", sentences, best, metric)
    title, role = "Use this formula", "The winner"
    if verdict.outcome != "better":
        title, role = _keeping(contents, won=metric == verdict.baseline)
    if verdict.leak:
        title = "Your model may have seen the held-out pairs"
        return Headline("open", "In doubt", title, sentences, best, metric)
    return Headline(verdict.outcome, _BADGES[verdict.outcome], title, sentences, role, metric)


def blend_gains(contents: Contents) -> list[tuple[str, Comparison]]:
    """A blend search's winner against its baseline and its best single signal, by their names."""
    result = contents.result
    if not contents.blend or result is None or (verdict := result.verdict) is None:
        return []
    own = contents.config.settings["against"] is not None
    name = called(verdict.baseline) if contents.config.data["retrieval"] else None
    name = "your model" if _has_own_model(contents) else name
    name, gains = "your formula" if own else name or "the tuned dot product", []
    single = verdict.single
    if single and single.baseline == verdict.baseline:
        name, single = f"{name}, which is the best single signal", None
    if result.winner.comparison:
        gains.append((name, result.winner.comparison))
    return gains + ([("the best single signal", single)] if single else [])


def _unfinished(contents: Contents) -> Headline:
    timeline, planned = contents.progress.timeline, contents.progress.planned
    if contents.blend:
        so_far = (
            f"The search has tried {len(contents.candidates):,} of its formulas on validation. "
            "Nothing has been tested yet, so the best so far may not beat the baseline."
        )
        sentences = [so_far if timeline else "The search has not scored its first signal."]
    elif timeline:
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
        at = f" at generation {earlier.progress.planned:,}" * (not contents.blend)
        sentences.append(f"It continues one that ended{at}: {ending}")
    best = timeline[-1].metric if timeline else None
    return Headline("open", "Unfinished", "No verdict yet", tuple(sentences), "Best so far", best)


def tuned_standings(result: SearchResult) -> list[Standing]:
    """The contenders by validation, and then the reference models, which have no interval.

    In a blend search those are the other signals, and each that was tested has one.
    """
    if result.verdict is None and not result.blend:
        return []
    baseline, single = _baseline(result), result.verdict and result.verdict.single

    def contender(each: Evaluation) -> Standing:
        role = "baseline" if each == baseline else "winner" if each == result.winner else ""
        if not role and single and each.metric == single.baseline:
            role = "best single signal"
        if not role and result.verdict and each == result.verdict.unsupervised:
            role = "best without judgements"
        if (found := each.comparison) is None:
            return Standing(each, role)
        return Standing(each, role, found.gain, found.interval, found.outcome)

    def reference(each: Evaluation) -> Standing:
        base = baseline and baseline.test
        gain = ndcg(each.test) - ndcg(base) if each.test and base else None
        return Standing(each, "reference", gain)

    def by_validation(evaluations: tuple[Evaluation, ...]) -> list[Evaluation]:
        return sorted(evaluations, key=lambda each: (each != result.winner, -ndcg(each.validation)))

    return [
        *map(contender, by_validation(result.contenders)),
        *map(contender if result.blend else reference, by_validation(result.references)),
    ]


def _baseline(result: SearchResult) -> Evaluation | None:
    """A blend search may have had no time for one. With no verdict, its comparisons name it."""
    rows = *result.contenders, *result.references
    compared = result.verdict or next((each.comparison for each in rows if each.comparison), None)
    named = compared and compared.baseline
    return next((each for each in result.contenders if each.metric == named), None)


def untuned_standings(result: SearchResult) -> list[Standing]:
    """The finalists of the search, and then the baseline."""
    if not result.finalists:
        return []
    *found, dot = result.finalists
    winner = None if result.verdict else result.winner
    rows = [Standing(each, "winner" if each == winner else "") for each in found]
    return [*rows, Standing(dot, "baseline")]
