"""Planning a search in steps, so that it fits its time budget. The clock only cuts a plan short."""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

from smgjax.errors import SmgjaxError
from smgjax.runs.record import Record
from smgjax.searching.config import SearchConfig
from smgjax.searching.methods import children, definition_of
from smgjax.training.recipes import Recipe
from smgjax.verdict import tuning

SEARCH_PAIRS = 200_000
"""A race searches on a sample of the users with about this many pairs."""

TESTED = 3
"""A verdict tests its winner, its baseline and the best hand-made metric."""

MARGIN = 1.25
"""Estimates are multiplied by this before they are held against a budget."""

LAST_MARGIN = MARGIN**2
"""Nothing can cut the last trainings once they have begun."""

_FEWEST_PAIRS, _FEWEST_MEMBERS, _MOST_GENERATIONS = 50_000, 8, 1000
_ENDING_SHARE, _LARGE_ENDING_SHARE = 0.7, 0.85
_USUAL_SECONDS, _USUAL_PAIRS = 900, 100_000
_BASELINES = 3


@dataclasses.dataclass(frozen=True)
class Thrift:
    """How much is spent after the search loop.

    Attributes:
        share: Of the users, to tune on.
        rounds: Of tuning, that time is set aside for. More are run if there is time left.
        epochs: The share of the recipe's epochs that a full training on all users may take.
        judged: The most users to rank for.
        seeds: Of the verdict's last trainings, unless the user has set them.
    """

    share: float = 1.0
    finalists: int = 100
    rounds: int = tuning.ROUNDS
    epochs: float = 1.0
    judged: int | None = None
    seeds: int = 5

    def on_sample(self) -> "Thrift":
        """A sample has few steps in an epoch, and so needs more epochs than all users do."""
        epochs = max(self.epochs, min(1 / 3, self.epochs / self.share))
        return dataclasses.replace(self, epochs=epochs)


_SMALL_LADDER = (
    Thrift(),
    Thrift(1, 3, 5, 1 / 2, 20_000),
    Thrift(1, 2, 3, 1 / 2, 10_000),
    Thrift(1, 2, 1, 1 / 2, 10_000),
    Thrift(1, 1, 1, 1 / 2, 10_000),
    Thrift(1 / 4, 1, 1, 1 / 3, 10_000),
    Thrift(1 / 4, 1, 1, 1 / 5, 10_000),
    Thrift(1 / 4, 1, 1, 1 / 8, 10_000),
    Thrift(1 / 4, 1, 1, 1 / 12, 5000),
    Thrift(1 / 4, 1, 1, 1 / 20, 5000),
    Thrift(1 / 4, 1, 1, 1 / 30, 2000),
)
_LARGE_LADDER = (
    *_SMALL_LADDER[:2],
    Thrift(1 / 4, 3, 5, 1 / 3, 10_000),
    Thrift(1 / 16, 2, 4, 1 / 3, 10_000, 3),
    *(Thrift(1 / 64, 2, 3, 1 / part, 5000, 3) for part in (4, 5, 6, 7, 8, 10, 12)),
    *(Thrift(1 / 64, 1, 2, 1 / part, 5000, 3) for part in (12, 15, 20, 25, 30, 40)),
    *(Thrift(1 / 64, 1, 1, 1 / part, 2000, 3) for part in (50, 60, 75, 100, 150, 300)),
)
"""Trainings on all users cost the most there, and one that is stopped early says little.

So seeds and tuning go before epochs do, and the steps are fine, lest the loop get what is left.
"""


class Price(NamedTuple):
    """The seconds of an epoch and of a ranking, and the epochs of a usual full training."""

    epoch: float
    ranking: float
    epochs: float
    recipe: Recipe

    def full(self, thrift: Thrift) -> float:
        epochs = min(self.epochs, math.ceil(thrift.epochs * self.recipe.epochs))
        return epochs * self.epoch + math.ceil(epochs / self.recipe.validate_every) * self.ranking

    def final(self, thrift: Thrift) -> float:
        return (
            min(0.8 * self.epochs, math.ceil(thrift.epochs * self.recipe.epochs)) * self.epoch
            + self.ranking
        )


@dataclasses.dataclass(frozen=True)
class Market:
    """What a plan is made from.

    Attributes:
        search: The price under the search's recipe, given a share of the users and how many of
            them are ranked for. `verdict` is the same under the verdict's recipe, and `chosen`
            under its costliest loss, which the tuning may choose for every contender.
        pairs: How many there are to take a sample of.
        spent: Seconds that are gone already.
        searches: How many share the user's budget, as the folds of cross-validation do.
    """

    search: Callable[[float, int | None], Price]
    verdict: Callable[[float, int | None], Price]
    chosen: Callable[[float, int | None], Price]
    pairs: int
    losses: int
    seeds: int | None
    compilation: float
    spent: float
    searches: int = 1


@dataclasses.dataclass(frozen=True)
class Plan(Record):
    """Saved with the run. The seconds are estimates.

    Attributes:
        share: Of the users, to search on.
        ending_seconds: For all that follows the search loop.
        testing_seconds: For all that follows the tuning.
        epoch_seconds: Of an epoch in the verdict's last trainings.
        budget: The time budget that it was made for.
    """

    population: int
    generations: int
    share: float
    thrift: Thrift
    search_seconds: float
    ending_seconds: float
    testing_seconds: float
    epoch_seconds: float
    budget: float | None = None


def search_share(config: SearchConfig, pairs: int) -> float:
    return 1.0 if definition_of(config.method).published else min(1.0, SEARCH_PAIRS / pairs)


def has_finals(config: SearchConfig) -> bool:
    """Whether the best formulas are trained untuned, as the paper does it."""
    return definition_of(config.method).published or not config.verdict


def make_plan(asked: SearchConfig, market: Market) -> Plan:
    """The most thorough plan that fits. What the user has set in `asked` is kept."""
    if asked.time_budget is not None:
        return _within(asked, market, asked.time_budget)
    config = definition_of(asked.method).complete(asked)
    whole = _priced(config, market, Thrift())
    budget = usual_budget(market.pairs)
    sized = asked.population is not None or asked.generations is not None
    seconds = market.spent + MARGIN * (whole.search_seconds + whole.ending_seconds)
    if definition_of(asked.method).published or sized or seconds <= budget:
        return whole
    try:
        plan = _within(asked, market, budget)
    except SmgjaxError:
        return whole
    return plan if plan.generations <= whole.generations else _within(config, market, budget)


def usual_budget(pairs: int) -> float:
    """What a race keeps to, if it is given no size and no budget and would otherwise run longer."""
    return _USUAL_SECONDS * math.ceil(math.sqrt(pairs / _USUAL_PAIRS))


def _within(asked: SearchConfig, market: Market, budget: float) -> Plan:
    config = dataclasses.replace(definition_of(asked.method).complete(asked), time_budget=budget)
    free = (budget - market.spent) / MARGIN
    large = market.pairs > SEARCH_PAIRS
    plans = [_priced(config, market, each) for each in (_LARGE_LADDER if large else _SMALL_LADDER)]
    most = free * (_LARGE_ENDING_SHARE if large else _ENDING_SHARE)
    plan = next((each for each in plans if each.ending_seconds <= most), plans[-1])

    def with_size(population: int, generations: int) -> Plan:
        sized = dataclasses.replace(config, population=population, generations=generations)
        return _priced(sized, market, plan.thrift)

    def fits(each: Plan) -> bool:
        return each.search_seconds + each.ending_seconds <= free

    adapts = not definition_of(config.method).published
    population = plan.population
    while adapts and asked.population is None and population > _FEWEST_MEMBERS:
        if fits(with_size(population, 3)):
            break
        population -= 4
    if not fits(least := with_size(population, 0)):
        cheapest = least.search_seconds + plans[-1].ending_seconds
        if cheapest > free:
            seconds = math.ceil(market.searches * MARGIN * (market.spent + MARGIN * cheapest))
            raise SmgjaxError(
                f"--time_budget={market.searches * budget:g} is too small for any answer. The "
                f"least that would do here is about --time_budget={seconds}."
            )
        plan = plans[-1]
        least = with_size(population, 0)
    if asked.generations is not None:
        return with_size(population, asked.generations)
    each = max(with_size(population, 1).search_seconds - least.search_seconds, 1e-9)
    room = int((free - least.search_seconds - least.ending_seconds) * MARGIN / each)
    return with_size(population, min(room, _MOST_GENERATIONS if adapts else plan.generations))


def _priced(config: SearchConfig, market: Market, thrift: Thrift) -> Plan:
    definition = definition_of(config.method)
    thrift = dataclasses.replace(
        thrift,
        share=min(1.0, max(thrift.share, _FEWEST_PAIRS / market.pairs)),
        finalists=min(thrift.finalists, config.finalists),
    )
    share = 1.0 if definition.published else min(search_share(config, market.pairs), thrift.share)
    price = market.search(share, thrift.judged)

    def candidate(generation: int) -> float:
        effort = definition.effort(config, price.recipe, generation)
        partial = effort.epochs * price.epoch + effort.rankings * price.ranking
        return partial + effort.full_trainings * price.full(Thrift())

    population, generations = config.population or 1, config.generations or 0
    later = min(generations * children(config), config.trainings or math.inf)
    search = population * candidate(0) + later * candidate(1) + market.compilation * market.losses
    finals = tuned = testing = 0.0
    whole = market.chosen(1.0, thrift.judged)
    if has_finals(config):
        price = market.search(1.0, thrift.judged)
        trainings = (thrift.finalists + 1) * (market.seeds or 1)
        finals = trainings * price.full(thrift)
        testing = trainings * price.final(thrift) + market.compilation
    if config.verdict:
        contenders = thrift.finalists + _BASELINES + 1
        points = market.losses + thrift.finalists + _tuning_points(market.losses, thrift.rounds)
        point = market.verdict(thrift.share, thrift.judged).full(thrift.on_sample())
        tuned = contenders * points * point
        compiled = not definition.published and share == thrift.share  # By the search loop.
        tuned += market.compilation * market.losses * (not compiled)
        testing += contenders * whole.full(thrift) * (thrift.share < 1)
        testing += TESTED * (market.seeds or thrift.seeds) * whole.final(thrift)
        testing += market.compilation * 2
    ending = finals + tuned + testing
    seconds = search, ending, testing, whole.epoch
    return Plan(population, generations, share, thrift, *seconds, config.time_budget)


def _tuning_points(losses: int, rounds: int) -> int:
    return sum([4 * losses, 3 * min(losses, 2), 5, 4, 4, 2][:rounds])
