"""A signal of your own: how often an item is taken together with those in the history."""

import tempfile
from typing import Any

import smgjax


def fit(data: Any, damping: float) -> dict[str, Any]:
    together = data.train.T @ data.train
    return {"weights": together.multiply(1 / (together.diagonal() + damping))}


def score(arrays: dict[str, Any], histories: Any) -> Any:
    return histories @ arrays["weights"]


TOGETHER = smgjax.Signal("together", fit, score, settings={"damping": 10.0})

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as out:
        print(smgjax.search("demo", signals=[TOGETHER, "popularity"], out=out).describe())
