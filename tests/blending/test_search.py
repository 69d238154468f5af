"""The search over signals, through the public functions. No test says which formula wins."""

import itertools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import smgjax
from smgjax import SmgjaxError
from smgjax.blending.scoring import Fits
from smgjax.datasets.config import DataConfig
from smgjax.datasets.load import load
from smgjax.metrics.parsing import parse
from smgjax.searching.scheduler import Scheduler
from smgjax.signals.contract import BLOCK_FLOATS
from smgjax.signals.registry import SIGNALS
from tests.blending import logs
from tests.blending.logs import DATA, SEARCH

pytestmark = pytest.mark.usefixtures("brief_baseline")


def names(result):
    return [each.metric for each in (*result.contenders, *result.references)]


def assert_same(out, result, run):
    assert logs.tried(out) == logs.tried(run[0])
    assert (result.contenders, result.verdict) == (run[1].contenders, run[1].verdict)


def test_on_a_log_of_groups_and_seasons_a_blend_beats_each_of_its_signals(run):
    verdict = run[1].verdict
    assert verdict.outcome == verdict.single.outcome == "better"
    assert verdict.baseline.startswith("wals(") and run[1].winner.metric in run[1].describe()


def test_only_the_named_signals_are_blended(run):
    sums = [text for text, *_ in logs.tried(run[0]) if " + " in text or " - " in text]
    assert set().union(*map(logs.names_in, sums)) == {"neighbours", "trend"}


@pytest.mark.parametrize("kernels", ["auto", "jax"])
def test_each_printed_formula_gives_its_figures_again(log, run, kernels):
    tested = [each for each in (*run[1].contenders, *run[1].references) if each.test]
    again = smgjax.evaluate(log, metric=[x.metric for x in tested], kernels=kernels, **DATA)
    for found, expected in zip(again.results, tested, strict=True):
        assert found.metric == expected.metric
        assert found.test == pytest.approx(expected.test, abs=1e-6)
        assert found.validation == pytest.approx(expected.validation, abs=1e-6)


def test_the_saved_model_is_the_one_that_was_tested(log, run):
    """Serving hides a user's test items too, so this asks for users who have none."""
    data = load(log, DataConfig(**logs.CUTS))
    final, users = data.final(), np.flatnonzero(data.test.sum(axis=1) == 0)
    blend = Fits(final, SIGNALS).blend(parse(run[1].winner.metric))
    expected = blend.top(blend.histories[users], final.train[users], 5).items
    served = smgjax.recommend(run[0], users=data.user_ids[users].tolist(), k=5).recommendations
    assert served and [list(each.items) for each in served] == data.item_ids[expected].tolist()


def test_a_fit_of_the_run_serves_no_item_that_a_user_has_in_any_row(run, tmp_path):
    assert smgjax.fit(run[0], out=tmp_path, progress=False).metric == run[1].winner.metric
    (found,) = smgjax.recommend(tmp_path, users=["u0"], k=60).recommendations
    rows = logs.rows()
    assert set(found.items) == {row[1] for row in rows} - {i for u, i, _ in rows if u == "u0"}


def test_nothing_after_the_test_cut_moves_a_signal_a_weight_or_the_winner(tmp_path):
    rows, rng = logs.rows(), np.random.default_rng(0)
    before = [row for row in rows if row[2] < DATA["test_from"]]
    users, items = rng.integers(400, size=900), rng.integers(300, size=900)
    after = [(f"u{users[n]}", f"i{items[n]}", 900 + 7 * n) for n in range(900)]
    every = "popularity,trend,graph,neighbours,near,follows,spectral,wals,ease"
    results = []
    for name, own in {"one": rows, "other": after + before}.items():
        log = logs.write(tmp_path / f"{name}.csv", own)
        results.append(smgjax.search(log, out=tmp_path / name, **SEARCH | {"signals": every}))
    one, other = results
    assert logs.tried(tmp_path / "one") == logs.tried(tmp_path / "other")
    assert names(one) == names(other) and one.blend.terms == other.blend.terms
    assert one.winner.validation == other.winner.validation and one.winner.test != other.winner.test


def test_without_the_kernels_it_finds_as_much(log, run, tmp_path, monkeypatch):
    monkeypatch.delattr("smgjax.kernels.sparse.call")
    found = smgjax.search(log, out=tmp_path, kernels="jax", **SEARCH)
    assert found.route.kernels == "jax"
    assert found.winner.validation == pytest.approx(run[1].winner.validation, rel=0.05)


def test_a_named_encoder_is_trained_and_joins_the_signals(log, tmp_path):
    training = {"encoder": "mf", "dimensions": 8, "epochs": 3, "rate": 0.05, "l2": 0.001}
    found = smgjax.search(log, out=tmp_path, loss="bpr", **SEARCH, **training)
    (trained,) = (x for x in (*found.contenders, *found.references) if x.metric.startswith("mf("))
    assert "dimensions=8" in trained.metric
    assert any("z(mf(" in text and "trend" in text for text, *_ in logs.tried(tmp_path))
    (again,) = smgjax.evaluate(log, metric=trained.metric, **DATA).results
    assert again.validation == pytest.approx(trained.validation)


@pytest.mark.parametrize(
    ("against", "printed"),
    [
        ("z(graph) + 0.5 * z(popularity)", "z(graph) + 0.5 * z(popularity)"),
        ("cos(u, v)", "z(wals(cos(u, v)))"),
    ],
)
def test_the_verdict_is_against_the_users_formula(log, tmp_path, against, printed):
    found = smgjax.search(log, out=tmp_path, against=against, **SEARCH)
    (baseline,) = smgjax.evaluate(log, metric=printed, **DATA).results
    assert found.verdict.baseline == printed
    gain = found.winner.test["ndcg@5"] - baseline.test["ndcg@5"]
    assert found.verdict.gain == pytest.approx(gain, abs=1e-6)


def test_a_search_starts_from_an_earlier_winner_and_compares_with_it(log, run, tmp_path):
    found = smgjax.search(log, out=tmp_path, start_from=run[0], **SEARCH | {"generations": 0})
    (earlier,) = (each for each in found.contenders if each.metric == run[1].winner.metric)
    assert earlier.test == run[1].winner.test
    assert found.winner.validation["ndcg@5"] >= 0.98 * earlier.validation["ndcg@5"]


def test_an_earlier_winner_whose_signals_this_data_lacks_is_passed_over(run, tmp_path):
    log = tmp_path / "log.csv"
    log.write_text("user,item\n" + "".join(f"{user},{item}\n" for user, item, _ in logs.rows()))
    settings = {"signals": "graph", "generations": 1, "k": 5, "progress": False}
    found = smgjax.search(log, out=tmp_path / "run", start_from=run[0], **settings)
    assert found.winner.test and not any("trend" in each for each in names(found))


def test_a_finished_run_is_read_back_and_another_call_cannot_have_its_folder(log, run, monkeypatch):
    monkeypatch.setattr("smgjax.runs.blending.search_fold", pytest.fail)
    assert smgjax.search(log, out=run[0], **SEARCH | {"signals": ["trend", "Neighbours"]}) == run[1]
    with pytest.raises(SmgjaxError, match="signals"):
        smgjax.search(log, out=run[0], **SEARCH | {"signals": "graph"})


def test_a_run_that_is_interrupted_again_and_again_equals_an_unbroken_one(
    log, run, tmp_path, monkeypatch
):
    once, steps, attempts, result = Scheduler.once, itertools.count(1), 0, None

    def interrupted(self, name, work):
        def working():
            if next(steps) % 40 == 0:
                raise KeyboardInterrupt
            return work()

        return once(self, name, working)

    monkeypatch.setattr(Scheduler, "once", interrupted)
    while result is None and attempts < 20:
        try:
            result = smgjax.search(log, out=tmp_path, **SEARCH)
        except KeyboardInterrupt:
            attempts += 1
    assert attempts >= 2
    assert_same(tmp_path, result, run)


KILLED = """
import os, smgjax
from smgjax.blending import population
from tests.blending import logs
fit, calls = population.fit_and_judge, []
population.fit_and_judge = lambda *x: os._exit(9) if calls.append(x) or calls[2:] else fit(*x)
with logs.brief_baseline():
    smgjax.search({log!r}, out={out!r}, **{settings!r})
"""


def test_a_killed_run_resumes_and_equals_an_unbroken_one(log, run, tmp_path):
    program = KILLED.format(log=str(log), out=str(tmp_path), settings=SEARCH)
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=Path(__file__).parents[2], timeout=300
    )
    assert done.returncode == 9
    assert_same(tmp_path, smgjax.search(log, out=tmp_path, **SEARCH), run)


@pytest.mark.parametrize("readings", [0, 30, 120])
def test_wherever_the_time_runs_out_there_is_an_answer(log, tmp_path, monkeypatch, readings):
    left, count = Scheduler.left, itertools.count()

    def spent(self):
        if next(count) == readings:
            self.end -= self.budget
        return left(self)

    monkeypatch.setattr(Scheduler, "left", spent)
    found = smgjax.search(log, out=tmp_path, time_budget=600, **SEARCH)
    assert found.verdict.sentences
    (again,) = smgjax.evaluate(log, metric=found.winner.metric, **DATA).results
    assert again.test == pytest.approx(found.winner.test)
    assert readings > 30 or any("time budget" in notice for notice in found.notices)


def test_a_plain_search_on_a_small_budget_answers(log, tmp_path):
    found = smgjax.search(log, out=tmp_path, time_budget=3, **DATA)
    assert found.blend and found.winner.test["ndcg@5"] > 0
    assert len(smgjax.recommend(tmp_path, users=["u0"], k=3).recommendations[0].items) == 3


def test_where_every_validation_user_is_cold_the_trend_still_counts(tmp_path):
    rows = [(f"new{u}" if 780 <= t < 900 else u, i, t) for u, i, t in logs.rows()]
    found = smgjax.search(logs.write(tmp_path / "log.csv", rows), out=tmp_path / "run", **SEARCH)
    own = {x.metric: x.validation["ndcg@5"] for x in (*found.contenders, *found.references)}
    trend = max(score for metric, score in own.items() if "trend" in metric)
    assert own[found.winner.metric] >= trend > own["z(popularity)"]
    assert found.winner.test["ndcg@5"] > 0.05


TINY = {
    "one_pair_in_each_part": [("a", "x", 1), ("a", "y", 800), ("a", "z", 950)],
    "one_item": [("a", "x", 1), ("b", "x", 2), ("c", "x", 800), ("d", "x", 950)],
    "few": [
        (f"u{u}", f"i{(u + n) % 6}", t) for u in range(5) for n, t in enumerate([1, 9, 800, 950])
    ],
}


@pytest.mark.parametrize("name", TINY)
def test_a_tiny_log_gives_a_verdict_that_claims_nothing(name, tmp_path):
    log = logs.write(tmp_path / "log.csv", TINY[name])
    settings = SEARCH | {"signals": "popularity,graph,neighbours,ease"}
    found = smgjax.search(log, out=tmp_path / "run", **settings)
    assert found.verdict.outcome != "better" and 0 <= found.winner.test["ndcg@5"] <= 1
    assert "nan" not in found.describe().lower().split()


@pytest.mark.parametrize("times", [(1, 2, 3), (1, 2, 950), (1, 2, 800), (800, 801, 950)])
def test_a_log_with_an_empty_part_is_refused(times, tmp_path):
    log = logs.write(tmp_path / "log.csv", zip("aab", "xyx", times, strict=True))
    with pytest.raises(SmgjaxError, match=r"(?i)no pair|nothing|too small|no row"):
        smgjax.search(log, out=tmp_path / "run", **SEARCH | {"signals": "neighbours"})


def test_a_signal_too_large_for_memory_is_left_out_with_a_notice(log, tmp_path, monkeypatch):
    monkeypatch.setattr("smgjax.training.resources.usable_host_bytes", lambda: 60 * BLOCK_FLOATS)
    found = smgjax.search(log, out=tmp_path, **SEARCH | {"signals": "near,neighbours,trend"})
    assert any(x.startswith("Left out: near") and "GB" in x for x in found.notices)
    assert found.winner.test and not any("near" in each for each in names(found))
