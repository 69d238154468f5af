"""Whether smgjax is right on this machine's GPU, and how fast it is there beside PyTorch.

    python -m experiments.gpu            # agreement with the CPU, and a population's speed
    python -m experiments.gpu --search   # and then the paper's whole search on LastFM

It needs the `gpu` and `benchmark` extras. The result file is saved after each part, and
`python -m experiments.publish` takes it into docs/devices.md.
"""

import concurrent.futures
import functools
import sys
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags

from experiments.core.cells import RESULTS, save
from experiments.timing import ours, report
from experiments.timing.apart import apart

_SEARCH = flags.DEFINE_bool("search", False, "Also run the paper's search of 100 generations.")
_RESULTS = flags.DEFINE_string("results", str(RESULTS), "The folder of results.")

_DATA, _EPOCHS, _FORMULAS = "lastfm", 10, 50
_MOST = {"vectors": 0.02, "ndcg": 0.002}
"""How far the GPU may be from the CPU: by the vectors' relative distance, and in NDCG@20."""


def agreement(found: dict[str, Any], expected: dict[str, Any]) -> dict[str, Any]:
    """The largest gaps between two results of `ours.trained`."""
    tables = zip(found["tables"], expected["tables"], strict=True)
    gaps = {
        "vectors": float(np.max([np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in tables])),
        "ndcg": float(np.max(np.abs(np.subtract(found["ndcg"], expected["ndcg"])))),
    }
    agrees = all(gaps[name] <= most for name, most in _MOST.items())
    return {**gaps, "most": _MOST, "agrees": agrees, "trainings": len(found["ndcg"])}


def main(_: list[str]) -> None:
    from experiments.timing import others

    results = Path(_RESULTS.value)
    path, trained = results / "speed" / "gpu.json", functools.partial(apart, ours.trained, _DATA)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        found, expected = pool.map(trained, (None, "cpu"))
    if found["backend"] != "gpu":
        sys.exit("gpu: JAX has found no GPU. Install the gpu extra.")
    row: dict[str, Any] = {"agreement": agreement(found, expected)}
    row["populations"] = []
    save(path, row)
    for layers in (3, 0):
        smgjax = apart(ours.candidates, _DATA, layers, _EPOCHS, _FORMULAS, {}, "paper", True)
        pytorch = apart(others.tuned, _DATA, layers, _EPOCHS, "cuda", 3)
        row["populations"].append(
            {"data": _DATA, "layers": layers, "smgjax": smgjax, "pytorch": pytorch}
        )
        save(path, row)
    if _SEARCH.value:
        save(path, row | {"search": apart(ours.search, _DATA, 100, {})})
    print(report.gpu(results))
    if not row["agreement"]["agrees"]:
        sys.exit("gpu: The GPU and the CPU disagree.")


if __name__ == "__main__":
    app.run(main)
