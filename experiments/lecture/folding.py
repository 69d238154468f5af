"""Folding: items of a community that a user has nothing to do with, among that user's top ten."""

import itertools
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import block_diag, csr_array

import smgjax
from experiments.core.findings import mean
from experiments.core.tables import markdown
from experiments.lecture.site import Site, read_cell
from smgjax.datasets.load import load
from smgjax.ranking.measures import judged_users, measure
from smgjax.signals import wals
from smgjax.signals.contract import Observed

K, DIMENSIONS, COMMUNITIES = 10, 8, 6
_SIZE, _EACH = 60, 12
_POSITIVES = smgjax.Loss("positives", lambda positive, _: (1 - positive) ** 2, negatives=0)
_WAYS: dict[str, dict[str, Any]] = {
    "`dnn`, positives only": {"loss": _POSITIVES},
    "`dnn`, uniform negatives": {"loss": "bpr"},
    "`dnn`, hard negatives": {"loss": "bpr", "negative_sampling": "hard"},
}


def communities(count: int, seed: int) -> csr_array:
    """Each has its own users and items. A user takes the items nearest to them on a plane."""
    rng, blocks = np.random.default_rng(seed), []
    for _ in range(count):
        distances = np.linalg.norm(rng.random((_SIZE, 1, 2)) - rng.random((_SIZE, 2)), axis=-1)
        chosen = distances.argsort(axis=1).argsort(axis=1) < _EACH
        blocks.append(csr_array((chosen | np.eye(_SIZE, dtype=bool)).astype(np.float32)))
    return csr_array(block_diag(blocks))


def foreign_share(top: NDArray[np.integer]) -> float:
    return float(np.mean(top // _SIZE != np.arange(len(top))[:, None] // _SIZE))


def run(site: Site) -> None:
    seeds, epochs = (1, 20) if site.smoke else (3, 50)

    def compute() -> dict[str, Any]:
        shares: dict[str, list[float]] = {name: [] for name in (*_WAYS, "WALS")}
        for seed in range(seeds):
            pairs = communities(COMMUNITIES, seed)
            for name, way in _WAYS.items():
                settings = {
                    "encoder": "dnn",
                    "l2": 0.0,
                    "fixed_epochs": epochs,
                    "seed": seed,
                    **way,
                }
                shares[name].append(foreign_share(_top_of_dnn(pairs, settings)))
            shares["WALS"].append(foreign_share(_top_of_wals(pairs)))
        return {"epochs": epochs, "shares": shares}

    site.cell("folding", compute)


def _top_of_dnn(pairs: csr_array, settings: dict[str, Any]) -> NDArray[np.integer]:
    with tempfile.TemporaryDirectory() as place:
        smgjax.fit(pairs, out=place, dimensions=DIMENSIONS, progress=False, **settings)
        found = smgjax.recommend(place, k=K).recommendations
    return np.array([list(map(int, each.items)) for each in found])


def _top_of_wals(pairs: csr_array) -> NDArray[np.integer]:
    def top(train: csr_array, settings: tuple[float, float]) -> NDArray[np.integer]:
        arrays = wals.fit(Observed(train, train), DIMENSIONS, *settings, nu=0, sweeps=15)
        scores = wals.embed(arrays, train) @ arrays["items"].T
        return np.argsort(-np.where(train.toarray(), -np.inf, scores), axis=1)[:, :K]

    def fitness(settings: tuple[float, float]) -> float:
        found = measure(top(split.train, settings)[users], split.held_out[users], K)
        return found[f"ndcg@{K}"].mean()

    split = load(pairs).development()
    users = judged_users(split.held_out)
    return top(pairs, max(itertools.product((1, 4, 16), (1, 4, 16)), key=fitness))


def table(results: Path) -> str:
    if (cell := read_cell(results, "folding")) is None:
        return markdown([])
    column = f"Share of the top {K} from other communities"
    rows = [{"Model": name, column: mean(each).text()} for name, each in cell["shares"].items()]
    facts = COMMUNITIES, DIMENSIONS, cell["epochs"], len(cell["shares"]["WALS"])
    return markdown(rows) + "\n\n{} communities, {} dimensions, {} epochs and {} seeds.".format(
        *facts
    )
