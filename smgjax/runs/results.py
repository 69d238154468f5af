"""What the commands return, and `result.json` holds."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import Markup, escape
from tabulate import tabulate

from smgjax.metrics.printing import ELIDED, abridged
from smgjax.runs.record import Record
from smgjax.runs.tables import copyable, settings_flags, to_html, to_rows, typeset
from smgjax.training.resources import Route
from smgjax.verdict.records import BlendFacts, Evaluation, Verdict


@dataclasses.dataclass(frozen=True)
class Seconds:
    """Wall time over all attempts. `search` is the search loop, with its compilation."""

    search: float
    total: float


@dataclasses.dataclass(frozen=True)
class Moment:
    """The best so far, at the end of a generation."""

    generation: int
    seconds: float
    trained: int
    metric: str
    fitness: float


@dataclasses.dataclass(frozen=True)
class FrontPoint:
    """A formula that no smaller one matched in the search."""

    metric: str
    size: int
    fitness: float


@dataclasses.dataclass(frozen=True)
class SearchProgress(Record):
    """The contents of `progress.json`: how far the search loop has come.

    Attributes:
        planned: The last generation of the plan.
        counts: Candidates by status.
    """

    planned: int
    counts: dict[str, int]
    timeline: tuple[Moment, ...]
    front: tuple[FrontPoint, ...]


@dataclasses.dataclass(frozen=True)
class SearchResult(Record):
    """The end of a search.

    Attributes:
        winner: The best on validation: of `contenders` or, with no verdict, of `finalists`. Its
            `metric` has its trained numbers: with its `settings`, it is the model that was tested.
        finalists: In the paper's methods and with no verdict, the best of the search and then the
            dot product, trained fully and untuned.
        contenders: The verdict's formulas, each tuned alike.
        references: Popularity with EASE and WALS or, on queries, with BM25. In a blend search, the
            other signals, each at the best settings that were tried for it alone.
        trained: The candidates trained, or the blends fitted, in the search loop.
        borrowed: Trainings that came from `--shared_trainings`, and so cost no time here.
        surrogate: The surrogate's cross-validated rank correlation, and a ridge model's.
        blend: Of a blend search, the winner's terms and costs.
    """

    winner: Evaluation
    verdict: Verdict | None
    finalists: tuple[Evaluation, ...]
    contenders: tuple[Evaluation, ...]
    references: tuple[Evaluation, ...]
    trained: int
    borrowed: int
    seconds: Seconds
    progress: SearchProgress
    surrogate: dict[str, Any] | None
    data: str
    synthetic: bool
    route: Route
    notices: tuple[str, ...]
    out: str
    blend: BlendFacts | None = None

    def describe(self) -> str:
        """The result as text for a terminal."""
        blocks = [self._title()]
        if self.blend:
            ending = self.verdict.sentences if self.verdict else [f"Best: {self.winner.metric}"]
            rows = _table([*self.contenders, *self.references], wrapped=True)
            return "\n\n".join([*blocks, rows, _blend_facts(self.blend), "\n".join(ending)])
        if self.surrogate:
            blocks.append(f"Surrogate: {surrogate_facts(self)}.")
        if self.finalists:
            blocks.append(
                f"The best of the search, and the baseline, untuned:\n{_table(self.finalists)}"
            )
        if self.verdict is None:
            best = f"Best on validation: {self.winner.metric}"
            return "\n\n".join([*blocks, *_how_to_copy(self.winner), best])
        blocks.append(f"Tuned alike:\n{_table([*self.contenders, *self.references])}")
        blocks += _how_to_copy(self.winner)
        return "\n\n".join([*blocks, "\n".join(self.verdict.sentences)])

    def _title(self) -> str:
        done = "formulas fitted" if self.blend else "candidates trained"
        return (
            f"Searched {_named(self)}: {self.trained:,} {done} in "
            f"{self.seconds.search:,.0f} s, and {self.seconds.total:,.0f} s in all, on "
            f"{self.route.describe()}. The run is in {self.out}."
        )

    def _repr_html_(self) -> str:
        """The result in a notebook: the verdict, the winner typeset, and a table."""
        winner = Markup('Best on validation: <span style="font-size: 1.4em">{}</span>')
        shown = [winner.format(typeset(self.winner.learned or self.winner.metric))]
        tables = [to_html([*self.contenders, *self.references] or self.finalists)]
        unjudged = "No verdict." if self.blend else "No verdict: nothing was tuned."
        if self.blend:
            shown.append(copyable(self.winner.metric))
            tables += [Markup(_blend_terms(self.blend, "html")), escape(_blend_costs(self.blend))]
        sentences = self.verdict.sentences if self.verdict else [unjudged]
        return _for_notebook(*sentences, *shown, *filter(None, tables), self._title())


@dataclasses.dataclass(frozen=True)
class EvaluateResult(Record):
    """One evaluation for each formula, and then for each baseline."""

    results: tuple[Evaluation, ...]
    seconds: float
    data: str
    synthetic: bool
    route: Route
    notices: tuple[str, ...]

    def describe(self) -> str:
        """The result as text for a terminal."""
        return f"{self._title()}\n\n{_table(self.results)}"

    def _title(self) -> str:
        return f"Evaluated on {_named(self)} in {self.seconds:,.0f} s, on {self.route.describe()}."

    def _repr_html_(self) -> str:
        return _for_notebook(to_html(self.results), self._title())


def with_cold_notice(result: SearchResult, data: Mapping[str, Any]) -> SearchResult:
    """The result, with a notice if its verdict ranked the cold users of this data summary."""
    counted = result.verdict is None or result.verdict.cold_users is not None
    if counted or data["retrieval"] or not any(data["cold_users"].values()):
        return result
    notice = (
        f"This stored verdict ranked cold users ({data['cold_users']['test']:,} in the test) by "
        "untrained vectors, though they are served the most popular items. Its gain may come from "
        "them. A search into another --out scores them as they are served."
    )
    return dataclasses.replace(result, notices=(*result.notices, notice))


def _how_to_copy(winner: Evaluation) -> list[str]:
    flags = " ".join(f"--{name}={value}" for name, value in settings_flags(winner).items())
    return [f"To train the winner elsewhere, give its formula with {flags}."] * bool(flags)


def _blend_facts(facts: BlendFacts) -> str:
    return "\n\n".join(filter(None, [_blend_terms(facts, "simple"), _blend_costs(facts)]))


def _blend_terms(facts: BlendFacts, layout: str) -> str:
    rows = [(f"{x.weight:g}", x.term, f"{x.adds:+.4f}") for x in facts.terms if x.adds is not None]
    headers = "weight", "term", "adds on validation"
    return tabulate(rows, headers, layout, disable_numparse=True) if rows else ""


def _blend_costs(facts: BlendFacts) -> str:
    return (
        f"The winner takes {facts.fit_seconds:,.1f} s to fit, holds {facts.megabytes:,.1f} MB, and "
        f"ranks {facts.users_per_second:,.0f} lists a second."
    )


def surrogate_facts(result: SearchResult) -> str:
    known = ((name, value) for name, value in (result.surrogate or {}).items() if value is not None)
    return ", ".join(f"{name.replace('_', ' ')} {value:.3g}" for name, value in known)


def _for_notebook(*blocks: str) -> str:
    """Escapes all but `Markup`. The classes keep MathJax from reading a $ in a file's name."""
    block = Markup('<div class="tex2jax_ignore mathjax_ignore" style="margin: 0.6em 0">{}</div>')
    return str(Markup().join(map(block.format, blocks)))


def _named(result: SearchResult | EvaluateResult) -> str:
    return result.data + " (synthetic)" * result.synthetic


def _table(evaluations: Sequence[Evaluation], *, wrapped: bool = False) -> str:
    """A formula that is `wrapped` has a line for each of its terms."""
    rows = [row | {"metric": abridged(row["metric"])} for row in to_rows(evaluations)]
    for row in rows if wrapped else ():
        row["metric"] = re.sub(r" (?=[+-] )", "\n", row["metric"])
    lines = [tabulate(rows, headers="keys", disable_numparse=True)]
    if ELIDED in lines[0]:
        lines.append(f"{ELIDED} has a number for each dimension. They are in result.json.")
    lines += [f"{abridged(e.metric)} trained to {e.learned}" for e in evaluations if e.learned]
    return "\n".join(lines)
