"""What a `fit` or a search takes over from an earlier run."""

import dataclasses
import glob
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from smgjax.datasets.config import DataConfig
from smgjax.datasets.load import is_name
from smgjax.datasets.sources import matches
from smgjax.errors import SmgjaxError
from smgjax.metrics.parsing import parse
from smgjax.metrics.trained import with_weights
from smgjax.metrics.tree import Tree
from smgjax.runs import files, folder
from smgjax.runs.folder import RunConfig
from smgjax.runs.results import SearchResult
from smgjax.settings import to_path
from smgjax.training.config import TrainingConfig
from smgjax.training.jobs import Candidate

# Epochs that were chosen under one value of these say nothing about another.
_PACE = (
    "metric",
    "encoder",
    "dimensions",
    "layers",
    "loss",
    "recipe",
    "batch_size",
    "rate",
    "l2",
    "negative_sampling",
    "terms",
    "vocabulary",
)
_OF_ENCODER = ("layers", "terms", "vocabulary")
_PATHS = (
    *("data_dir", "user_features", "queries", "documents", "pool_run", "text_model"),
    *("query_vectors", "document_vectors", "query_ids", "document_ids", "trec_run"),
    *("user_vectors", "item_vectors", "user_ids", "item_ids", "against_recommendations"),
)
_READ_BY = {
    "against_recommendations": {"today"},
    "trec_run": {"run"},
    **dict.fromkeys(("user_vectors", "user_ids"), frozenset({"vectors"})),
    **dict.fromkeys(("item_vectors", "item_ids"), frozenset({"vectors", "content"})),
}
"""A blend needs each of these flags only if it has one of those signals."""
_OF_SPLIT = {"data", "split", "validation_split", "test_share", "validation_share"}
_NOT_TAKEN = ("operators", "seeds")
_EARLIER_CANDIDATES = 200


def is_run(source: Any) -> bool:
    if not isinstance(source, str | os.PathLike) or source == "":
        return False
    return os.path.isfile(to_path(source, "RUN") / folder.CONFIG)  # noqa: PTH113  Never raises.


def method_of(run: Any) -> str | None:
    """That of the search in a folder, if there is one."""
    return folder.read_config(to_path(run, "RUN")).settings.get("method") if is_run(run) else None


def predates_blends(run: Any) -> bool:
    """Whether a folder holds a race from when that was what a plain search meant."""
    made = folder.read_config(to_path(run, "RUN")) if method_of(run) == "race" else None
    return made is not None and "signals" not in made.settings


def fold_folder(run: Any, number: int) -> Path:
    return to_path(run, "RUN") / "folds" / str(number)


def read_earlier(run: str | None, training: TrainingConfig) -> tuple[list[Candidate], Tree | None]:
    """What `--start_from` takes from a search: its best candidates first, and its winner."""
    if run is None:
        return [], None
    path = to_path(run, "--start_from")
    if folder.read_config(path).command != "search" or not (path / folder.CANDIDATES).exists():
        raise SmgjaxError(f"--start_from={run} has no candidates of a search.")
    rows = files.read_lines(path / folder.CANDIDATES)
    with files.reading(path / folder.CANDIDATES):
        scored = sorted((row for row in rows if row["fitness"]), key=lambda row: -row["fitness"])
        candidates = [
            Candidate(parse(row["metric"], training.operators), row["loss"], row["rate"], row["l2"])
            for row in scored[:_EARLIER_CANDIDATES]
        ]
    result = SearchResult.read(path) if (path / folder.RESULT).exists() else None
    if result is None or result.winner in result.references:
        return candidates, None
    winner = parse(result.winner.metric, training.operators)
    if len(winner.written_weights or ()) not in (0, training.dimensions):
        return candidates, with_weights(winner, None)  # They are trained anew for this length.
    return candidates, winner


def inherited(run: Path, given: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The run's settings under the given ones, and how it recorded the user's operators."""
    made = folder.read_config(run)
    if made.command not in ("search", "fit"):
        raise SmgjaxError(f"{run} is a run of `smgjax {made.command}`, which chooses no formula.")
    with files.reading(run / folder.CONFIG):
        names = [each.name for each in dataclasses.fields(TrainingConfig)]
        names += [each.name for each in dataclasses.fields(DataConfig)]
        saved = made.settings | made.reading
        taken = {name: saved[name] for name in names if name in saved and name not in _NOT_TAKEN}
        own = [name for name in ("encoder", "loss") if "#" in (taken[name] or "")]
        if taken["encoder"] == "frozen":
            taken["dimensions"] = None  # They are those of today's vectors.
        if saved.get("method") == "blend" and not (made.plan or {}).get("named_encoder"):
            taken["encoder"] = None  # So bare vectors in a formula of signals stay WALS's.
        if made.command == "search":
            taken |= _choice(run, given.get("metric"))
        else:
            taken |= {name: made.settings[name] for name in ("metric", "fixed_epochs")}
        recorded = list(made.settings["operators"])
        if saved.get("method") == "blend" and "metric" not in given:
            taken |= _unread(taken["metric"])
    for name in own:
        if name not in given:
            raise SmgjaxError(
                f"{run} was trained with your own {name}, {made.settings[name].partition('#')[0]}. "
                f"Give it with --{name}=FILE.py:NAME."
            )
    for name in (name for name in taken if taken[name] == folder.IN_PYTHON and name not in given):
        raise SmgjaxError(f"{run} was given its {name} in Python. Give today's as --{name}.")
    if any(name in given and name not in own and given[name] != taken.get(name) for name in _PACE):
        taken["fixed_epochs"] = None
    elif taken.get("fixed_epochs") and "epochs" in given:
        taken["fixed_epochs"] = min(taken["fixed_epochs"], given["epochs"])
    if "data" not in given:
        taken["data"] = _sources(run, made)
    taken |= _without_cuts(taken, given)
    for name in _PATHS:
        if isinstance(taken.get(name), str):
            taken[name] = _from_here(run / made.started_in, taken[name])
        elif isinstance(taken.get(name), list):
            taken[name] = [x and _from_here(run / made.started_in, x) for x in taken[name]]
    if given.get("encoder", taken["encoder"]) != taken["encoder"]:
        taken = {name: value for name, value in taken.items() if name not in _OF_ENCODER}
    return taken | dict(given), recorded


def _unread(blend: str) -> dict[str, None]:
    words = set(re.findall(r"(?<![=\w])\w+", blend))
    return {flag: None for flag, signals in _READ_BY.items() if not signals & words}


def _choice(run: Path, metric: str | None) -> dict[str, Any]:
    """The choice and its tuned settings, or those of `metric` if the search tuned it too."""
    if not (run / folder.RESULT).exists():
        raise SmgjaxError(f"{run} has not finished. Run its command again to finish it.")
    result = SearchResult.read(run / folder.RESULT)
    choice = result.verdict.choice if result.verdict else result.winner
    options = [choice, *(result.contenders if result.verdict else result.finalists)]
    chosen = next((each for each in options if metric in (None, each.metric)), None)
    if chosen is None or chosen.status == "skipped":
        return {}
    if result.blend or chosen in result.references:
        return {"metric": chosen.metric}
    tuned = {name: chosen.settings[name] for name in ("loss", "rate", "l2")}
    # A verdict trains under the fast recipe, whatever the search itself used.
    recipe = {"recipe": "fast"} if result.verdict else {}
    unjudged = result.verdict is not None and result.verdict.warm_users == 0
    epochs = None if chosen.cut_short or unjudged else chosen.settings["epochs"]
    return {"metric": chosen.metric, "fixed_epochs": epochs, **tuned, **recipe}


def _from_here(start: Path, path: str) -> str:
    """A path that was given in the folder `start`, if it is still there."""
    moved = not Path(path).is_absolute() and start.resolve() != Path.cwd()
    there = (start / path).exists() or matches(f"{glob.escape(str(start))}/{path}")
    return folder.way_to(start.resolve() / path, Path.cwd()) if moved and there else path


def _without_cuts(taken: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The run's dates need not lie within other data, and give way to another split."""
    cuts = {"validation_from": None, "test_from": None}
    if not any(taken.get(name) for name in cuts) or not given.keys() & _OF_SPLIT:
        return {}
    return cuts | {"split": "time"}


def _sources(run: Path, made: RunConfig) -> str | list[str]:
    if made.source in folder.IN_MEMORY:
        raise SmgjaxError(f"{run} read a {made.source} in Python. Give today's rows as --data.")
    if is_name(made.source, run / made.started_in) and not made.other_sources:
        return made.source
    return [_from_here(run / made.started_in, each) for each in (made.source, *made.other_sources)]


def renewal(out: Path, wanted: RunConfig, *, replace: bool) -> RunConfig:
    """What to claim the folder with, so that an earlier fit may differ in its data."""
    earlier = folder.read_config(out) if is_run(out) else None
    if earlier is None or earlier.command != "fit":
        return wanted
    if replace:
        return earlier
    changed = folder.changed(earlier.settings, wanted.settings)
    if wanted.data["synthetic"] and not earlier.data["synthetic"]:
        changed.append(f"its --data is {earlier.source}, not {wanted.source}")
    if changed:
        raise SmgjaxError(
            f"{out} holds another fit: {'; '.join(changed)}. Nothing was changed. Add --replace, "
            "or choose another --out."
        )
    return earlier
