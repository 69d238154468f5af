"""Driving the search loop: its log, its progress and its deadline."""

import collections
import contextlib
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from smgjax.commands.plan import MARGIN, Plan
from smgjax.commands.study import Study
from smgjax.commands.workbench import Workbench
from smgjax.errors import SmgjaxError
from smgjax.metrics.scaling import split_scale
from smgjax.runs import files, folder
from smgjax.runs.identity import digest
from smgjax.runs.results import FrontPoint, Moment, SearchProgress
from smgjax.searching import loop
from smgjax.searching.contracts import Findings, Method, Trial, best_first
from smgjax.searching.methods import Kit, children
from smgjax.searching.own import PURITY
from smgjax.training.jobs import Candidate, Fit
from smgjax.training.setup import Setup


@dataclasses.dataclass(frozen=True)
class Exploration:
    trials: Sequence[Trial]
    progress: SearchProgress
    findings: Findings | None


def build_method(study: Study, plan: Plan, setup: Setup, fit: Fit) -> Method:
    config = dataclasses.replace(study.config, population=plan.population)
    starts = [_allowed(study, setup, each) for each in study.earlier.candidates]
    parts = study.drawn_from, study.probe, study.freedom, study.training.seed, starts
    return study.definition.build(Kit(config, setup, fit, *parts, study.usual.starts))


def _allowed(study: Study, setup: Setup, earlier: Candidate) -> Candidate:
    """An earlier run's candidate, with those of its settings that this run leaves free."""
    kept: dict[str, Any] = {a: getattr(earlier, a) for a in study.freedom.axes if a != "scale"}
    if earlier.loss in study.freedom.losses:
        kept["loss"] = earlier.loss
    return dataclasses.replace(setup.candidate(earlier.metric), **kept)


def usual_jobs(study: Study, plan: Plan) -> int:
    return children(dataclasses.replace(study.config, population=plan.population))


def explore(bench: Workbench, study: Study, plan: Plan, method: Method) -> Exploration:
    """Runs the planned generations, or as many as the clock allows."""
    trials: list[Trial] = []
    timeline: list[Moment] = []
    best: list[Trial] = []
    trained, state = 0, None
    generations = loop.generations(method, study.training.seed, study.config.trainings)
    stage = bench.progress.stage("Generation 0", plan.generations + 1)
    with stage, _logging(bench, plan, trials, timeline) as log:
        for number, new, state in itertools.islice(generations, plan.generations + 1):  # noqa: B007
            if not isinstance(study.config.method, str):
                _refuse_other_history(bench, number, new)
            seconds = bench.checkpoint.once(f"generation/{number}", lambda: bench.seconds("search"))
            best, trained = best_first([*best, *new])[:1], trained + sum(t.trained for t in new)
            if not best and not number:
                trials += new
                raise SmgjaxError(_all_failed(new))
            name, fitness = best[0].printed, best[0].score.fitness or 0.0
            trials += new
            timeline.append(Moment(number, seconds, trained, name, fitness))
            log()
            bench.progress.best = f"The best so far is {name}, with fitness {fitness:.4f}. "
            spent = trained / study.config.trainings if study.config.trainings else 0
            steps = max(number + 1, spent * (plan.generations + 1))
            bench.progress.reach(
                f"Generation {number}/{plan.generations}, best {fitness:.4f}", steps
            )
            if number < plan.generations and not _has_time(bench, plan, timeline):
                bench.progress.notice(
                    f"The time budget ended the search after generation {number}."
                )
                break
    return Exploration(trials, summarise(plan, trials, timeline), method.fitness.findings(state))


def _refuse_other_history(bench: Workbench, number: int, trials: Sequence[Trial]) -> None:
    """A user's proposer must repeat itself when a run resumes, or two searches would be mixed."""
    proposed = digest([trial.candidate.name for trial in trials])
    if bench.checkpoint.once(f"proposed/{number}", lambda: proposed) != proposed:
        raise SmgjaxError(
            f"The proposer's generation {number} is not what it was earlier in this run, so the "
            f"run cannot resume. If you have changed it, choose another --out. {PURITY}"
        )


def _has_time(bench: Workbench, plan: Plan, timeline: Sequence[Moment]) -> bool:
    if (budget := plan.budget) is None:
        return True
    ends = [0.0, *(moment.seconds for moment in timeline)][-4:]
    longest = max(later - earlier for earlier, later in itertools.pairwise(ends))
    needed = longest + MARGIN * plan.ending_seconds
    name = f"after/{plan.generations}/{timeline[-1].generation}"
    return bench.checkpoint.once(name, lambda: bench.elapsed() + needed <= budget)


def _all_failed(trials: Sequence[Trial]) -> str:
    counts = collections.Counter(trial.score.status for trial in trials)
    listed = ", ".join(f"{count} {status}" for status, count in counts.items())
    if reason := "diverged" not in counts and next((t.score.note for t in trials), None):
        return f"Every candidate failed ({listed}). The first was rejected: {reason}."
    return f"Every candidate failed ({listed}). A lower --rate may help."


@contextlib.contextmanager
def _logging(
    bench: Workbench, plan: Plan, trials: Sequence[Trial], timeline: Sequence[Moment]
) -> Iterator[Any]:
    """Gives a function that writes the log now and then. A replay never shortens the log."""
    path, logged, written_at, cost = bench.folder, bench.checkpoint.read("logged") or 0, 0.0, 0.0

    def write() -> None:
        nonlocal written_at, cost
        if path is not None and len(trials) >= max(logged, 1):
            began = bench.elapsed()
            files.write_lines(path / folder.CANDIDATES, (trial.describe() for trial in trials))
            files.write_json(path / folder.PROGRESS, summarise(plan, trials, timeline).to_dict())
            bench.checkpoint.write("logged", len(trials))
            written_at = bench.elapsed()
            cost = written_at - began

    try:
        yield lambda: write() if bench.elapsed() - written_at >= 20 * cost else None
    finally:
        write()


def summarise(plan: Plan, trials: Sequence[Trial], timeline: Sequence[Moment]) -> SearchProgress:
    counts = collections.Counter(str(trial.score.status) for trial in trials)
    front: list[FrontPoint] = []
    for trial in best_first(trials):
        size = split_scale(trial.tree)[1].size
        if not front or size < front[0].size:
            front.insert(0, FrontPoint(trial.printed, size, trial.score.fitness or 0.0))
    return SearchProgress(plan.generations, dict(counts), tuple(timeline), tuple(front))
