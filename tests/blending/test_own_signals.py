"""A user's own signal, through the public functions."""

import dataclasses

import numpy as np
import pytest

import smgjax
from smgjax import Signal, SmgjaxError
from tests.blending import logs, own
from tests.blending.logs import DATA, SEARCH

pytestmark = pytest.mark.usefixtures("brief_baseline")


def test_it_is_searched_tuned_and_served_alike_from_python_and_from_a_file(log, tmp_path):
    given = {"python": ["trend", own.TOGETHER], "file": f"trend,{own.__file__}:TOGETHER"}
    found, other = (
        smgjax.search(log, out=tmp_path / name, **SEARCH | {"signals": signals})
        for name, signals in given.items()
    )
    assert found.winner == other.winner
    assert "together" in logs.names_in(found.winner.metric, own.TOGETHER)
    assert any("together(damping=" in row[0] for row in logs.tried(tmp_path / "file"))
    served = (
        smgjax.recommend(tmp_path / name, users=["u3"], k=4, operators=[own.TOGETHER])
        for name in given
    )
    first, second = (each.recommendations[0].items for each in served)
    assert first == second and len(set(first)) == 4


@pytest.mark.parametrize("seed", [0, 1])
def test_pure_noise_does_not_enter_the_winner(seed, tmp_path):
    log = logs.write(tmp_path / "log.csv", logs.rows(seed=seed))
    given = [
        {"signals": ["neighbours", "trend", own.NOISE]},
        {"signals": "neighbours,trend,noise", "operators": [own.NOISE]},
    ][seed]
    found = smgjax.search(log, out=tmp_path / "run", **SEARCH | given | {"generations": 8})
    assert sum("noise" in row[0] and " + " in row[0] for row in logs.tried(tmp_path / "run")) > 3
    assert "noise" not in found.winner.metric and found.verdict.outcome == "better"


def nothing(data):
    return {}


def vectors(items):
    return lambda data: {"items": np.ones((data.train.shape[1] + items, 3))}


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"fit": lambda data: 1 / 0}, "Fitting the signal mine failed: ZeroDivisionError"),
        ({"fit": lambda data: np.ones(3)}, "mine.*by name"),
        ({"fit": lambda data: {"words": ["a"]}}, "mine gave words, which is no numbers"),
        ({"score": lambda arrays, rows: arrays["absent"]}, "signal mine.*KeyError"),
        ({"score": lambda arrays, rows: np.ones((rows.shape[0], 7))}, "mine.*users × items"),
        ({"score": lambda arrays, rows: rows.T}, "mine.*users × items"),
        ({"score": lambda arrays, rows: rows.sum(axis=1)[:, None]}, "mine.*users × items"),
        ({"score": lambda arrays, rows: None}, "mine.*users × items"),
        ({"embed": lambda arrays, rows: np.ones((rows.shape[0], 3))}, "mine.*items"),
        ({"fit": vectors(1), "embed": lambda _, rows: np.ones((rows.shape[0], 3))}, "mine.*items"),
        ({"fit": vectors(0), "embed": lambda _, rows: np.ones((3, rows.shape[0]))}, "mine.*vector"),
    ],
)
def test_a_faulty_one_is_named(log, parts, message):
    usual = {"fit": nothing, "score": None if "embed" in parts else lambda arrays, rows: rows}
    with pytest.raises(SmgjaxError, match=message):
        smgjax.evaluate(log, metric="z(mine)", operators=[Signal("mine", **usual | parts)], **DATA)


def test_one_that_raises_ends_a_search_with_its_name_and_its_cause(log, tmp_path):
    broken = Signal("mine", nothing, lambda arrays, rows: 1 / 0)
    with pytest.raises(SmgjaxError, match="signal mine") as caught:
        smgjax.search(log, out=tmp_path, **SEARCH | {"signals": [broken]})
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"score": None}, "needs `fit`, and `score` or else `embed`"),
        ({"embed": nothing}, "needs `fit`, and `score` or else `embed`"),
        ({"history": "all"}, "one of: items, counts, query"),
        ({"settings": {"damping": 0}}, "a number other than 0 or a default and a ladder"),
        ({"settings": {"Damping": 1}}, "lower-case"),
        ({"settings": {"metric": 1}}, "metric"),
        ({"settings": {"mode": ("Fast", ["Fast", "Slow"])}}, "lower-case"),
        ({"settings": {"damping": (1, 5)}}, "a default and a ladder"),
    ],
)
def test_a_wrong_definition_is_refused_at_once(parts, message):
    with pytest.raises(SmgjaxError, match=message):
        Signal("mine", **{"fit": nothing, "score": nothing} | parts)


@pytest.mark.parametrize("name", ["graph", "ease", "popularity", "z"])
def test_it_cannot_take_a_built_in_name(log, name, tmp_path):
    with pytest.raises(SmgjaxError, match=name):
        signal = dataclasses.replace(own.TOGETHER, name=name)
        smgjax.search(log, out=tmp_path, **SEARCH | {"signals": [signal]})


def test_a_search_over_trained_formulas_refuses_it(log, tmp_path):
    with pytest.raises(SmgjaxError, match="Signals are for --method=blend"):
        smgjax.search(log, out=tmp_path, method="es", generations=1, operators=[own.NOISE], **DATA)
