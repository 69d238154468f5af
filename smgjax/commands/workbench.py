"""What every command that trains needs: the data, the folder, a checkpoint and a clock."""

import contextlib
import dataclasses
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from smgjax.commands.progress import Progress
from smgjax.datasets.config import DataConfig
from smgjax.datasets.dataset import Dataset
from smgjax.datasets.holdout import Holdout
from smgjax.datasets.load import load, paths_of
from smgjax.datasets.summary import losses
from smgjax.metrics.printing import abridged
from smgjax.ranking.cold import warm_among_judged
from smgjax.runs import files, folder
from smgjax.runs.checkpoint import Checkpoint, Store
from smgjax.runs.folder import RunConfig
from smgjax.runs.identity import describe, digest, training_context
from smgjax.runs.model import has_model
from smgjax.runs.results import SearchResult, with_cold_notice
from smgjax.settings import to_path
from smgjax.training import hosts
from smgjax.training.compilation_cache import keep_compiled_programs
from smgjax.training.config import ComputeConfig, TrainingConfig
from smgjax.training.jobs import Fit, Job, Outcome
from smgjax.training.population import make_fit
from smgjax.training.setup import Setup
from smgjax.verdict import sentences
from smgjax.verdict.collapse import marking_collapses
from smgjax.verdict.records import Evaluation

_DEMO_DIMENSIONS, _RETRIEVAL_K = 16, 10
_START_UP = 2.0
"""Seconds that Python and JAX take to start and to stop, outside any clock of ours."""


def start_jax(compute: ComputeConfig) -> None:
    """Joins any other processes, and keeps compiled code unless JAX has been told where to."""
    hosts.join(compute)
    keep_compiled_programs()


def open_data(data: Any, config: DataConfig, progress: Progress) -> Dataset:
    dataset = load(data, config)
    summary = dataset.summary()
    users, items = ("queries", "documents") if summary.retrieval else ("users", "items")
    name = dataset.name + " (synthetic)" * dataset.synthetic
    progress.say(
        f"Data: {name}, with {summary.users:,} {users}, "
        f"{summary.items:,} {items} and {summary.pairs:,} pairs."
    )
    for notice in (*losses(summary), *dataset.notices):
        progress.notice(notice)
    return dataset


def suited(training: TrainingConfig, given: Mapping[str, Any], dataset: Dataset) -> TrainingConfig:
    """The defaults that depend on the data: short vectors for the demo, and those of retrieval."""
    usual: dict[str, Any] = {}
    if dataset.synthetic and dataset.name == "demo":
        usual = {"dimensions": _DEMO_DIMENSIONS}
    elif dataset.by_query:
        usual = {"k": _RETRIEVAL_K, "encoder": "dssm"}
    if dataset.vectors is not None and (not given.get("encoder") or training.encoder == "frozen"):
        usual |= {"encoder": "frozen", "dimensions": dataset.vectors.width}
    unset = {name: value for name, value in usual.items() if given.get(name) is None}
    return dataclasses.replace(training, **unset)


def run_config(
    command: str, data: Any, dataset: Dataset, reading: DataConfig, settings: Mapping[str, Any]
) -> RunConfig:
    source, *others = paths_of(data) or [dataset.name]
    summary = dataclasses.asdict(dataset.summary())
    flags = {
        name: value if isinstance(value, str | int | float | None) else folder.IN_PYTHON
        for name, value in vars(reading).items()
    } | {"keep": list(reading.keep)}
    return RunConfig(
        *(command, describe(dict(settings)), summary["fingerprint"], source),
        *(flags, summary),
        versions=folder.versions(),
        other_sources=others,
    )


def default_out(config: RunConfig, *words: Any) -> Path:
    """A folder that the same command finds again, and that another command does not."""
    settings = folder.unusual(config.settings | {"generations": None})
    stem = re.sub(r"[*?[\]]", "", Path(config.source).stem).strip("-_.") or "log"
    names = [str(each).partition("#")[0] for each in (stem, *words)]
    return Path("runs", "-".join([*names, digest([config.fingerprint, settings])[:6]]))


@dataclasses.dataclass
class Workbench:
    """One attempt at a run.

    Attributes:
        folder: Where this process writes. None if there is no `--out`, or another process does.
        saved: The config that the folder already had.
        began: When the command began, by `time.monotonic`.
    """

    config: RunConfig
    saved: RunConfig | None
    folder: Path | None
    progress: Progress
    began: float
    checkpoint: Checkpoint
    _earlier: dict[str, float] = dataclasses.field(default_factory=dict)
    _running: dict[str, float] = dataclasses.field(default_factory=dict)

    def begin(self, plan: dict[str, Any] | None = None) -> None:
        """Makes the folder this run's. Whatever is refused before this leaves no run behind."""
        made_with = (self.saved or self.config).versions
        self.config = dataclasses.replace(self.config, plan=plan, versions=made_with)
        if self.folder is not None:
            folder.write_config(self.folder, self.config)
            self.checkpoint.own.close()
            self.checkpoint.own = Store(self.folder / folder.CHECKPOINT, locking=False)
        self._earlier = self.checkpoint.read("seconds") or {}
        self._running = {"total": self.began}

    def fit(self, setup: Setup, holdout: Holdout, usual_jobs: int) -> Fit:
        """Trains on all processes, and keeps each outcome in the checkpoint."""
        own = marking_collapses(make_fit(setup, holdout, usual_jobs), setup, holdout)
        shared = hosts.across_processes(own)
        remembered = self.checkpoint.remembering(shared, training_context(setup, holdout))

        def fit(jobs: Sequence[Job]) -> Iterator[tuple[int, Outcome]]:
            for finished in remembered(jobs):
                self.progress.trained()
                yield finished
            self.save_seconds()

        return fit

    def check_validation(self, setup: Setup, development: Holdout) -> None:
        if not warm_among_judged(development, setup.encoder).any():
            self.progress.notice(
                "Every validation user is cold, so all models score alike there, and nothing can "
                "be chosen: no formula, and no number of epochs. --split=last or --split=random "
                "holds out pairs of users who have a history."
            )

    def report_collapses(self, evaluations: Iterable[Evaluation]) -> None:
        for each in evaluations:
            if each.collapsed:
                name = abridged(each.metric)
                self.progress.notice(sentences.collapsed_line(name, each.collapsed, each.seeds))

    def elapsed(self) -> float:
        """Seconds since this command began, to hold against its budget."""
        return time.monotonic() - self.began + _START_UP

    def seconds(self, name: str) -> float:
        """A stopwatch's reading, over all attempts."""
        now = time.monotonic()
        return self._earlier.get(name, 0.0) + now - self._running.get(name, now)

    @contextlib.contextmanager
    def timing(self, name: str, already: float = 0.0) -> Iterator[None]:
        self._running[name] = time.monotonic() - already
        try:
            yield
        finally:
            self._earlier[name] = self.seconds(name)
            del self._running[name]

    def save_seconds(self) -> None:
        names = {*self._earlier, *self._running}
        self.checkpoint.write("seconds", {name: self.seconds(name) for name in names})

    def finished_result(self) -> SearchResult | None:
        """The saved result, if this very search has been completed before and is all there.

        Without a sound model, the search is replayed from its checkpoint, and writes one.
        """
        done, found = self.checkpoint.read("finished") == [self._generations()], None
        place = self.folder
        if done and place and (place / folder.RESULT).exists() and has_model(place):
            found = with_cold_notice(SearchResult.read(place), self.config.data).to_dict()
        found = hosts.from_leader(found)
        return None if found is None else SearchResult.from_dict(found)

    def finish(self, result: Mapping[str, Any]) -> None:
        if self.folder is not None:
            files.write_json(self.folder / folder.RESULT, result)
        self.checkpoint.write("finished", [self._generations()])

    def _generations(self) -> int | None:
        """Nothing else can differ between two commands that one folder accepts."""
        return (self.config.plan or {}).get("generations")


@contextlib.contextmanager
def open_workbench(
    config: RunConfig, out: Any, compute: ComputeConfig, progress: Progress, began: float
) -> Iterator[Workbench]:
    named = None if out is None else to_path(out, "--out")
    path = named if hosts.is_leader() else None
    with contextlib.ExitStack() as stack:
        saved = None if path is None else stack.enter_context(folder.claim(path, config))
        told = hosts.from_leader(None if saved is None else dataclasses.asdict(saved))
        checkpoint = Checkpoint(Store())
        stack.callback(lambda: checkpoint.own.close())
        if compute.shared_trainings is not None and hosts.is_leader():
            store = Store(to_path(compute.shared_trainings, "--shared_trainings"))
            checkpoint.shared = stack.enter_context(contextlib.closing(store))
        saved = None if told is None else RunConfig(**told)
        yield Workbench(config, saved, path, progress, began, checkpoint)
