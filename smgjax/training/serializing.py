"""A trial as bytes, for a checkpoint or another process, without its candidate and state."""

import io
import json
from typing import Any

import jax
import numpy as np

from smgjax.inputs import Tower
from smgjax.metrics.tracing import FormulaParams
from smgjax.ranking.full import Model
from smgjax.ranking.measures import ndcg
from smgjax.training.jobs import Candidate, Pace, Trial

_FIELDS = ("status", "epochs", "measures", "learned", "note", "curve", "pace", "collapsed")


def to_bytes(trial: Trial) -> bytes:
    """A line of JSON, and then each array in NumPy's format."""
    header: dict[str, Any] = {name: getattr(trial, name) for name in _FIELDS}
    header["per_user"] = None if trial.per_user is None else list(trial.per_user)
    header["model"] = None
    arrays: list[Any] = list((trial.per_user or {}).values())
    if (model := trial.model) is not None:
        leaves, signal = jax.tree.leaves(model._replace(signal=None)), model.signal or {}
        header["model"] = {
            "arrays": len(leaves),
            "formula": isinstance(model.scorer_params, FormulaParams),
            "towers": len(model.towers),
            "signal": list(signal),
        }
        arrays += [*leaves, *signal.values()]
    stream = io.BytesIO()
    stream.write(json.dumps(header).encode() + b"\n")
    for array in arrays:
        np.save(stream, np.asarray(array), allow_pickle=False)
    return stream.getvalue()


def from_bytes(candidate: Candidate, data: bytes) -> Trial:
    """The parameters of a scorer other than a formula come back as a flat tuple."""
    stream = io.BytesIO(data)
    header = json.loads(stream.readline())
    header["curve"] = curve = tuple(map(tuple, header["curve"]))
    seconds = header.pop("seconds", 0.0)  # Some checkpoints have this in the place of a pace.
    header["pace"] = Pace(*header.get("pace", [seconds / max(1, curve[-1][0] if curve else 1)]))
    if header["per_user"] is not None:
        header["per_user"] = {name: np.load(stream) for name in header["per_user"]}
    if (model := header["model"]) is not None:
        users, items, *rest = (np.load(stream) for _ in range(model["arrays"]))
        size = len(Tower._fields)
        params = rest[: len(rest) - size * model["towers"]]
        towers = tuple(Tower(*rest[i : i + size]) for i in range(len(params), len(rest), size))
        scorer_params = FormulaParams(*params) if model["formula"] else tuple(params)
        signal = {name: np.load(stream) for name in model["signal"]}
        header["model"] = Model(users, items, scorer_params, towers, signal or None)
    return Trial(candidate, fitness=header["measures"] and ndcg(header["measures"]), **header)
