"""What follows a blend: its Python exports, `explain`, and the messages about it."""

import json
import runpy
import shutil
import subprocess
import sys

import numpy as np
import pytest

import smgjax
from smgjax import SmgjaxError
from smgjax.metrics.blends import signals_in
from smgjax.metrics.parsing import parse
from smgjax.runs.model import read_model
from smgjax.serving import source, stand_ins
from smgjax.signals.registry import SIGNALS
from tests.commands import small
from tests.retrieval import library
from tests.serving import own, shop, timed

WITHOUT_JAX = """
import json, runpy, sys
sys.modules.update(dict.fromkeys(["jax", "jaxlib", "smgjax", "scipy"]))
users, baskets, k = json.load(sys.stdin)
recommender = runpy.run_path(sys.argv[1] + "/recommender.py")["Recommender"](sys.argv[1])
answers = [recommender.recommend(user, k) for user in users]
print(json.dumps([answers, [recommender.recommend_for(each, k=k) for each in baskets]]))
"""
USERS = [*timed.USERS, shop.RARE, "nobody"]
BASKETS = [["j7"], ["j90", "j3", "unheard of", "j90", "j200"], ["j200", "j90", "j3"]]
FILES = {"embeddings.npz", "export.json", "ids.json", "recommender.py"}
MODULES = {
    "numpy": {"scoring.py"},
    "faiss": {"scoring.py", "items.faiss"},
    "torch": {"similarity.py"},
}


def opened(out):
    return runpy.run_path(out / "recommender.py")["Recommender"](out)


def assert_same_order(found, expected):
    """An item may only change places with one that the model scores the same, up to rounding."""
    assert len(found) == len(set(found))
    if expected.scores is None:
        assert found == list(expected.items[: len(found)])
    else:
        scores = dict(zip(expected.items, expected.scores, strict=True))
        np.testing.assert_allclose(
            [scores[each] for each in found], expected.scores[: len(found)], rtol=1e-4, atol=1e-4
        )


def assert_serves_as_the_model(run, out, k):
    program = [sys.executable, "-c", WITHOUT_JAX, out]
    printed = subprocess.check_output(program, input=json.dumps([USERS, BASKETS, k]), text=True)
    answers, lists = json.loads(printed)
    expected = smgjax.recommend(run, users=USERS, k=1000).recommendations
    for answer, wanted in zip(answers, expected, strict=True):
        assert (answer["status"], answer["source"]) == (wanted.status, wanted.source)
    expected += tuple(smgjax.recommend(run, history=x, k=1000).recommendations[0] for x in BASKETS)
    for found, wanted in zip([*(x["items"] for x in answers), *lists], expected, strict=True):
        assert len(found) == min(k, len(wanted.items))
        assert_same_order(found, wanted)


def test_these_tests_cover_every_signal():
    """Those of given vectors and lists are exported in tests/given."""
    formulas = timed.EVERY_SIGNAL, library.EVERY_SIGNAL, "vectors + content + today"
    assert {each.operator.name for each in signals_in(*map(parse, formulas))} == set(SIGNALS)


@pytest.mark.parametrize("to", ["numpy", "faiss", pytest.param("torch", marks=pytest.mark.slow)])
def test_an_export_ranks_any_history_without_jax_or_smgjax(blended, to, tmp_path):
    pytest.importorskip(to)
    run = blended(timed.EVERY_SIGNAL, repeats=True)
    result = smgjax.export(run, to=to, out=tmp_path)
    assert (result.agreement, result.serving, result.notices) == (1, "rerank", ())
    assert set(result.files) == FILES | MODULES[to]
    assert parse(result.metric) == parse(timed.EVERY_SIGNAL)
    assert_serves_as_the_model(run, tmp_path, 20)


@pytest.mark.parametrize(
    "metric",
    [
        timed.SPARSE,
        "z(mf(epochs=2, dimensions=4)) + z(mf(cos(u, v), epochs=2, dimensions=4, recent=2))",
        "ease",
        pytest.param("wals", marks=pytest.mark.slow),
    ],
)
def test_whole_lists_are_the_models(blended, metric, tmp_path):
    assert smgjax.export(blended(metric), out=tmp_path).agreement == 1
    assert_serves_as_the_model(blended(metric), tmp_path, 1000)


@pytest.mark.parametrize("metric", ["z(graph(steps=3, recent=2)) - z(graph)", "z(ease)", "ease"])
def test_a_loaded_model_tables_the_graph_and_ranks_the_same(blended, metric, monkeypatch):
    run = blended(metric)
    models = [smgjax.Recommender(run)]
    monkeypatch.setattr(stand_ins, "_WHOLE_TABLE_ITEMS", 0)
    models.append(smgjax.Recommender(run))
    tabled = [all("factor_0" in x for x in each._model.blend._fitted) for each in models]
    assert tabled == [True, False]
    for model in models:
        for expected in smgjax.recommend(run, users=USERS, k=1000).recommendations:
            assert_same_order(list(model.recommend(expected.user, 30).items), expected)


def test_popular_items_fill_and_follow_a_shortlist_in_the_models_order(blended, tmp_path):
    smgjax.export(blended(timed.SPARSE), out=tmp_path)
    served = opened(tmp_path)
    for each in smgjax.recommend(blended(timed.SPARSE), k=250).recommendations:
        assert served.recommend(each.user, 250)["items"][100:] == list(each.items[100:])
    assert served.recommend_for([], k=30) == served.recommend("nobody", 30)["items"]


def test_an_export_gives_what_the_definitions_give(tmp_path):
    small.write_log(tmp_path / "log.csv")
    metric = "z(ease(l2=10, b=0, p=0)) - 0.5 * asinh(z(graph(beta=0)))"
    smgjax.fit(tmp_path / "log.csv", metric=metric, out=tmp_path / "run", progress=False)
    smgjax.export(tmp_path / "run", out=tmp_path / "out")
    served, r = opened(tmp_path / "out"), read_model(tmp_path / "run").seen.toarray().astype(float)
    inverse = np.linalg.inv(r.T @ r + 10 * np.eye(r.shape[1]))
    normalised = r / np.sqrt(np.outer(r.sum(axis=1), r.sum(axis=0)))
    ease, graph = -r @ inverse / inverse.diagonal(), r @ normalised.T @ normalised
    for user, unseen in enumerate(r == 0):
        a, b = ((x[user] - x[user, unseen].mean()) / x[user, unseen].std() for x in (ease, graph))
        scores = a - 0.5 * np.arcsinh(b)
        expected = np.sort(scores[unseen])[::-1]
        np.testing.assert_allclose(scores[served.top(user, 100)], expected, atol=1e-4)


def test_the_vectors_are_a_signals_and_their_recall_is_measured(blended, tmp_path):
    run = blended(timed.SPARSE)
    result = smgjax.export(run, to="faiss", out=tmp_path, k=2)
    served = opened(tmp_path)
    u, v = served.users, served.items
    assert (result.retrieved_by, result.width) == ("spectral(dot(u, v))", 64)
    np.testing.assert_allclose(served.scoring.score(u[:, None], v), u @ v.T, atol=1e-5)
    np.testing.assert_array_equal(served.index.reconstruct_n(0, len(v)), served.scoring.item(v))
    scores = np.where(read_model(run).seen[: len(u)].toarray(), -np.inf, u @ v.T)
    retrieved = np.array(served.item_ids)[np.argsort(-scores)[:, :20]]
    best = smgjax.recommend(run, k=2).recommendations
    hits = [np.isin(each.items, found) for each, found in zip(best, retrieved, strict=False)]
    assert {x.depth: x.recall for x in result.recalls}[20] == pytest.approx(np.mean(hits), abs=0.01)


def test_a_lone_signal_of_vectors_is_served_by_the_index(blended, tmp_path):
    run = blended("z(wals(factors=8))")
    result = smgjax.export(run, to="faiss", out=tmp_path)
    assert (result.serving, result.width, result.agreement) == ("index", 8, 1)
    assert_serves_as_the_model(run, tmp_path, 10)


def test_the_check_notices_a_wrong_export(blended, tmp_path, monkeypatch):
    written = source.blend_source
    monkeypatch.setattr(source, "blend_source", lambda *a: written(*a).replace("(0.1)", "(-9.0)"))
    result = smgjax.export(blended(timed.SPARSE), out=tmp_path)
    assert result.agreement < 0.7
    assert "departs from the model" in result.notices[0]


@pytest.mark.parametrize(
    ("metric", "operator"),
    [
        ("z(together) + 0.1 * z(trend)", timed.CO_COUNTS),
        ("z(wals(-l2_norm(in_order(sub(u, v))), factors=4))", own.SORTED),
    ],
)
def test_with_a_users_own_code_the_lists_are_stored(blended, metric, operator, tmp_path):
    run = blended(metric, operators=(operator,))
    result = smgjax.export(run, out=tmp_path, operators=operator, depth=15)
    assert (result.agreement, result.depth) == (1, 15)
    assert f"cannot compute {operator.name}" in result.describe()
    assert "best 15 items are stored" in result.describe()
    served, model = opened(tmp_path), smgjax.Recommender(run, operators=operator)
    for each in smgjax.recommend(run, users=timed.USERS, k=20, operators=operator).recommendations:
        found = served.recommend(each.user, 20)["items"]
        assert found[:15] == list(each.items[:15]) and len({*found}) == 20
        assert_same_order(list(model.recommend(each.user, 15).items), each)
    linear = operator is timed.CO_COUNTS  # So its items' own scores add up to it.
    assert (result.basket_loss == 0) == linear
    same = served.recommend_for(BASKETS[1]) == list(model.recommend_for(BASKETS[1]).items)
    assert same == linear


@pytest.mark.slow
def test_a_plain_searchs_winner_is_explained_exported_and_refitted(tmp_path):
    log, run = timed.write(tmp_path / "log.csv"), tmp_path / "run"
    found = smgjax.search(log, out=run, signals="graph,trend,follows", **timed.SETTINGS)
    assert smgjax.explain(found.winner.metric).metric == found.winner.metric
    assert smgjax.export(run, out=tmp_path / "out").agreement == 1
    newer = [(user.replace("w7", "newcomer"), *rest) for user, *rest in timed.rows()]
    newer = shop.write(tmp_path / "newer.csv", newer, ("user", "item", "time"))
    fitted = smgjax.fit(run, data=newer, out=tmp_path / "fit", progress=False)
    assert fitted.metric == found.verdict.choice.metric
    assert fitted.describe().splitlines()[0].endswith(" s.")
    answer = smgjax.recommend(tmp_path / "fit", users="newcomer")
    assert (answer.metric, answer.counts) == (fitted.metric, {"known": 1})


def test_what_a_blend_cannot_do_is_refused(blended, tmp_path):
    run, log = blended(timed.SPARSE), shop.write(tmp_path / "shop.csv")
    with pytest.raises(SmgjaxError, match="no --features"):
        smgjax.recommend(run, history="j7", features="age=3")
    with pytest.raises(SmgjaxError, match=r"is a blend.*--metric='z\(follows\(recent=1"):
        smgjax.evaluate(data=log, from_run=run, progress=False)
    with pytest.raises(SmgjaxError, match="follows cannot be fitted: this data has no times"):
        smgjax.fit(run, data=log, out=tmp_path / "fit", progress=False)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("history.items", lambda x: x + 10**6),
        ("history.ages", lambda x: x[:5]),
        ("history.starts", lambda x: x[:5]),
        ("popular", lambda x: x * 2),
        ("0.items", lambda x: x[:5]),
        ("0.spectrum", None),
        ("1.factor_0.indices", lambda x: x + 10**6),
        ("1.factor_0.indptr", None),
    ],
)
def test_a_damaged_model_is_named(blended, name, change, tmp_path):
    run = shutil.copytree(blended(timed.EVERY_SIGNAL, repeats=True), tmp_path / "run")
    with np.load(run / "model.npz") as stored:
        arrays = dict(stored)
    whole = arrays.pop(f"signal_{name}")
    np.savez(run / "model.npz", **arrays, **{f"signal_{name}": change(whole)} if change else {})
    with pytest.raises(SmgjaxError, match=r"model\.npz is damaged.*smgjax fit"):
        smgjax.recommend(run, users="u1")


def test_explain_says_what_a_blend_needs():
    found = smgjax.explain("z(cos(u, v)) + 0.4 * asinh(z(neighbours(recent=5))) - z(popularity)")
    assert found.signals == ("wals(cos(u, v))", "neighbours(recent=5)", "popularity")
    assert (found.serving, found.width, found.notices) == ("rerank", None, ())
    assert r"\mathrm{asinh}\left(z\left(\mathrm{neighbours}" in found.latex
    assert "shortlist of 200" in found.describe()
    assert "neighbours, popularity have no vectors" in found.reason
    assert "same order" in smgjax.explain("z(trend)").notices[0]
    assert "your together" in smgjax.explain("together", operators=timed.CO_COUNTS).notices[0]


@pytest.mark.parametrize(
    ("metric", "width"),
    [
        ("wals", 64),
        ("2 * asinh(z(spectral(rank=32))) + history", 32),
        ("lightgcn(dot(u, v), dimensions=16)", 16),
        *((each, None) for each in ("ease", "graph", "-z(wals)", "square(wals)")),
        *((each, None) for each in ("wals(cos(u, v))", "z(wals) + z(spectral)")),
    ],
)
def test_only_one_signals_dot_product_can_be_indexed(metric, width):
    found = smgjax.explain(metric)
    assert (found.serving, found.width) == ("index" if width else "rerank", width)


@pytest.mark.parametrize(
    ("metric", "cause"),
    [
        ("graph(step=2)", "no setting step"),
        ("graph(steps=99)", "from 1 to 8"),
        ("ease(cos(u, v))", "has no vectors"),
        ("learned(1) * z(ease)", "is not trained"),
        ("z(history)", "same score"),
    ],
)
def test_explain_checks_a_blend(metric, cause):
    with pytest.raises(SmgjaxError, match=cause):
        smgjax.explain(metric)
