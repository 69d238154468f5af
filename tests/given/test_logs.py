"""A search beside the vectors or the lists of a model that the user has trained on the log."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import smgjax
from smgjax import SmgjaxError
from smgjax.datasets.config import DataConfig
from smgjax.datasets.load import load
from tests.blending import logs
from tests.given import models

SILENT = {"k": models.K, "progress": False}


def row_of(result, metric):
    return next(x for x in (*result.contenders, *result.references) if x.metric == metric)


def evaluated(split, metric, **flags):
    return smgjax.evaluate(split, metric=metric, **SILENT, **flags).results[0].test["ndcg@5"]


@pytest.mark.parametrize(("given", "name"), [("vectors", "vectors(dot(u, v))"), ("lists", "today")])
def test_the_model_is_the_baseline_and_is_compared_on_its_users(split, searched, given, name):
    verdict, own = searched(given)[1].verdict, models.ndcg(split, models.svd(split).lists())
    tested = len(models.items_by_user(split, "test"))
    assert (verdict.baseline, verdict.outcome, verdict.leak) == (name, "better", False)
    assert verdict.covered.users == len(own) == tested - 5
    assert verdict.covered.baseline == pytest.approx(np.mean([*own.values()]))
    assert verdict.gain == pytest.approx(verdict.covered.winner - verdict.covered.baseline)
    assert f"covers {len(own)} of the {tested} tested users" in " ".join(verdict.sentences)


def test_vectors_and_their_lists_have_one_test_figure(searched):
    found = [searched(given)[1] for given in ("vectors", "lists")]
    of_vectors, of_lists = (row_of(each, each.verdict.baseline).test for each in found)
    assert of_vectors == pytest.approx(of_lists)


def test_the_winner_has_learned_from_the_training_rows_alone(split, searched, tmp_path):
    winner, covered = searched("lists")[1].winner, searched("lists")[1].verdict.covered
    smgjax.fit(split / "train.csv", metric=winner.metric, out=tmp_path, progress=False)
    lists = {x.user: x.items for x in smgjax.recommend(tmp_path, k=60).recommendations}
    later = models.items_by_user(split, "validation")
    hidden = [user for user in lists if later.get(user, set()) & {*lists[user][:5]}]
    assert hidden
    assert covered.winner == pytest.approx(models.mean_ndcg(split, lists), abs=0.02)
    assert evaluated(split, winner.metric) > winner.test["ndcg@5"] + 0.02


@pytest.mark.parametrize("given", ["vectors", "lists"])
def test_a_model_that_has_seen_the_held_out_rows_is_doubted(searched, given):
    run, result = searched(given, ("train", "validation", "test"), 25)
    assert result.verdict.leak
    assert any("validation and test pairs implausibly well" in each for each in result.notices)
    assert "may have seen the held-out pairs" in (run / "report.html").read_text()
    assert any("only held-out rows" in each for each in result.notices) == (given == "vectors")


def test_the_winner_is_evaluated_fitted_and_served(split, searched, tmp_path):
    run, result = searched("vectors")
    flags = models.write_vectors(tmp_path, models.svd(split))
    assert evaluated(split, result.winner.metric, **flags) == pytest.approx(
        result.winner.test["ndcg@5"]
    )
    assert smgjax.fit(run, out=tmp_path / "fit", progress=False).metric == result.winner.metric
    assert smgjax.export(tmp_path / "fit", out=tmp_path / "out").agreement == 1


def test_every_signal_of_the_users_own_is_exported(split, tmp_path):
    model = models.svd(split)
    flags = models.write_vectors(tmp_path, model) | {
        "against_recommendations": models.frame(model, 9)
    }
    metric = "z(vectors(cos(u, v))) + z(content(beta=0.5, recent=2)) + 0.5 * z(today)"
    smgjax.fit(split, metric=metric, out=tmp_path / "run", progress=False, **flags)
    result = smgjax.export(tmp_path / "run", out=tmp_path / "out")
    assert (result.agreement, result.loss, result.basket_loss) == (1, 0, 0)


def test_a_refit_needs_no_lists_that_its_formula_does_not_read(searched, tmp_path):
    run, _ = searched("lists")
    smgjax.fit(run, out=tmp_path, progress=False)
    assert '"against_recommendations": null' in (tmp_path / "config.json").read_text()


@pytest.mark.parametrize("metric", ["dot(u, v)", "z(dot(u, v))"])
def test_bare_u_and_v_are_the_given_ones_and_seen_items_are_hidden(split, metric, tmp_path):
    model = models.svd(split)
    flags = {"user_vectors": (model.users, model.u), "item_vectors": (model.items, model.v)}
    smgjax.fit(split, metric=metric, out=tmp_path, progress=False, **flags)
    seen, lists = models.items_by_user(split, "train", "validation", "test"), model.lists()
    for each in smgjax.recommend(tmp_path, k=3).recommendations:
        if each.user in lists:
            assert list(each.items) == [x for x in lists[each.user] if x not in seen[each.user]][:3]
        else:
            assert metric.startswith("z") or each.source == "popular"


def test_item_vectors_alone_reach_items_that_no_one_has(split, tmp_path):
    items = [*(f"i{n}" for n in range(1, 60)), "new0", "new1", "new2"]
    groups = np.r_[1:60, 0:3] % 3
    vectors = np.eye(3)[groups] + 5 + np.random.default_rng(0).normal(0, 0.01, (62, 3))
    made = smgjax.fit(
        split, item_vectors=(items, vectors), metric="content", out=tmp_path, progress=False
    )
    assert any("no row, and can be recommended: 3" in each for each in made.notices)
    assert any("no vector for 1 of the 63 items" in each for each in made.notices)
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    units -= units.mean(axis=0)
    units /= np.linalg.norm(units, axis=1, keepdims=True)
    expected = dict(zip(items, units @ (units[0] + units[3]), strict=True))
    (found,) = smgjax.recommend(tmp_path, history="i1,i4", k=19).recommendations
    assert "new1" in found.items
    assert found.scores == pytest.approx([expected[each] for each in found.items], abs=1e-3)


@pytest.mark.usefixtures("brief_baseline")
def test_each_of_several_models_has_a_name_a_row_and_an_interval(split, tmp_path):
    narrow, wide = (
        models.write_vectors(tmp_path, models.svd(split, rank=n), f"svd{n}") for n in (2, 6)
    )
    flags = {name: [narrow[name], wide[name]] for name in narrow}
    result = smgjax.search(split, out=tmp_path / "run", signals="trend", **models.QUICK, **flags)
    assert result.verdict.baseline == "vectors(dot(u, v), name=svd2)"
    own = [models.mean_ndcg(split, models.svd(split, rank=n).lists()) for n in (2, 6)]
    assert row_of(result, "vectors(dot(u, v), name=svd6)").comparison.gain == pytest.approx(
        own[1] - own[0]
    )
    assert (tmp_path / "run/report.html").read_text().count("--item_vectors=") >= 2
    with pytest.raises(SmgjaxError, match=r"named svd7\. There are: svd2, svd6"):
        evaluated(split, "vectors(name=svd7)", **flags)


@pytest.mark.usefixtures("brief_baseline")
def test_short_lists_are_scored_as_they_are_with_a_caution(split, tmp_path):
    short = models.frame(models.svd(split), 6)
    flags = {"against_recommendations": short, "signals": "trend", **models.QUICK}
    verdict = smgjax.search(split, out=tmp_path, **flags).verdict
    lists = short.groupby("user")["item"].agg(list).to_dict()
    assert verdict.covered.baseline == pytest.approx(models.mean_ndcg(split, lists))
    assert any("fewer than 5 items" in each for each in verdict.sentences)


def test_lists_read_alike_however_they_are_saved(split, tmp_path):
    ranked = models.frame(models.svd(split), 8)
    scored = ranked.assign(rank=-ranked["rank"] / 4).set_axis(["User ID", "SKU", "Score"], axis=1)
    text = scored[::-1].to_csv(sep=";", decimal=",", index=False)
    (tmp_path / "a.csv").write_text(f"Recommendations of today\n\n{text}\n")
    ranked.assign(score=ranked["rank"]).to_csv(tmp_path / "b.tsv", sep="\t", index=False)
    sources = ranked, pd.concat([ranked, ranked]), tmp_path / "a.csv", tmp_path / "b.tsv"
    found = {load(split, DataConfig(against_recommendations=x)).fingerprint() for x in sources}
    assert len(found) == 1
    assert found != {load(split).fingerprint()}


def test_a_matrix_takes_arrays_as_they_are():
    rng = np.random.default_rng(0)
    matrix, (u, v) = csr_array(rng.random((12, 12)) < 0.6), rng.normal(size=(2, 12, 3))
    vectors = load(matrix, DataConfig(user_vectors=u, item_vectors=v)).vectors
    np.testing.assert_allclose(vectors.arrays, (u, v), rtol=1e-6)


ONE = (["u1"], np.ones((1, 2)))
ITEM = (["i1"], np.ones((1, 2)))
LISTS = pd.DataFrame({"user": ["u1"], "item": ["i1"], "rank": [1]})


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"user_vectors": ONE}, "needs the --item_vectors"),
        ({"user_vectors": ONE, "item_vectors": (["i1"], np.ones((1, 3)))}, "widths differ"),
        ({"item_vectors": (["0"], np.ones((1, 2)))}, "no item of the log.*Its items are '0'"),
        ({"user_vectors": ITEM, "item_vectors": ITEM}, "no user of the log"),
        ({"item_vectors": np.ones((60, 2))}, "--item_ids"),
        ({"item_ids": ["i1"]}, "is for --item_vectors"),
        ({"item_vectors": ITEM, "method": "race"}, "for --method=blend"),
        (
            {"user_vectors": ONE, "item_vectors": ITEM, "method": "race", "encoder": "mf"},
            "no --encoder",
        ),
        ({"against_recommendations": LISTS[["user", "item"]]}, "rank or score"),
        ({"against_recommendations": LISTS.rename(columns={"user": "who"})}, "rank or score"),
        ({"against_recommendations": "nowhere.csv"}, "is not a file"),
        ({"against_recommendations": LISTS, "against": "z(graph)"}, "one baseline"),
        ({"signals": "vectors"}, "needs --user_vectors"),
    ],
)
def test_a_wrong_call_is_refused(split, flags, message, tmp_path):
    with pytest.raises(SmgjaxError, match=message):
        smgjax.search(split, out=tmp_path / "run", progress=False, **flags)
    assert not (tmp_path / "run").exists()


@pytest.fixture
def brief_baseline():
    with logs.brief_baseline():
        yield
