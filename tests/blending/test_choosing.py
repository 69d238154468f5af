"""Which search each kind of call gets."""

import pytest

import smgjax
from smgjax import SmgjaxError
from tests.blending import own


class Chosen(Exception):
    pass


@pytest.fixture
def method(log, tmp_path, monkeypatch):
    """Ends the search where its folder would be made."""

    def stop(config, *_):
        raise Chosen(config.settings["method"])

    def chosen(**settings):
        with pytest.raises(Chosen) as caught:
            smgjax.search(log, out=tmp_path / "run", progress=False, **settings)
        return str(caught.value)

    monkeypatch.setattr("smgjax.commands.folds.open_run", stop)
    return chosen


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"k": 5, "seed": 3, "time_budget": 60, "split": "last", "kernels": "jax"},
        {"method": None, "encoder": None, "servable": False},
        {"method": "BLEND", "generations": 2, "encoder": "mf"},
        {"signals": "graph", "generations": 2},
        {"signals": ["Graph", " ease"], "encoder": "lightgcn"},
        {"against": "z(graph)", "population": 4},
        {"operators": [own.NOISE]},
        {"operators": [own.NOISE], "generations": 2},
        {"operators": f"{own.__file__}:NOISE", "encoder": "mf"},
    ],
)
def test_a_blend(method, settings):
    assert method(**settings) == "blend"


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "race"},
        {"encoder": "mf"},
        {"generations": 2},
        {"loss": "bpr"},
        {"seeds": 2},
        {"servable": True},
        {"verdict": False},
        {"against": "cos(u, v)"},
    ],
)
def test_a_race(method, settings):
    assert method(**settings) == "race"


def test_a_search_that_starts_from_a_blend_is_one(method, run):
    assert method(start_from=run[0]) == "blend"
    assert method(start_from=run[0], generations=2) == "blend"
    with pytest.raises(SmgjaxError, match="has blends, which are not trained"):
        method(start_from=run[0], method="race")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "race", "signals": "graph"}, "Signals are for --method=blend"),
        ({"method": "es", "against": "z(graph)"}, "Signals are for --method=blend"),
        ({"signals": "graph", "servable": True}, "--servable is for a search over trained"),
        ({"signals": "grpah"}, "grpah.*graph"),
        ({"signals": ","}, "names no signal"),
        ({"signals": [3]}, "smgjax.Signal"),
        ({"signals": "own"}, "own cannot be fitted: it needs --repeats"),
        ({"signals": "graph", "encoder": "dssm"}, "not with dssm"),
        ({"against": "graph(steps=99)"}, "from 1 to 8"),
        ({"signals": "graph", "against": "z(own)"}, "own cannot be fitted: it needs --repeats"),
        ({"signals": "graph", "against": "bm25"}, "bm25"),
    ],
)
def test_a_wrong_call_is_refused_before_there_is_a_folder(method, settings, message):
    with pytest.raises(SmgjaxError, match=message):
        method(**settings)
