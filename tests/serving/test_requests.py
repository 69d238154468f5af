"""Baskets, similar items and filters, alike in the command, in Python and in an export."""

import runpy
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import smgjax
from smgjax import SmgjaxError
from smgjax.cli.main import run as command
from smgjax.runs.model import read_model
from tests.serving import shop, timed

BLEND = "z(wals(factors=8)) + 0.5 * z(neighbours) + 0.3 * z(trend)"
MODELS = {
    "blend": lambda fitted, blended: blended(BLEND),
    "reference": lambda fitted, blended: blended("ease"),
    "index": lambda fitted, blended: fitted(shop.DISTANCE),
    "rerank": lambda fitted, blended: fitted(shop.L1),
}
BASKET = ["i3", "a,b", "i4"]


@pytest.fixture(params=MODELS)
def run(request, fitted, blended):
    return MODELS[request.param](fitted, blended)


def asked(run, **flags):
    (found,) = smgjax.recommend(run, **flags).recommendations
    return list(found.items)


@pytest.mark.parametrize("to", ["numpy", "faiss"])
@pytest.mark.parametrize("step", [2, 9])
def test_a_filter_comes_before_the_cut_and_keeps_the_order(run, to, step, tmp_path):
    smgjax.export(run, to=to, out=tmp_path, depth=40)
    exported = runpy.run_path(tmp_path / "recommender.py")["Recommender"](tmp_path)
    model, stock = smgjax.Recommender(run), read_model(run).item_ids.tolist()[::step]
    requests = [
        ({"users": ["u1"]}, "recommend", "u1"),
        ({"users": ["nobody"]}, "recommend", "nobody"),
        ({"history": BASKET}, "recommend_for", BASKET),
        ({"similar_to": ["i3"]}, "similar", "i3"),
    ]
    for flags, method, first in requests:
        best, *rest = [x for x in asked(run, k=1000, **flags) if x in stock]
        filters = {"k": min(25, len(rest)), "only": stock, "exclude": [best]}
        found = getattr(exported, method)(first, **filters)
        assert (found["items"] if method == "recommend" else found) == rest[:25]
        assert list(getattr(model, method)(first, **filters).items) == rest[:25]
        assert asked(run, **flags, **filters) == rest[:25]


def test_what_is_unknown_or_empty_gets_a_plain_answer(run):
    model = smgjax.Recommender(run)
    popular, whole = model.recommend("nobody").items, model.recommend_for(BASKET)
    found = model.recommend_for(["gone", *BASKET, "gone"])
    assert (found.items, found.skipped, whole.skipped) == (whole.items, ("gone",), ())
    assert not {*BASKET} & {*whole.items} and "i3" not in model.similar("i3").items
    for each in model.recommend_for([]), model.recommend_for(["gone"]), model.similar("gone"):
        assert (each.items, each.source, each.scores) == (popular, "popular", None)
    assert asked(run, history="") == list(popular)
    assert "'gone'" in smgjax.recommend(run, history="i3,gone").notices[0]
    nothing = smgjax.recommend(run, users="u1,nobody", only=[])
    assert [each.items for each in nothing.recommendations] == [(), ()]
    assert "leave no item" in nothing.notices[0]
    assert model.recommend_for(BASKET, only=BASKET).items == ()
    for wrong in {"k": 0}, {"ages": [1]}, {"features": {"age": 3}}:
        with pytest.raises(SmgjaxError):
            model.recommend_for(BASKET, **wrong)


@pytest.mark.parametrize("encoder", ["mf", "lightgcn"])
def test_a_basket_gets_its_neighbours_from_a_model_of_tables(fitted, encoder):
    """Users have ten neighbouring items on a ring of forty."""
    run = fitted("dot(u, v)", encoder=encoder, fixed_epochs=40, rate=0.05)
    model = smgjax.Recommender(run)
    for first in range(0, 36, 5):
        near = {shop.ITEMS[(first + step) % 40] for step in range(-6, 10)}
        assert {*model.recommend_for(shop.ITEMS[first : first + 4], k=4).items} <= near
    saved = read_model(run)
    units = saved.model.items / np.linalg.norm(saved.model.items, axis=1, keepdims=True)
    expected = saved.item_ids[np.argsort(-units @ units[7])[1:6]]
    assert model.similar(saved.item_ids[7], 5).items == tuple(expected)


def test_a_known_users_history_gives_their_list(blended):
    metric = "z(wals(factors=8, recent=5)) + z(ease(top=20, half_life=9)) + z(own(half_life=20))"
    run = blended(metric, repeats=True)
    model, known = smgjax.Recommender(run), set(read_model(run).item_ids.tolist())
    for user in timed.USERS[:10]:
        rows = [(item, day) for own, item, day in timed.rows() if own == user and item in known]
        items, days = zip(*rows, strict=True)
        ages = (np.datetime64("2025-01-01") - np.array(days)).astype(int)
        (expected,) = smgjax.recommend(run, users=[user]).recommendations
        assert model.recommend_for(items, ages=ages).scores == pytest.approx(
            expected.scores, abs=1e-3
        )
        assert model.recommend(user).items == expected.items
    assert asked(run, history=items, ages=",".join(map(str, ages))) == list(
        model.recommend_for(items, ages=ages).items
    )


def test_similar_items_owe_nothing_to_trends(blended):
    plain, trending = (
        smgjax.Recommender(blended(each))
        for each in ("z(neighbours)", "z(neighbours) + 9 * z(trend)")
    )
    assert trending.similar("j90").items == plain.similar("j90").items
    assert trending.recommend_for(["j90"]).items != plain.recommend_for(["j90"]).items
    places = [int(x[1:]) for x in smgjax.Recommender(blended("z(trend)")).similar("j90", 5).items]
    assert max(abs(each - 90) for each in places) < 40


@pytest.mark.parametrize(
    "metric",
    ["dot(u, v)", "ease", "z(graph)", "z(graph) - 0.5 * z(popularity)", "z(graph) - z(trend)"],
)
def test_a_stranger_gets_what_is_popular_now(metric, tmp_path):
    rows = [(f"u{n}", item, n) for n in range(60) for item in ("old", f"i{n % 9}", f"j{n % 7}")]
    rows += [(f"u{n}", "new", 300) for n in range(8)]
    log = shop.write(tmp_path / "log.csv", rows, ("user", "item", "time"))
    smgjax.fit(
        log, metric=metric, out=tmp_path / "run", fixed_epochs=1, dimensions=8, progress=False
    )
    assert asked(tmp_path / "run", users="nobody", k=2) == ["new", "old"]


@pytest.mark.parametrize(
    "text",
    [
        'i5\n\n"a,b"\r\n007\ngone\n',
        "Item\ni5\na,b\n007\n",
        "Stock of today\n\nqty;SKU\n7;i5\n;\n1;a,b\n7;007\n",
    ],
)
def test_a_file_of_stock_reads_alike_however_it_is_saved(fitted, text, tmp_path):
    (tmp_path / "stock.csv").write_text(text)
    found = asked(fitted(shop.DISTANCE), users="nobody", only=tmp_path / "stock.csv")
    assert sorted(found) == ["007", "a,b", "i5"]


def test_stock_with_columns_needs_a_header(fitted, tmp_path, capsys):
    (tmp_path / "stock.csv").write_text("i5,7\ni6,3\n")
    assert (
        command(["recommend", str(fitted(shop.DISTANCE)), f"--only={tmp_path / 'stock.csv'}"]) == 2
    )
    assert "has several columns" in capsys.readouterr().err


def test_a_loaded_model_answers_many_threads_without_its_folder(run, tmp_path):
    model = smgjax.Recommender(shutil.copytree(run, tmp_path / "run"))
    shutil.rmtree(tmp_path / "run")

    def answers(n):
        item = shop.ITEMS[n % 40]
        return model.recommend(f"u{n}"), model.recommend_for([item, "i7"]), model.similar(item)

    with ThreadPoolExecutor(8) as pool:
        at_once = list(pool.map(answers, range(50)))
    assert at_once == list(map(answers, range(50)))


def test_explain_says_what_serving_needs():
    needs = smgjax.explain("z(ease(half_life=9)) + z(trend)").needs
    assert "their ages" in needs[0] and "(ease)" in needs[1] and "rows with times" in needs[2]
    assert "its text" in smgjax.explain("z(cos(u, v)) + z(lexical)").describe()
