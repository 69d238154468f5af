"""Does the verdict see no gain where there is none, and see one where there is?"""

import collections
import dataclasses
import itertools
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

import smgjax
from experiments.racing.arena import Arena
from smgjax.datasets.dataset import Dataset
from smgjax.datasets.load import load
from smgjax.metrics.scaling import DOT
from smgjax.verdict.intervals import estimate
from smgjax.verdict.records import compare

CASES = {
    "redrawn": "Items redrawn uniformly",
    "planted": "As it is",
    "random-starts": "As it is, starting from random formulas alone",
}
_SEEDS = 5


def against_itself(arena: Arena, tunings: int) -> dict[str, Any]:
    """The dot product is tuned and tested many times, on new seeds. All pairs are compared."""
    picks = [arena.tuned(DOT, seed=1000 + each) for each in range(tunings)]
    seeds = np.arange(tunings * _SEEDS).reshape(tunings, _SEEDS).tolist()
    scores = itertools.starmap(arena.tested, zip(picks, seeds, strict=True))
    gaps = [one - other for one, other in itertools.combinations(scores, 2)]
    return {
        "outcomes": dict(collections.Counter(compare("dot", "dot", gap).outcome for gap in gaps)),
        "wrong_without_luck": sum(abs(mean) > margin for mean, margin in map(estimate, gaps)),
    }


def redrawn(dataset: Dataset, seed: int) -> Dataset:
    """Each user keeps their number of items, and gets items drawn uniformly."""
    pairs = dataset.all_pairs().toarray()
    fresh = load(csr_array(np.random.default_rng(seed).permuted(pairs, axis=1)))
    return dataclasses.replace(fresh, name="redrawn", synthetic=True)


def verdict(arena: Arena, case: str, seed: int, out: Path, **flags: Any) -> dict[str, Any]:
    """A whole search, in one of the `CASES`."""
    dataset = redrawn(arena.dataset, seed) if case == "redrawn" else arena.dataset
    settings = arena.training | flags | {"seed": seed, "known_starts": case != "random-starts"}
    result = smgjax.search(
        dataset, out=out, method="race", shared_trainings=arena.store, progress=False, **settings
    )
    assert result.verdict is not None
    return {
        "case": case,
        "settings": settings,
        "outcome": result.verdict.outcome,
        "gain": result.verdict.gain,
        "winner": result.winner.metric,
        "hand_made": result.verdict.hand_made is None,
    }
