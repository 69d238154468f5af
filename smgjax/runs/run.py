"""One attempt at a run: its folder, its checkpoint and its stopwatches."""

import contextlib
import dataclasses
import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from smgjax.datasets.config import DataConfig
from smgjax.datasets.dataset import Dataset
from smgjax.datasets.given.flags import each_of
from smgjax.datasets.holdout import Holdout
from smgjax.datasets.load import paths_of
from smgjax.progress import Progress
from smgjax.runs import files, folder, trec
from smgjax.runs.checkpoint import Checkpoint, Store
from smgjax.runs.folder import RunConfig
from smgjax.runs.identity import describe, digest, training_context
from smgjax.searching.scheduler import Scheduler
from smgjax.settings import to_path
from smgjax.training import hosts
from smgjax.training.config import ComputeConfig
from smgjax.training.jobs import Fit, Job, Trial
from smgjax.training.population import make_fit
from smgjax.training.setup import Setup
from smgjax.verdict.collapse import marking_collapses


def run_config(
    command: str, data: Any, dataset: Dataset, reading: DataConfig, settings: Mapping[str, Any]
) -> RunConfig:
    source, *others = paths_of(data) or [dataset.name]
    summary = dataclasses.asdict(dataset.summary())
    flags = {name: _recorded(name, value) for name, value in vars(reading).items()}
    flags["keep"] = list(reading.keep)
    return RunConfig(
        *(command, describe(dict(settings)), summary["fingerprint"], source),
        *(flags, summary),
        versions=folder.versions(),
        other_sources=others,
    )


def _recorded(name: str, value: Any) -> Any:
    """A repeated flag is a list. A list of ids is not one."""
    if isinstance(value, str | int | float | None):
        return value
    texts = [os.fspath(each) for each in each_of(value) if isinstance(each, str | os.PathLike)]
    if name.endswith("_ids") and not all(map(os.path.isfile, texts)):
        return folder.IN_PYTHON
    return texts if texts and len(texts) == len(value) else folder.IN_PYTHON


def default_out(config: RunConfig, *words: Any) -> Path:
    """A folder that the same command finds again, and that another command does not."""
    settings = folder.unusual(config.settings | {"generations": None})
    stem = re.sub(r"[*?[\]]", "", Path(config.source).stem).strip("-_.") or "log"
    names = [str(each).partition("#")[0] for each in (stem, *words)]
    return Path("runs", "-".join([*names, digest([config.fingerprint, settings])[:6]]))


@dataclasses.dataclass
class Run:
    """An open run.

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
    out: str = ""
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
        """Trains on all processes, and keeps each trial in the checkpoint."""
        own = marking_collapses(make_fit(setup, holdout, usual_jobs), setup, holdout)
        shared = hosts.across_processes(own)
        remembered = self.checkpoint.remembering(shared, training_context(setup, holdout))

        def fit(jobs: Sequence[Job]) -> Iterator[tuple[int, Trial]]:
            for finished in remembered(jobs):
                if finished[1].trained:
                    self.progress.trained()
                yield finished
            self.save_seconds()

        return fit

    def scheduler(self, journal: str, budget: float | None, end: float) -> Scheduler:
        """With the journal of that name."""
        return Scheduler(
            make_fit=self.fit,
            read=lambda entry: self.checkpoint.read(f"journal/{journal}/{entry}"),
            write=lambda entry, value: self.checkpoint.write(f"journal/{journal}/{entry}", value),
            progress=self.progress,
            budget=budget,
            end=end,
        )

    def seconds(self, name: str) -> float:
        """A stopwatch's reading, over all attempts."""
        now = time.monotonic()
        return self._earlier.get(name, 0.0) + now - self._running.get(name, now)

    @contextlib.contextmanager
    def timing(self, name: str) -> Iterator[None]:
        self._running[name] = time.monotonic()
        try:
            yield
        finally:
            self._earlier[name] = self.seconds(name)
            del self._running[name]

    def save_seconds(self) -> None:
        names = {*self._earlier, *self._running}
        self.checkpoint.write("seconds", {name: self.seconds(name) for name in names})

    def write_run_files(
        self, dataset: Dataset, named: Mapping[str, Sequence[trec.Ranked]]
    ) -> dict[str, str]:
        """Each name's TREC run file, which has a part for each fold."""
        if self.folder is None or not named:
            return {}
        if trec.has_spaces(dataset):
            self.progress.notice("No TREC run files are written: an id has a space in it.")
            return {}
        return {name: trec.write_run(self.folder, name, dataset, named[name]) for name in named}

    def finish(self, result: Mapping[str, Any], generations: int | None = None) -> None:
        """Only the generations can differ between two commands that one folder accepts."""
        if self.folder is not None:
            files.write_json(self.folder / folder.RESULT, result)
        self.checkpoint.write("finished", [generations])


@contextlib.contextmanager
def open_run(
    config: RunConfig, out: Any, compute: ComputeConfig, progress: Progress, began: float
) -> Iterator[Run]:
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
        yield Run(config, saved, path, progress, began, checkpoint, os.fspath(out or ""))
