"""Each claim of the paper beside what was measured. Fixed rules say whether it held."""

import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from experiments import figure3, table2, table5, tuned
from experiments.core.cells import Result
from experiments.core.experiment import Experiment
from experiments.core.findings import NDCG, NOTHING, Finding, Mean, mean, ndcg, title, together
from experiments.core.tables import markdown
from smgjax import Evaluation

_STANDARD_ERRORS = 2
_OUTCOMES = {True: "**held**", False: "**did not hold**", None: "not tested: one trial"}


class Line(NamedTuple):
    """A claim's test on one data set and encoder. `held` is None where no error is known."""

    place: str
    measured: str
    held: bool | None
    rests_on: str


class Figure(NamedTuple):
    name: str
    mean: Mean
    trials: int

    def clearly_above(self, *others: "Figure") -> bool | None:
        if any(each.trials < 2 for each in (self, *others)):
            return None
        return all(
            self.mean.value - each.mean.value
            > _STANDARD_ERRORS * math.hypot(self._error(), each._error())
            for each in others
        )

    def _error(self) -> float:
        return (self.mean.spread or 0) / math.sqrt(self.trials)


Test = Callable[[Path], Iterator[Line]]


def beats(
    experiment: Experiment, better: Sequence[str], worse: Sequence[str], on: str = ""
) -> Test:
    """The best on validation of some rows is above that of others. `on` is the only data set."""

    def test(results: Path) -> Iterator[Line]:
        for place, titles, found in _measured(experiment, results, [*better, *worse], on):
            sides = [max(side, key=lambda row: _validation(found[row])) for side in (better, worse)]
            one, other = (_figure(titles[row], found[row]) for row in sides)
            yield _contrast(place, one, other, _rests_on([found[row] for row in sides]))

    return test


def peaks(experiment: Experiment, top: str, ends: Sequence[str]) -> Test:
    """A row is above each of some others."""

    def test(results: Path) -> Iterator[Line]:
        for place, titles, found in _measured(experiment, results, [top, *ends]):
            first, *others = figures = [_figure(titles[row], each) for row, each in found.items()]
            held = first.clearly_above(*others)
            yield Line(place, _listed(figures), held, _rests_on(list(found.values())))

    return test


def faster(quick: str, slow: str) -> Test:
    """In Table 5, a row's search loop takes less time than another's, seed for seed."""

    def test(results: Path) -> Iterator[Line]:
        for place, _, found in _measured(table5.EXPERIMENT, results, [quick, slow]):
            if factors := table5.factors(found[quick], found[slow].results):
                factor = Figure("", mean(factors), len(factors))
                held = factor.clearly_above(Figure("", Mean(1, None), factor.trials))
                measured = f"{factor.mean.text('.2f')} times as fast"
                yield Line(place, measured, held, _rests_on([found[quick]]))

    return test


def _beats_when_tuned(results: Path) -> Iterator[Line]:
    def figure(name: str, each: Evaluation) -> Figure:
        return Figure(name, Mean(ndcg(each.test), (each.test_spread or {}).get(NDCG)), each.seeds)

    places: dict[str, list[tuple[tuned.Entrant, Evaluation | None]]] = {}
    for each in tuned.entrants(results):
        places.setdefault(_place(each.data, each.encoder), []).append((each, each.tuned()))
    for place, entrants in places.items():
        done = [(each, result) for each, result in entrants if result]
        if len(done) == len(entrants) and done[0][0].title == table2.DOT.title:
            best, result = max(done[1:], key=lambda each: ndcg(each[1].validation))
            figures = figure(best.title, result), figure(table2.DOT.title, done[0][1])
            search = f"1 search ({best.found.budget.label()})"
            yield _contrast(place, *figures, f"{search}, tuned, × {result.seeds} seeds")


def _untested(results: Path) -> Iterator[Line]:
    return iter(())


def _measured(
    experiment: Experiment, results: Path, rows: Sequence[str], on: str = ""
) -> Iterator[tuple[str, dict[str, str], dict[str, Finding]]]:
    """Each place where all those rows have run at one budget, with the rows' titles."""
    sheet = experiment.sheet(results)
    for (data, encoder), block in sheet.blocks().items():
        here = [each for each in sheet.results if (each.data, each.encoder) == (data, encoder)]
        if on in ("", data) and (found := together(here, rows)):
            other = "" if data in experiment.data else " (not the paper's data)"
            yield _place(data, encoder) + other, {row.name: row.title for row in block}, found


def _place(data: str, encoder: str) -> str:
    return f"{title(data)}, {title(encoder)}"


def _validation(found: Finding) -> float:
    def of(result: Result) -> float:
        return ndcg(result.best.validation if result.best else None)

    return mean(list(map(of, found.results))).value


def _figure(name: str, found: Finding) -> Figure:
    """A row that diverged scores 0."""
    searches = len(found.results)
    count = searches if searches > 1 else len(found.results[0].seeds)
    return Figure(name, found.test(NDCG) or Mean(0, None), count)


def _contrast(place: str, better: Figure, worse: Figure, rests_on: str) -> Line:
    return Line(place, _listed([better, worse]), better.clearly_above(worse), rests_on)


def _listed(figures: Sequence[Figure]) -> str:
    return "; ".join(f"{each.name}: {each.mean.text()}" for each in figures)


def _rests_on(findings: Sequence[Finding]) -> str:
    """The side with the fewest searches, if any side is a search."""
    searches = [each for each in findings if each.results[0].search] or findings
    least = min(searches, key=lambda each: len(each.results))
    return f"{least.seeds()} ({least.budget.label()})"


_OURS, _HAND_MADE = ("es", "surrogate"), ("dot", "mlp", "transcf")
_TABLE_2, _FIGURE_3 = table2.EXPERIMENT, figure3.EXPERIMENT

CLAIMS: dict[str, Test] = {
    "§4.4: generated metrics beat hand-made ones, under either encoder": beats(
        _TABLE_2, _OURS, _HAND_MADE
    ),
    "They still do when the dot product is tuned (our question)": _beats_when_tuned,
    "§4.4: the inner product beats the MLP and TransCF": beats(_TABLE_2, ["dot"], _HAND_MADE[1:]),
    "§4.4: evolution beats random search": beats(_TABLE_2, _OURS, ["random"]),
    "§4.4: evolution beats AutoLossGen": beats(_TABLE_2, _OURS, ["reinforce"]),
    "§4.4: on LastFM, the surrogate finds a better metric than early stopping": beats(
        _TABLE_2, ["surrogate"], ["es"], on="lastfm"
    ),
    "§4.4: on Gowalla, early stopping finds the better one": beats(
        _TABLE_2, ["es"], ["surrogate"], on="gowalla"
    ),
    "§4.4: so it does on ML-1M": beats(_TABLE_2, ["es"], ["surrogate"], on="ml-1m"),
    "§4.4: the best metrics of a search have a like structure": _untested,
    "§4.5: early stopping speeds the search up (quoted: 10 times)": faster("es", "full"),
    "§4.5: the surrogate speeds it up (quoted: 52 times)": faster("surrogate", "full"),
    "§4.5: the surrogate is faster than early stopping (quoted: 5.2 times)": faster(
        "surrogate", "es"
    ),
    "§4.5: MEC speeds early stopping up (quoted: 1.2 times)": faster("es-mec", "es"),
    "§4.5: MEC speeds the surrogate up (quoted: 1.08 times)": faster("surrogate-mec", "surrogate"),
    "§4.6: a population of 50 beats one of 10": peaks(
        _FIGURE_3, "population-50", ["population-10"]
    ),
    "§4.6: the best mutation ratio is near 0.7": peaks(
        _FIGURE_3, "ratio-0.7", ["ratio-0.1", "ratio-1"]
    ),
    "§4.6: stopping at epoch 10 beats stopping at once": peaks(_FIGURE_3, "stop-10", ["stop-1"]),
}


def table(results: Path) -> str:
    columns = "Claim", "Outcome", "Where", "Measured", "Rests on"
    rows = []
    for claim, test in CLAIMS.items():
        lines = [
            (_OUTCOMES[line.held], line.place, line.measured, line.rests_on)
            for line in test(results)
        ]
        for number, line in enumerate(lines or [("not tested", NOTHING, NOTHING, NOTHING)]):
            rows.append(dict(zip(columns, (claim * (not number), *line), strict=True)))
    return markdown(rows)
