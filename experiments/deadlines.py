"""Does a search keep to its time budget, and use it? By the wall clock, around the whole command.

    python -m experiments.deadlines --places=lastfm/mf,ml-1m/lightgcn --budgets=30,120,900

What has finished is kept.
"""

import functools
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from absl import app, flags

from experiments.core import files, sources
from experiments.core.cells import RESULTS, kept
from experiments.core.tables import markdown
from smgjax import SearchResult


def timed(place: str, budget: float) -> dict[str, Any]:
    """`place` is DATA/ENCODER."""
    data, encoder = place.split("/")
    source, reading = sources.log(data)
    with tempfile.TemporaryDirectory() as out:
        settings = {
            "data": source,
            **reading,
            "method": "race",
            "encoder": encoder,
            "time_budget": budget,
            "out": out,
        }
        words = [f"--{name}={value}" for name, value in settings.items()]
        command, began = [sys.executable, "-m", "smgjax", "search", "--json", *words], time.time()
        said = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
        seconds = time.time() - began
    result = SearchResult.from_dict(json.loads(said))
    verdict = result.verdict
    assert verdict is not None
    baseline = next(each for each in result.contenders if each.metric == verdict.baseline)
    needed = re.findall(r"--time_budget=(\d+) would do", verdict.sentences[0])
    return {
        "place": place,
        "budget": budget,
        "seconds": seconds,
        "load": os.getloadavg()[0],
        "searched": result.trained,
        "outcome": verdict.outcome,
        "seeds": verdict.seeds,
        "winner": result.winner.metric,
        "trainings": {"winner": result.winner.trainings, "baseline": baseline.trainings},
        "needed": int(needed[0]) if needed else None,
    }


def table(results: Path) -> str:
    cells = [files.read_json(path) for path in (results / "deadlines").glob("*.json")]
    rows = [
        {
            "Data and encoder": cell["place"],
            "Budget": f"{cell['budget']:g} s",
            "Used": f"{cell['seconds'] / cell['budget']:.0%}",
            "Load": f"{cell['load']:.1f}",
            "Searched": f"{cell['searched']:,}",
            "Settings tried: baseline, winner": "{baseline}, {winner}".format(**cell["trainings"]),
            "Seeds": str(cell["seeds"]),
            "Answer": f"`{cell['winner']}`; names {cell['needed']} s"
            if cell["needed"]
            else f"`{cell['outcome']}`",
        }
        for cell in sorted(cells, key=lambda cell: (cell["place"], cell["budget"]))
    ]
    machines = " and ".join(sorted({cell["machine"] for cell in cells}))
    return markdown(rows) + f"\n\nMeasured on {machines}." * bool(cells)


def main(_: list[str]) -> None:
    for budget in map(float, flags.FLAGS.budgets):
        for place in flags.FLAGS.places:
            path = RESULTS / "deadlines" / f"{place.replace('/', '-')}-{budget:g}.json"
            kept(path, functools.partial(timed, place, budget))
    print(table(RESULTS))


if __name__ == "__main__":
    flags.DEFINE_list("places", "lastfm/mf,movietweetings/mf,ml-1m/mf", "Each is DATA/ENCODER.")
    flags.DEFINE_list("budgets", "30,120,900", "Seconds.")
    app.run(main)
