"""What `fit`, `recommend`, `explain` and `export` return."""

import dataclasses
from collections.abc import Sequence
from typing import Literal

from tabulate import tabulate

from smgjax.runs.record import Record
from smgjax.training.resources import Route

Serving = Literal["index", "rerank"]
Status = Literal["known", "filtered_out", "unknown", "new"]


@dataclasses.dataclass(frozen=True)
class FitResult(Record):
    """A formula trained on every row.

    Attributes:
        learned: The formula with its trained numbers written in.
        settings: The loss, rate, l2 and epochs. A blend has none: they are in its formula.
        validation: The measures that the epochs were chosen by, unless they were known.
        replaced: Whether the folder held an earlier model.
        collapsed: Whether the model has not learned its own pairs. Such a one never replaces a
            sound one.
    """

    metric: str
    learned: str
    settings: dict[str, str | int | float]
    validation: dict[str, float] | None
    data: str
    synthetic: bool
    users: int
    items: int
    pairs: int
    seconds: float
    route: Route
    replaced: bool
    notices: tuple[str, ...]
    out: str
    collapsed: bool = False

    def describe(self) -> str:
        """The result as text for a terminal."""
        settings = ", ".join(f"{name} {value}" for name, value in self.settings.items())
        lines = [
            f"{'Trained' if settings else 'Fitted'} {self.learned} on all {self.pairs:,} pairs of "
            f"{self.data}{' (synthetic)' * self.synthetic} in {self.seconds:,.0f} s"
            f"{settings and ': '}{settings}."
        ]
        if self.validation:
            measures = ", ".join(f"{name} {value:.4f}" for name, value in self.validation.items())
            chosen = "epochs" if "loss" in self.settings else "settings"
            lines.append(f"The {chosen} were chosen on validation, which gave {measures}.")
        verb = "has replaced the one" if self.replaced else "is"
        lines.append(f"The model {verb} in {self.out}.")
        return "\n".join(lines + ["It has collapsed, and should not be served."] * self.collapsed)


@dataclasses.dataclass(frozen=True)
class Recommendation:
    """A user's items, the best first.

    Attributes:
        status: `filtered_out` is a user of the source on whom nothing was trained. `new` is a
            query, a history or an item that was given.
        source: Whether the items come from the model. Only then do they have `scores`.
        skipped: The ids in the request that the model does not know.
    """

    user: str
    status: Status
    source: Literal["model", "popular"]
    items: tuple[str, ...]
    scores: tuple[float, ...] | None
    skipped: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class RecommendResult(Record):
    """A recommendation for each user, unless they went to the file `out`.

    Attributes:
        counts: Users by status.
    """

    recommendations: tuple[Recommendation, ...]
    counts: dict[str, int]
    metric: str
    route: Route
    notices: tuple[str, ...]
    out: str | None

    def describe(self) -> str:
        """The result as text for a terminal."""
        if self.out is not None:
            counts = ", ".join(f"{count:,} {status}" for status, count in self.counts.items())
            return _noted([f"Wrote {self.out}. Users: {counts}."], self.notices)
        rows = [
            (_shown(each.user), each.status, each.source, ", ".join(map(_shown, each.items)))
            for each in self.recommendations
        ]
        table = tabulate(rows, ("user", "status", "source", "items"), disable_numparse=bool(rows))
        return _noted([table], self.notices)


@dataclasses.dataclass(frozen=True)
class Explanation(Record):
    """A formula, and how it can be served.

    Attributes:
        simplified: A formula with the same scores. `latex` is this one's.
        ranks_as: A formula with the same order for each user.
        query: For `index`, the parts of the query's vector. `item` has those of the item's.
        width: The length of those vectors, when `u` and `v` have `dimensions`.
        reason: For `rerank`, what stands in the way of an index.
        signals: The signals that a blend reads, which serving must hold.
        needs: What serving needs: with each request, in memory, and at each refit.
    """

    metric: str
    simplified: str
    latex: str
    ranks_as: str
    serving: Serving
    dimensions: int
    query: tuple[str, ...] = ()
    item: tuple[str, ...] = ()
    width: int | None = None
    reason: str | None = None
    notices: tuple[str, ...] = ()
    signals: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()

    def describe(self) -> str:
        """The result as text for a terminal."""
        facts = [("Simplified", self.simplified), ("LaTeX", self.latex)]
        facts += [("Ranks as", self.ranks_as)] * (self.ranks_as != self.simplified)
        facts += [("" if place else "Signals", each) for place, each in enumerate(self.signals)]
        if self.serving == "index":
            facts += [
                ("Serving", "index: it ranks as the inner product of these two vectors"),
                ("Query", f"[{', '.join(self.query)}]"),
                ("Item", f"[{', '.join(self.item)}]"),
                ("Width", f"{self.width:,}, for u and v of {self.dimensions:,}"),
            ]
        elif self.signals:
            facts += [
                ("Serving", "rerank: it is computed from the user's history, with no index"),
                ("Why", f"No vector index serves it: {self.reason}."),
                ("Export", "Every export computes it. SQL also stores the lists of known users."),
            ]
        else:
            facts += [
                ("Serving", "rerank: retrieve by an inner product, then order by the formula"),
                ("Why", f"It does not separate: {self.reason}."),
                ("Recall", "`smgjax export` measures it for a trained model."),
            ]
        facts += [("" if place else "Needs", each) for place, each in enumerate(self.needs)]
        return _noted([f"{label:<12}{text}" for label, text in facts], self.notices)


@dataclasses.dataclass(frozen=True)
class Recall:
    """The share of the model's top K that reranking so many retrieved items gives."""

    depth: int
    recall: float


@dataclasses.dataclass(frozen=True)
class ExportResult(Record):
    """An export, and its check on `checked` users.

    Attributes:
        agreement: The share of the model's top K that the export gives. A tie counts.
        retrieved_by: The formula that the exported `query` and `item` vectors rank as. For a
            blend, it is written within the signal that they are from.
        depth: For `rerank`, how many items an index is asked for. For a blend, the length of the
            users' lists if they are stored.
        signals: Those that the model reads, if it is made of signals.
        loss: 1 less the NDCG of the export's lists, if the model's own are the truth.
        basket_loss: The same for baskets of up to five of those users' items. None on queries.
        megabytes: The size of the files.
    """

    to: str
    metric: str
    serving: Serving
    retrieved_by: str
    width: int
    k: int
    checked: int
    agreement: float
    depth: int | None
    recalls: tuple[Recall, ...]
    files: tuple[str, ...]
    notices: tuple[str, ...]
    out: str
    signals: tuple[str, ...] = ()
    loss: float = 0.0
    basket_loss: float | None = None
    megabytes: float = 0.0

    def describe(self) -> str:
        """The result as text for a terminal."""
        lines = [f"Exported {self.metric} to {self.out}: {', '.join(self.files)}."]
        lines[0] += f" They take {self.megabytes:,.1f} MB."
        recalls = ", ".join(f"{each.recall:.2%} at {each.depth:,}" for each in self.recalls)
        how = {
            "faiss": "through the index",
            "pgvector": "by an exact search of its vectors. load.sql measures it on the server",
        }.get(self.to, "scoring every item")
        if self.serving == "index":
            lines.append(f"Serving: index, with vectors of {self.width:,} numbers.")
        elif self.signals:
            how = "from stored lists" if self.depth else "from each user's history"
            lines += [
                f"Serving: {how}, with no index.",
                f"Its vectors of {self.width:,} numbers are those of {self.retrieved_by}. "
                f"Their recall of the model's top {self.k}, by depth: {recalls}.",
            ]
        else:
            lines += [
                f"Serving: rerank, since the formula does not separate. An index retrieves "
                f"{self.depth:,} items by {self.retrieved_by}, "
                f"with vectors of {self.width} numbers.",
                f"Recall of retrieve-then-rerank, by depth: {recalls}.",
            ]
        lines.append(
            f"Agreement with the model's top {self.k}: {self.agreement:.2%}, over "
            f"{self.checked:,} users, {how}."
        )
        baskets = "" if self.basket_loss is None else f", and {self.basket_loss:.4f} for baskets"
        lines.append(
            f"Loss in NDCG@{self.k} against the model's own lists: {self.loss:.4f} for those"
            f"{baskets}."
        )
        return _noted(lines, self.notices)


def _noted(lines: Sequence[str], notices: Sequence[str]) -> str:
    return "\n".join([*lines, *(f"Notice: {each}" for each in notices)])


def _shown(text: str) -> str:
    """An id that a terminal would obey, or that would run into the next, is quoted."""
    plain = text.isprintable() and text == text.strip() and "," not in text
    return text if plain and text else repr(text)
