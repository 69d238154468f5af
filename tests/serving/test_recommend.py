import collections
import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import smgjax
from smgjax.cli.main import run
from smgjax.datasets.config import DataConfig
from smgjax.datasets.load import load
from smgjax.runs.model import read_model, to_saved, write_model
from smgjax.serving import recommending
from tests.commands import small
from tests.serving import own, shop


def items_of(result):
    return {each.user: list(each.items) for each in result.recommendations}


@pytest.mark.parametrize(
    ("metric", "kernels"), [(shop.DISTANCE, "auto"), (shop.L1, "auto"), (shop.DISTANCE, "jax")]
)
def test_the_top_k_is_the_formulas(fitted, metric, kernels):
    found = smgjax.recommend(fitted(metric), users=shop.USERS, k=5, kernels=kernels)
    assert items_of(found) == shop.top(fitted(metric), 5)


def test_each_user_has_a_status_and_the_others_get_popular_items(fitted, capsys):
    words = ["recommend", str(fitted(shop.DISTANCE)), '--users=0042,rare,42,"Smith, J"', "--k=11"]
    assert run([*words, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)["recommendations"]
    assert [(each["user"], each["status"], each["source"]) for each in found] == [
        ("0042", "known", "model"),
        ("rare", "filtered_out", "popular"),
        ("42", "unknown", "popular"),
        ("Smith, J", "known", "model"),
    ]
    counts = collections.Counter(item for user, item in shop.pairs() if user != shop.RARE)
    assert [counts[item] for item in found[2]["items"]] == [n for _, n in counts.most_common(11)]
    assert set(found[2]["items"]) - set(found[1]["items"]) == {shop.ITEMS[12]}
    assert run(words) == 0
    assert "'tab\\tbed'" in capsys.readouterr().out


def test_ids_are_taken_as_python_gives_them(fitted):
    def asked(users):
        return list(items_of(smgjax.recommend(fitted(shop.DISTANCE), users=users)))

    assert asked("Smith, J") == ["Smith, J"]
    assert asked(["x,y", 7]) == asked(pd.Series(["x,y", "7"])) == ["x,y", "7"]
    assert smgjax.recommend(fitted(shop.DISTANCE), users=[]).describe().startswith("user")


def test_seen_items_come_back_only_with_repeats(fitted):
    once = items_of(smgjax.recommend(fitted(shop.DISTANCE), users=["0042"], k=100))["0042"]
    assert sorted(once) == sorted(shop.ITEMS[:1] + shop.ITEMS[11:])
    again = smgjax.recommend(fitted(shop.DISTANCE, repeats=True), users=["0042"], k=100)
    assert sorted(items_of(again)["0042"]) == sorted(shop.ITEMS)


def test_an_item_rated_too_low_is_not_offered_to_its_rater(tmp_path):
    rows = [(*pair, 5) for pair in shop.pairs()[:-1]] + [("u1", "i21", 1), ("sour", "i21", 1)]
    frame = pd.DataFrame(rows, columns=["user", "item", "rating"])
    smgjax.fit(frame, min_rating=3, out=tmp_path, **shop.SETTINGS | {"k_core": 1})
    rater, sour = smgjax.recommend(tmp_path, users="u1,sour", k=100).recommendations
    assert (len(rater.items), len(sour.items), sour.status) == (29, 39, "filtered_out")
    assert "i21" not in rater.items + sour.items


def test_a_user_with_only_test_pairs_is_not_served_an_untrained_vector(fitted, tmp_path):
    rows = [(*pair, time % 10) for time, pair in enumerate(shop.pairs()[:-1])]
    rows = [(user, item, 9 if user == "u9" else time) for user, item, time in rows]
    dataset = load(pd.DataFrame(rows, columns=["user", "item", "time"]), DataConfig(split="time"))
    out = shutil.copytree(fitted(shop.DISTANCE), tmp_path / "run")
    write_model(out, to_saved(shop.DISTANCE, read_model(out).model, dataset, dataset.final()))
    found = smgjax.recommend(out, users="u8,u9").recommendations
    assert [(each.status, each.source) for each in found] == [
        ("known", "model"),
        ("filtered_out", "popular"),
    ]


def test_too_many_to_hold_must_go_to_a_file(fitted, monkeypatch):
    monkeypatch.setattr("smgjax.commands.recommend.MOST_HELD", 609)
    with pytest.raises(smgjax.SmgjaxError, match=r"610 recommendations.*--out"):
        smgjax.recommend(fitted(shop.DISTANCE))


def test_files_hold_every_user_whatever_the_block_size(fitted, tmp_path, monkeypatch):
    out = fitted(shop.DISTANCE)
    expected = [
        (each.user, each.status, rank, item)
        for each in smgjax.recommend(out, k=40).recommendations
        for rank, item in enumerate(each.items, 1)
    ]
    assert len(expected) == 60 * 30 + 39
    monkeypatch.setattr(recommending, "_USERS_AT_ONCE", 20)
    result = smgjax.recommend(out, k=40, out=tmp_path / "new" / "top.parquet")
    assert (result.recommendations, result.counts) == ((), {"known": 60, "filtered_out": 1})
    table = pl.read_parquet(tmp_path / "new" / "top.parquet")
    assert table.select("user", "status", "rank", "item").rows() == expected
    assert table["score"].null_count() == 39

    result = smgjax.recommend(out, k=40, out=tmp_path / "top.csv")
    with (tmp_path / "top.csv").open(newline="", encoding="utf-8") as stream:
        rows = [(r["user"], r["status"], int(r["rank"]), r["item"]) for r in csv.DictReader(stream)]
    guarded = {each: "'" + each for each in ("=1+1", "'=1+1", "@home", "@schema@", "=cmd()")}
    assert rows == [tuple(guarded.get(cell, cell) for cell in row) for row in expected]
    assert "spreadsheet" in result.notices[0]


@pytest.mark.slow
def test_a_users_own_operator_in_a_new_process(fitted, tmp_path):
    metric = "dot(u, v) - l2_norm(larger(u, v))"  # The dot product, so that no two items tie.
    out = fitted(metric, operators=(own.LARGER,))
    given = f"--operators={own.__file__}:LARGER"
    processes = [small.start("recommend", out, "--json", *flags) for flags in ([given], [])]
    (printed, _), (_, refusal) = (each.communicate() for each in processes)
    here = smgjax.recommend(out, operators=own.LARGER)
    assert json.loads(printed)["recommendations"] == json.loads(
        json.dumps(here.to_dict()["recommendations"])
    )
    assert items_of(here).items() >= shop.top(out, 10, [own.LARGER], {"larger": np.maximum}).items()
    assert processes[1].returncode == 2
    assert "needs your own operator larger" in refusal
    assert "Traceback" not in refusal

    edited = tmp_path / "own.py"
    edited.write_text(Path(own.__file__).read_text().replace("jnp.maximum", "jnp.minimum"))
    with pytest.raises(smgjax.SmgjaxError, match="larger is not the one"):
        smgjax.recommend(out, operators=f"{edited}:LARGER")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["recommend", "nowhere"], "not a run folder"),
        (["recommend", "run", "--k=0"], "--k must be at least 1"),
        (["recommend", "run", "--users="], "names no one"),
        (["recommend", "run", "--users=a,,b"], "not ''"),
        (["recommend", "run", '--users="a'], "not a row of CSV"),
        (["recommend", "run", "--out=top.xlsx"], ".csv or a .parquet"),
        (["recommend", "run", "--out=run/model.npz/top.csv"], "Cannot write"),
        (["recommend", "damaged"], "model.npz is damaged"),
        (["export", "run", "--to=onnx"], "one of numpy, torch"),
        (["export", "run", "--out="], "--out must be a path"),
        (["export", "run", "--out=run/model.npz"], "Cannot write"),
        (["export", "run", "--schema=a;b"], "--schema must be"),
        (["export"], "Usage: smgjax export RUN"),
        (["explain", "dot(u, w)"], "Unknown operator w"),
        (["fit", "nowhere", "--data=demo"], "not a run folder"),
        (["fit", "run"], "shop.csv"),
    ],
)
def test_a_mistake_gets_a_short_message(fitted, words, cause, tmp_path, monkeypatch, capsys):
    for name in ("run", "damaged"):
        shutil.copytree(fitted(shop.DISTANCE), tmp_path / name)
    (tmp_path / "damaged" / "model.npz").write_bytes(b"PK")
    monkeypatch.chdir(tmp_path)
    before = sorted(tmp_path.rglob("*"))
    assert run(words) == 2
    assert cause in capsys.readouterr().err
    assert sorted(tmp_path.rglob("*")) == before
