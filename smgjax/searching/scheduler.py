"""A run's clock, which gives trainings their deadlines.

Each reading of it, and each job that it stops, goes into a journal. So what a search does is a
function of its seed and its journal, and it resumes by replaying them.
"""

import contextlib
import dataclasses
import itertools
import json
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from smgjax.datasets.holdout import Holdout
from smgjax.deadlines import DeadlineError
from smgjax.progress import Progress
from smgjax.training import hosts
from smgjax.training.jobs import Fit, Job, Pace, Trial
from smgjax.training.setup import Setup

MARGIN = 1.3
"""Measured times are multiplied by this where the answer depends on them."""


@dataclasses.dataclass
class Scheduler:
    """With no `budget`, it stops nothing and writes nothing.

    Attributes:
        make_fit: From a setup, a holdout and the usual number of jobs to a function that trains.
        read: The journal's entry of that number, or None. `write` makes one.
        end: When the budget is spent, by `time.monotonic`.
    """

    make_fit: Callable[[Setup, Holdout, int], Fit]
    read: Callable[[int], Any]
    write: Callable[[int, Any], None]
    progress: Progress
    budget: float | None = None
    end: float = math.inf
    _spent_before: float = 0.0
    _keep_back: Callable[[], float] = float
    _paused: dict[Any, dict[Job, Trial]] = dataclasses.field(default_factory=dict)
    _entries: Iterator[int] = dataclasses.field(default_factory=itertools.count)

    def left(self) -> float:
        """Seconds. A resumed run's clock goes on from its last reading."""
        if self.budget is None:
            return math.inf
        entry = next(self._entries)
        if not isinstance(left := self.read(entry), float):
            left = hosts.from_leader(self.end - self._spent_before - time.monotonic())
            self.write(entry, left)
        self._spent_before = max(0.0, self.end - time.monotonic() - left)
        self.progress.end = self.end - self._spent_before
        return left

    @contextlib.contextmanager
    def stage(
        self, title: str, keep_back: Callable[[], float], steps: int | None = None
    ) -> Iterator[None]:
        """Within it, trainings pause once only `keep_back()` seconds are left."""
        self._keep_back = keep_back
        with self.progress.stage(title, steps):
            yield

    def once(self, name: str, work: Callable[[], Any]) -> Any:
        """The JSON result of some work, or None if its stage stopped it. A replay skips it."""
        entry = next(self._entries)
        if isinstance(stored := self.read(entry), list) and stored[0] == name:
            return stored[1]
        try:
            found = work()
        except DeadlineError:
            found = None
        self.write(entry, [name, found])
        return json.loads(json.dumps(found))

    def deadline(self) -> float:
        """Of the stage, by `time.monotonic`."""
        return self.end - self._spent_before - self._keep_back()

    def use_whole_budget(self) -> None:
        """A resumed run compiles again, and trains its models again. It gets the time for that."""
        self._spent_before = 0.0

    def fit(self, setup: Setup, holdout: Holdout, usual_jobs: int) -> Fit:
        """A full training that was paused goes on when it is asked for again."""
        unlimited = self.make_fit(setup, holdout, usual_jobs)
        paused = self._paused.setdefault((setup.recipe, holdout), {})

        def limited(jobs: Sequence[Job]) -> Iterator[tuple[int, Trial]]:
            entry = next(self._entries)
            if isinstance(stopped := self.read(entry), dict):
                yield from _replayed(unlimited, jobs, stopped)
                return
            deadline, stopped = self.deadline(), {}
            timed = [
                dataclasses.replace(job, start=paused.pop(job, job.start), deadline=deadline)
                for job in jobs
            ]
            for index, trial in unlimited(timed):
                if trial.status == "unfinished":
                    earlier = timed[index].start
                    if trial.state is None and earlier and earlier.status == "unfinished":
                        trial = earlier
                    if jobs[index].stopping:
                        paused[jobs[index]] = trial
                    stopped[str(index)] = trial.pace
                yield index, trial
            self.write(entry, stopped)

        return unlimited if self.budget is None else limited


def _replayed(
    fit: Fit, jobs: Sequence[Job], stopped: dict[str, Any]
) -> Iterator[tuple[int, Trial]]:
    """`stopped` has the pace of each job that was left unfinished, by its index."""
    finished = [index for index in range(len(jobs)) if str(index) not in stopped]
    for index, job in enumerate(jobs):
        if str(index) in stopped:
            yield index, Trial(job.candidate, "unfinished", pace=Pace(*stopped[str(index)]))
    for place, trial in fit([jobs[index] for index in finished]):
        yield finished[place], trial
