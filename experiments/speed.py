"""What a candidate costs here, beside a dot product elsewhere. Run it on an idle machine.

    python -m experiments.speed                                     # the table of candidates
    python -m experiments.speed --part=search                       # ten generations on LastFM
    python -m experiments.speed --part=memory

It needs the `benchmark` extra. Each row is saved as it finishes, under the backend that ran it.
"""

import functools
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from absl import app, flags

from experiments.core.cells import RESULTS, save
from experiments.timing import by_hand, ours, report
from experiments.timing.apart import apart
from smgjax.errors import SmgjaxError

_PART = flags.DEFINE_enum("part", "candidates", ["candidates", "search", "memory"], "What to time.")
_DATA = flags.DEFINE_list("data", "lastfm,ml-1m", "Data sets.")
_LAYERS = flags.DEFINE_list("layers", "3,0", "LightGCN's layers; 0 is plain tables.")
_GENERATIONS = flags.DEFINE_integer("generations", 10, "Of --part=search.", lower_bound=0)
_YARDSTICK = flags.DEFINE_string(
    "yardstick", None, "Another script to time: `SCRIPT DATA --layers L --epochs E` prints JSON."
)
_RESULTS = flags.DEFINE_string("results", str(RESULTS), "The folder of results.")

_WORK = {
    ("ml-1m", True): (1, 12),
    ("ml-1m", False): (5, 20),
    ("gowalla", True): (1, 6),
    ("gowalla", False): (2, 12),
}
"""The epochs and the formulas on the large sets, with a graph and without. Elsewhere: 10 and 50."""

_GOWALLA = 29_858, 40_981, 1_027_370
Rows = Iterator[tuple[str, dict[str, Any]]]


def _elsewhere(data: str, layers: int, epochs: int, backend: str) -> dict[str, Any]:
    from experiments.timing import others

    device = "cuda" if backend == "gpu" else "cpu"
    row = {"pytorch": apart(others.tuned, data, layers, epochs, device)}
    if _YARDSTICK.value:
        command = [
            sys.executable,
            _YARDSTICK.value,
            data,
            f"--layers={layers}",
            f"--epochs={epochs}",
        ]
        said = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        row["yardstick"] = {"seconds": said["candidate_s"], "ndcg": said["validation_ndcg@20"]}
    return row


def _seeds(data: str, epochs: int) -> dict[str, Any]:
    """Three runs of each, in turn, since each takes only seconds."""
    contenders = {
        "smgjax": functools.partial(apart, ours.seeds, data, by_hand.FORMULA, epochs, 5),
        "by_hand": functools.partial(apart, by_hand.seeds, data, epochs, 5),
    }
    runs = [{name: run() for name, run in contenders.items()} for _ in range(3)]
    return {"formula": by_hand.FORMULA, "runs": runs}


def _candidates() -> Rows:
    from experiments.timing import others

    for data in _DATA.value:
        for layers in map(int, _LAYERS.value):
            epochs, count = _WORK.get((data, layers > 0), (10, 50))
            small = (data, layers > 0) not in _WORK
            row: dict[str, Any] = {"data": data, "layers": layers, "epochs": epochs, "count": count}
            timed = functools.partial(apart, ours.candidates, data, layers, epochs, count)
            row["smgjax"] = timed({})
            row |= _elsewhere(data, layers, epochs, backend := row["smgjax"]["backend"])
            if small:
                row["wide"] = timed({}, "wide")
            if small and backend == "cpu":
                row["cores"] = timed({"kernels": "jax"})
            if small and backend == "cpu" and not layers:
                row["vmap"] = timed({"kernels": "jax", "schedule": "vmap"})
                row["seeds"] = _seeds(data, epochs)
            row["geometric"] = apart(others.geometric, data, layers, epochs, None if small else 8)
            if not layers:
                row["implicit"] = apart(others.implicit_bpr, data, epochs)
            yield f"candidates-{data}-{layers}-{backend}", row


def _search() -> Rows:
    data, generations = _DATA.value[0], _GENERATIONS.value
    row: dict[str, Any] = {"data": data, "generations": generations}
    row["smgjax"] = apart(ours.search, data, generations, {})
    backend = row["smgjax"]["backend"]
    yield f"search-{data}-{generations}-{backend}", row | _elsewhere(data, 3, 10, backend)


def _memory() -> Rows:
    for times in (1, 10):
        sizes = [times * each for each in _GOWALLA]
        yield f"growth-{times}", {"times": times, **apart(ours.growth, *sizes, 20, 2000)}
    # A step as large as an epoch: what is held is at least what the paper's steps hold.
    quick = {"proxy_epochs": 1, "epochs": 1, "batch_size": 2**17}
    yield "population-gowalla", apart(ours.search, "gowalla", 0, quick)


def main(_: list[str]) -> None:
    results = Path(_RESULTS.value)
    rows, table = {
        "candidates": (_candidates, report.candidates),
        "search": (_search, report.search),
        "memory": (_memory, report.memory),
    }[_PART.value]
    try:
        for name, row in rows():
            save(results / "speed" / f"{name}.json", row)
            print(f"Saved {name}", file=sys.stderr)
    except SmgjaxError as error:
        sys.exit(f"speed: {error}")
    print(table(results))


if __name__ == "__main__":
    app.run(main)
