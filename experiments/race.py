"""Is the race better than the paper's search, and can its verdict be trusted?

    python -m experiments.race --part=proxy        # does the first round foretell the end?
    python -m experiments.race --part=contest      # the methods and their parts, at equal time
    python -m experiments.race --part=default      # a race at its defaults, with its verdict
    python -m experiments.race --part=calibration  # how often the verdict is wrong
    python -m experiments.race --part=fitness      # the paper's evolution with the race's fitness

The first three are timed, and want an idle machine. What has finished is kept, and not run again.
"""

import dataclasses
import functools
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from absl import app, flags

from experiments.core.cells import RESULTS, RUNS, kept, save
from experiments.core.sources import SMOKE_DATA
from experiments.racing import arena, calibration, contest, default, fitness, proxy, report
from experiments.timing.apart import apart
from smgjax import SmgjaxError
from smgjax.commands.inputs import start_jax
from smgjax.settings import lookup
from smgjax.training.config import ComputeConfig

_BOTH = ("lastfm/lightgcn", "ml-100k/mf")
_SMOKE_SEARCH: dict[str, Any] = {
    "population": 6,
    "generations": 1,
    "proxy_epochs": 2,
    "loss": "bpr",
    "seeds": 2,
}
_SMOKE_SEARCH |= {"finalists": 1, "rate": 0.02, "l2": 0.01}


@dataclasses.dataclass(frozen=True)
class Plan:
    """The flags. Those left as None have a value for each part."""

    results: Path
    runs: Path
    places: Sequence[str] | None = None
    variants: Sequence[str] = tuple(contest.TITLES)
    seeds: int | None = None
    seconds: float = 60
    dimensions: int | None = None
    generations: int | None = None
    time_budget: float | None = None
    smoke: bool = False

    def arenas(self, usual: Sequence[str], **training: Any) -> dict[str, arena.Arena]:
        places = [f"{SMOKE_DATA}/mf"] if self.smoke else self.places or usual
        training |= {"dimensions": self.dimensions} if self.dimensions else {}
        training |= {"loss": "bpr"} if self.smoke else {}
        return {place: arena.open_arena(place, self.runs, **training) for place in places}

    def search_flags(self) -> dict[str, Any]:
        given = {"generations": self.generations, "time_budget": self.time_budget}
        return _SMOKE_SEARCH if self.smoke else {k: v for k, v in given.items() if v is not None}

    def cell(self, name: str, compute: Callable[[], dict[str, Any]], **facts: Any) -> Any:
        path = self.results / "race" / f"{name.replace('/', '-')}.json"
        return kept(path, lambda: {**facts, **compute()})


def _proxy(plan: Plan) -> None:
    for place, site in plan.arenas(_BOTH).items():
        measure = functools.partial(proxy.measure, site, 6 if plan.smoke else 48)
        plan.cell(f"proxy-{place}", measure, place=place)


def _contest(plan: Plan) -> None:
    names = [
        lookup("variant", each, {name: name for name in contest.TITLES}) for each in plan.variants
    ]
    for place, whole in plan.arenas(_BOTH).items():
        site = dataclasses.replace(whole, dataset=arena.with_second_holdout(whole.dataset))
        facts = {"place": place, "dimensions": site.setup.dimensions, "seconds": plan.seconds}
        tag, seeds = f"{place}-{site.setup.dimensions}d-{plan.seconds:g}s", range(plan.seeds or 3)
        searches = {
            name: [
                plan.cell(
                    f"search-{tag}-{name}-{seed}",
                    functools.partial(contest.search, site, name, seed, plan.seconds),
                )
                for seed in seeds
            ]
            for name in dict.fromkeys(["race", *names])
        }
        content = {**facts, "searches": searches, "rows": contest.judge(site, searches)}
        save(plan.results / "race" / f"contest-{place.replace('/', '-')}.json", content)
    report.draw(plan.results)


def _default(plan: Plan) -> None:
    for place, site in plan.arenas(["lastfm/lightgcn"]).items():
        for seed in range(plan.seeds or 1):
            name, settings = f"default-{place}-{seed}", site.training | plan.search_flags()
            name += f"-{settings['time_budget']:g}s" if "time_budget" in settings else ""
            out = plan.runs / name.replace("/", "-")
            run = default.search, place.partition("/")[0], out, settings | {"seed": seed}
            plan.cell(name, functools.partial(apart, *run), place=place)


def _calibration(plan: Plan) -> None:
    for place, site in plan.arenas(["demo/mf"], dimensions=16).items():
        itself = functools.partial(calibration.against_itself, site, 3 if plan.smoke else 20)
        plan.cell(f"itself-{place}", itself, place=place)
        for seed in range(plan.seeds or 10):
            for case in calibration.CASES:
                name = f"verdict-{place}-{case}-{seed}".replace("/", "-")
                run = site, case, seed, plan.runs / name
                search = functools.partial(calibration.verdict, *run, **plan.search_flags())
                plan.cell(name, search, place=place)


def _fitness(plan: Plan) -> None:
    sizes = {"population": 6, "generations": 1} if plan.smoke else {"generations": plan.generations}
    for place, site in plan.arenas(["lastfm/lightgcn"]).items():
        plan.cell(
            f"fitness-{place}", functools.partial(fitness.measure, site, **sizes), place=place
        )


PARTS = {
    "proxy": (_proxy, report.proxy),
    "contest": (_contest, report.contest),
    "default": (_default, report.default),
    "calibration": (_calibration, report.calibration),
    "fitness": (_fitness, report.fitness),
}


def run(part: str, plan: Plan) -> str:
    """Runs what is missing, and gives the part's table."""
    start_jax(ComputeConfig())
    work, table = PARTS[part]
    work(plan)
    return table(plan.results)


def main(_: list[str]) -> None:
    given = flags.FLAGS
    smoke = Path(tempfile.mkdtemp(prefix="smgjax-smoke-")) if given.smoke else None
    places = (smoke, smoke) if smoke else (RESULTS, RUNS)
    names = [field.name for field in dataclasses.fields(Plan)][2:]
    settings: dict[str, Any] = {name: given[name].value for name in names}
    try:
        print(run(given.part, Plan(*places, **settings)))
    except SmgjaxError as error:
        sys.exit(f"race: {error}")


if __name__ == "__main__":
    flags.DEFINE_enum("part", None, list(PARTS), "What to measure.", required=True)
    flags.DEFINE_list("places", None, "Each is DATA/ENCODER, as in lastfm/lightgcn.")
    flags.DEFINE_list("variants", list(contest.TITLES), "contest: who runs against the race.")
    flags.DEFINE_integer("seeds", None, "How many searches of each kind.", lower_bound=1)
    flags.DEFINE_float("seconds", Plan.seconds, "contest: of each search.", lower_bound=0)
    flags.DEFINE_integer("dimensions", None, "Length of the vectors.", lower_bound=1)
    flags.DEFINE_integer("generations", None, "default, calibration, fitness: as in smgjax search.")
    flags.DEFINE_float("time_budget", None, "default, calibration: as in smgjax search.")
    flags.DEFINE_bool("smoke", False, "A tiny run on generated data, in a temporary folder.")
    app.run(main)
