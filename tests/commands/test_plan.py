import dataclasses
import re

import numpy as np
import pytest

from smgjax import SmgjaxError
from smgjax.commands.plan import Market, Price, Thrift, make_plan
from smgjax.searching.config import METHOD_NAMES, SearchConfig
from smgjax.training.recipes import fast


def market(pairs, slowness=1):
    def price(share, judged):
        ranking = min(share * pairs / 20, judged or pairs) * 1e-5
        return Price(slowness * share * pairs * 1e-7, ranking, 90, fast(pairs, propagates=False))

    return Market(price, price, price, pairs, losses=3, seeds=None, compilation=1.0, spent=3.0)


@pytest.mark.parametrize("method", METHOD_NAMES)
@pytest.mark.parametrize("pairs", [10**4, 10**6, 10**7])
def test_a_plan_fits_its_budget_or_names_one_that_would_do(method, pairs):
    for budget in np.geomspace(1, 1e6, 25):
        try:
            plan = make_plan(SearchConfig(method, time_budget=budget), market(pairs))
        except SmgjaxError as refusal:
            least = int(re.findall(r"=(\d+)\.$", str(refusal))[0])
            assert least > budget
            plan, budget = make_plan(SearchConfig(method, time_budget=least), market(pairs)), least
        assert 3 + plan.search_seconds + plan.ending_seconds <= budget
        assert plan.generations >= 0


def test_without_a_budget_nothing_is_cut_but_a_races_sample():
    race, es = (make_plan(SearchConfig(x, generations=100), market(10**6)) for x in ("race", "es"))
    assert race.thrift == es.thrift == Thrift(finalists=3)
    assert (race.share, es.share, es.generations) == (0.2, 1.0, 100)


def test_a_race_of_no_given_size_keeps_to_fifteen_minutes_on_a_slow_machine():
    usual, slow = market(10**4), market(10**4, slowness=100)
    assert make_plan(SearchConfig(), usual) == make_plan(SearchConfig(generations=12), usual)
    plan, whole = (make_plan(SearchConfig(generations=x), slow) for x in (None, 12))
    assert plan.search_seconds + plan.ending_seconds < plan.budget == 900
    assert whole.search_seconds + whole.ending_seconds > 900 and whole.budget is None
    assert make_plan(SearchConfig("es"), slow).budget is None
    assert make_plan(SearchConfig(), market(10**4, slowness=10**5)).budget is None


def test_a_larger_budget_buys_a_race_more_generations():
    plans = [make_plan(SearchConfig(time_budget=x), market(10**5)) for x in (1000, 3000)]
    assert plans[1].generations > 2 * plans[0].generations


def tight_plans(place):
    return [make_plan(SearchConfig(time_budget=x), place) for x in np.geomspace(1500, 10_000, 30)]


def test_on_large_data_seeds_go_before_epochs_and_the_loop_gets_the_lesser_part():
    plans = [each for each in tight_plans(market(10**6, 20)) if each.thrift.epochs < 1 / 3]
    assert len(plans) > 10
    assert {each.thrift.seeds for each in plans} == {3}
    assert all(each.search_seconds < each.ending_seconds for each in plans)
    assert {each.thrift.seeds for each in tight_plans(market(10**5, 20))} == {5}


def test_seeds_that_the_user_asks_for_are_paid_for_in_epochs():
    usual = market(10**6, 20)
    free, many = tight_plans(usual)[0], tight_plans(dataclasses.replace(usual, seeds=10))[0]
    assert many.thrift.epochs < free.thrift.epochs


def test_a_sample_keeps_its_epochs_when_all_users_get_few():
    assert Thrift(share=1 / 64, epochs=1 / 60).on_sample().epochs == 1 / 3
    assert Thrift(share=1, epochs=1 / 8).on_sample().epochs == 1 / 8
