"""How near the fast recipe starts to the best rate and L2 strength, on each log.

    python -m experiments.recipe --places=lastfm/mf,gowalla/ncf             # the recipe's own point
    python -m experiments.recipe --places=lastfm/mf --l2=.003,.01 --rate=.01,.02

Each point is one full training of the dot product under BPR. Only validation pairs are scored.
What has finished is kept.
"""

import dataclasses
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from absl import app, flags

from experiments.core import files, sources
from experiments.core.cells import RESULTS, save
from experiments.core.tables import markdown
from smgjax.commands.inputs import start_jax
from smgjax.datasets.config import DataConfig
from smgjax.datasets.load import load
from smgjax.metrics.language import PAPER
from smgjax.metrics.scaling import DOT
from smgjax.settings import distribute
from smgjax.training.config import ComputeConfig, TrainingConfig
from smgjax.training.population import make_fit
from smgjax.training.setup import set_up
from smgjax.training.subsets import limit_eval_users

_EVAL_USERS = 5000


def run(results: Path, place: str, rates: Sequence[float] = (), l2s: Sequence[float] = ()) -> None:
    """`place` is DATA/ENCODER. Without rates or strengths, the recipe's own is taken."""
    data, encoder = place.split("/")
    source, reading = sources.log(data)
    whole = load(source, *distribute(reading, DataConfig)).development()
    holdout, config = limit_eval_users(whole, _EVAL_USERS), TrainingConfig(encoder=encoder)
    setup = set_up(holdout, config, ComputeConfig(), PAPER)
    own, path = setup.candidate(DOT), results / "recipe" / f"{data}-{encoder}.json"
    cell: dict[str, Any] = {"place": place, "shape": [*whole.train.shape, whole.train.nnz]}
    cell["points"] = files.read_json(path)["points"] if path.exists() else []
    cell["recipe"] = [own.rate, own.l2]
    known = {(point["rate"], point["l2"]) for point in cell["points"]}
    wanted = itertools.product(rates or [own.rate], l2s or [own.l2])
    candidates = [dataclasses.replace(own, rate=x, l2=y) for x, y in wanted if (x, y) not in known]
    for _, trial in make_fit(setup, holdout, 8)([setup.full_job(each, 0) for each in candidates]):
        point = {"rate": trial.candidate.rate, "l2": trial.candidate.l2, "epochs": trial.epochs}
        cell["points"].append(point | {"ndcg": round(trial.fitness or 0, 5)})
        save(path, cell)
    save(path, cell)


def table(results: Path) -> str:
    def shown(point: dict[str, Any]) -> str:
        return "{ndcg:.4f} (rate {rate:g}, L2 {l2:g})".format(**point)

    rows = []
    for cell in map(files.read_json, sorted((results / "recipe").glob("*.json"))):
        points, (data, encoder) = cell["points"], cell["place"].split("/")
        own = [each for each in points if [each["rate"], each["l2"]] == cell["recipe"]]
        rows.append(
            {
                "Encoder": encoder,
                "Data": data,
                "The recipe": shown(own[0]) if own else "not run",
                "The best tried": shown(max(points, key=lambda point: point["ndcg"])),
                "Points": str(len(points)),
            }
        )
    return markdown(sorted(rows, key=lambda row: row["Encoder"]))


def main(_: list[str]) -> None:
    start_jax(ComputeConfig())
    given = flags.FLAGS
    for place in given.places:
        run(RESULTS, place, list(map(float, given.rate)), list(map(float, given.l2)))
    print(table(RESULTS))


if __name__ == "__main__":
    flags.DEFINE_list("places", [], "Each is DATA/ENCODER, as in lastfm/mf.")
    flags.DEFINE_list("rate", [], "Learning rates. Default: the recipe's.")
    flags.DEFINE_list("l2", [], "L2 strengths. Default: the recipe's.")
    app.run(main)
