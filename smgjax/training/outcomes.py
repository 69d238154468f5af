"""An outcome as bytes, for a checkpoint or for another process. Its `state` is left out."""

import io
import json
from typing import Any

import jax
import numpy as np

from smgjax.inputs import Tower
from smgjax.metrics.tracing import FormulaParams
from smgjax.ranking.full import Model
from smgjax.training.jobs import Outcome

_FIELDS = ("status", "epochs", "measures", "learned", "curve", "seconds", "collapsed")


def to_bytes(outcome: Outcome) -> bytes:
    """A line of JSON, and then each array in NumPy's format."""
    header: dict[str, Any] = {name: getattr(outcome, name) for name in _FIELDS}
    header["per_user"] = None if outcome.per_user is None else list(outcome.per_user)
    header["model"] = None
    arrays: list[Any] = list((outcome.per_user or {}).values())
    if outcome.model is not None:
        leaves = jax.tree.leaves(outcome.model)
        is_formula = isinstance(outcome.model.scorer_params, FormulaParams)
        header["model"] = {"arrays": len(leaves), "formula": is_formula}
        header["model"]["towers"] = len(outcome.model.towers)
        arrays += leaves
    stream = io.BytesIO()
    stream.write(json.dumps(header).encode() + b"\n")
    for array in arrays:
        np.save(stream, np.asarray(array), allow_pickle=False)
    return stream.getvalue()


def from_bytes(data: bytes) -> Outcome:
    """The parameters of a scorer other than a formula come back as a flat tuple."""
    stream = io.BytesIO(data)
    header = json.loads(stream.readline())
    header["curve"] = tuple(map(tuple, header["curve"]))
    if header["per_user"] is not None:
        header["per_user"] = {name: np.load(stream) for name in header["per_user"]}
    if (model := header["model"]) is not None:
        users, items, *rest = (np.load(stream) for _ in range(model["arrays"]))
        size = len(Tower._fields)
        params = rest[: len(rest) - size * model["towers"]]
        towers = tuple(Tower(*rest[i : i + size]) for i in range(len(params), len(rest), size))
        scorer_params = FormulaParams(*params) if model["formula"] else tuple(params)
        header["model"] = Model(users, items, scorer_params, towers)
    return Outcome(**header)
