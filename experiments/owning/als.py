"""`implicit`'s ALS as the model that a user runs, trained on a split that `data --out` wrote."""

import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

import smgjax
from experiments.blending import logs
from experiments.core.tables import markdown
from smgjax.ranking.measures import ndcg

K = 20
_LIST, _BUDGET, _BRIEF = 200, 120, 25
_SETTINGS = [{"alpha": a, "regularization": r} for a in (2, 10) for r in (10, 100)]
_ALL = ("train", "validation", "test")


class Als(NamedTuple):
    users: Any
    items: Any
    model: Any
    pairs: csr_matrix

    def vectors(self) -> dict[str, Any]:
        return {
            "user_vectors": (self.users, self.model.user_factors),
            "item_vectors": (self.items, self.model.item_factors),
        }

    def lists(self, hidden: csr_matrix | None) -> dict[str, list[str]]:
        rows, pairs = np.arange(len(self.users)), self.pairs if hidden is None else hidden
        found, _ = self.model.recommend(rows, pairs, _LIST, hidden is not None)
        return dict(zip(self.users, self.items[found].tolist(), strict=True))


def read(split: Path, *parts: str) -> Any:
    import pandas as pd

    paths = (split / f"{each}.csv" for each in parts)
    return pd.concat([pd.read_csv(each, dtype=str, keep_default_na=False) for each in paths])


def trained(rows: Any, factors: int = 64, **settings: Any) -> Als:
    from implicit.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    (u, users), (v, items) = (rows[side].factorize() for side in ("user", "item"))
    pairs = csr_matrix((np.ones(len(u), np.float32), (u, v))).sign()
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(factors, random_state=0, **settings)
        model.fit(pairs, show_progress=False)
    return Als(users.to_numpy(str), items.to_numpy(str), model, pairs)


def scored(lists: dict[str, Any], held_out: Any) -> float:
    """NDCG over the users who have a list, in plain Python."""
    discounts, found = 1 / np.log2(np.arange(K) + 2), []
    for user, wanted in held_out.groupby("user")["item"].agg(set).items():
        if user in lists:
            gain = sum(x for x, item in zip(discounts, lists[user], strict=False) if item in wanted)
            found.append(gain / discounts[: len(wanted)].sum())
    return float(np.mean(found))


def _tuned(split: Path, repeats: bool) -> dict[str, Any]:
    def validation(settings: dict[str, Any]) -> float:
        als = trained(read(split, "train"), **settings)
        return scored(als.lists(None if repeats else als.pairs), read(split, "validation"))

    return max(_SETTINGS, key=validation)


def _as_frame(lists: dict[str, list[str]]) -> Any:
    import pandas as pd

    rows = ((user, item, n) for user, own in lists.items() for n, item in enumerate(own, 1))
    return pd.DataFrame(rows, columns=["user", "item", "rank"])


def retail() -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as place:
        smgjax.data(**logs.flags_of("online-retail"), out=(split := Path(place, "split")))
        als = trained(read(split, "train"), **(settings := _tuned(split, repeats=True)))
        lists, rows = als.lists(None), []
        ways = {"Vectors": als.vectors(), "Lists": {"against_recommendations": _as_frame(lists)}}
        for way, flags in ways.items():
            result = smgjax.search(
                split, out=Path(place, way), repeats=True, time_budget=_BUDGET, **flags
            )
            verdict = result.verdict
            assert verdict and verdict.covered
            facts = {"interval": verdict.interval, "leak": verdict.leak, **vars(verdict.covered)}
            rows.append({"way": way, "formula": result.winner.metric, **facts})
        return {"settings": settings, "scorer": scored(lists, read(split, "test")), "rows": rows}


def retail_table(cell: dict[str, Any]) -> str:
    rows = [
        {
            "Given as": row["way"],
            "Users covered": f"{row['users']:,}",
            "ALS": f"{row['baseline']:.4f}",
            "ALS, scored without smgjax": f"{cell['scorer']:.4f}",
            "The winner": f"{row['winner']:.4f}",
            "Gain, 95%": "{:+.4f} to {:+.4f}".format(*row["interval"]),
        }
        for row in cell["rows"]
    ]
    winners = (f"- With {row['way'].lower()}: `{row['formula']}`" for row in cell["rows"])
    return "\n".join([markdown(rows), "", *winners])


def leaks() -> dict[str, Any]:
    rows = []
    for name in ("lastfm", "movietweetings", "online-retail"):
        flags = logs.flags_of(name)
        with tempfile.TemporaryDirectory() as place:
            smgjax.data(**flags, out=(split := Path(place, "split")))
            repeats = flags.get("repeats", False)
            settings = _tuned(split, repeats)
            for parts in (_ALL[:1], _ALL):
                vectors = trained(read(split, *parts), **settings).vectors()
                brief: Any = {"time_budget": _BRIEF, "signals": "popularity", "repeats": repeats}
                result = smgjax.search(split, out=Path(place, parts[-1]), **brief, **vectors)
                assert result.verdict
                tested = {x.metric: ndcg(x.test) for x in result.contenders}
                rows.append(
                    {
                        "log": logs.LOGS[name].title,
                        "leaked": parts == _ALL,
                        "test": tested[result.verdict.baseline],
                        "warned": result.verdict.leak,
                    }
                )
    return {"rows": rows}


def leaks_table(cell: dict[str, Any]) -> str:
    return markdown(
        [
            {
                "Log": row["log"],
                "ALS learned from": "Every row" if row["leaked"] else "`train.csv`",
                "Its test NDCG@20": f"{row['test']:.4f}",
                "`leak`": str(row["warned"]).lower(),
            }
            for row in cell["rows"]
        ]
    )
