import re
import shutil

import numpy as np
import pytest
from scipy.sparse import csr_array

import smgjax
from smgjax.metrics.printing import to_text
from smgjax.metrics.simplifying import frozen
from smgjax.metrics.tracing import initial_params
from smgjax.ranking.full import Model
from smgjax.runs.model import SavedModel, write_model
from smgjax.serving.sql.formulas import to_sql
from tests.metrics import oracle
from tests.serving import server as servers
from tests.serving import shop, timed


@pytest.fixture(scope="module")
def server():
    with servers.running() as running:
        yield running


def load(server, run, out, **settings):
    """The export's result, and the agreement that its script printed."""
    result = smgjax.export(run, to="pgvector", out=out, **settings)
    printed = server.psql("-f", out / "load.sql").stdout
    return result, float(re.fullmatch(r"Agreement .*: ([\d.]+)%.*\n", printed)[1]) / 100


def generated(fitted, out, items, dimensions, seen):
    """A run of random vectors, in which user n has seen their best `seen[n]` items."""
    shutil.copytree(fitted(shop.DISTANCE), out)
    rng = np.random.default_rng(0)
    u, v = (rng.normal(size=(n, dimensions)).astype(np.float32) for n in (len(seen), items))
    order = np.argsort(np.linalg.norm(u[:, None] - v, axis=-1), axis=1)
    pairs = csr_array(np.argsort(order, axis=1) < np.c_[seen])
    model = Model(u, v, initial_params(dimensions))
    ids = np.arange(len(seen)).astype(str), np.arange(items).astype(str)
    rest = np.ones(len(seen), bool), pairs, np.arange(items), False
    write_model(out, SavedModel(shop.DISTANCE, model, np.zeros((items, 1), "f"), *ids, *rest))
    return out, order


@pytest.mark.parametrize("metric", [shop.DISTANCE, shop.L1])
def test_the_server_gives_the_models_items_and_ids_stay_text(server, fitted, metric, tmp_path):
    """The second export replaces the first, in the same schema."""
    server.psql("-c", "CREATE TABLE IF NOT EXISTS x (); CREATE TABLE IF NOT EXISTS items ()")
    result, agreement = load(server, fitted(metric), tmp_path, k=5, depth=30)
    assert result.agreement == agreement == 1
    found = server.rows("""
        SELECT id, json_agg(item ORDER BY rank) AS items, min(status), min(source) AS source
        FROM (SELECT id FROM smgjax.users UNION SELECT 'nobody') u, smgjax.recommend(id, 11)
        GROUP BY id""")
    found = {each.pop("id"): tuple(each.values()) for each in found}
    for user, items in shop.top(fitted(metric), 11).items():
        assert found.pop(user) == (items, "known", "model")
    others = smgjax.recommend(fitted(metric), users=[shop.RARE, "nobody"], k=11).recommendations
    assert found == {each.user: (list(each.items), each.status, "popular") for each in others}
    assert {each["id"] for each in server.rows("SELECT id FROM smgjax.items")} == set(shop.ITEMS)
    assert server.rows("SELECT FROM x, public.items") == []


def answers(server, k):
    """Each user's items, their status, and each item's source."""
    found = server.rows(f"""
        SELECT id, json_agg(item ORDER BY rank) AS items, min(status),
            json_agg(source ORDER BY rank) AS sources, json_agg(rank) AS ranks
        FROM (SELECT id FROM smgjax.users UNION SELECT 'nobody') u, smgjax.recommend(id, {k})
        GROUP BY id""")
    assert all(sorted(each.pop("ranks")) == [*range(1, k + 1)] for each in found)
    return {each.pop("id"): tuple(each.values()) for each in found}


@pytest.mark.parametrize(
    ("metric", "settings", "serving"),
    [
        (timed.EVERY_SIGNAL, {"repeats": True}, "rerank"),
        ("z(wals(factors=8))", {}, "index"),
        ("z(wals(-l1_distance(u, v), factors=8))", {}, "rerank"),
        ("ease", {}, "rerank"),
    ],
    ids=["every signal", "indexed", "not separable", "reference"],
)
def test_the_server_gives_a_blends_items(server, blended, metric, settings, serving, tmp_path):
    run = blended(metric, **settings)
    result, agreement = load(server, run, tmp_path)
    assert (result.agreement, agreement, result.serving) == (1, 1, serving)
    assert ("best 200 items are stored" in result.describe()) == (serving == "rerank")
    expected = smgjax.recommend(run, users=[*timed.USERS, shop.RARE, "nobody"]).recommendations
    assert answers(server, 10) == {
        each.user: (list(each.items), each.status, [each.source] * 10) for each in expected
    }
    nearest = "SELECT FROM smgjax.users, smgjax.nearest(query, 3) WHERE id = 'u1'"
    assert len(server.rows(nearest)) == 3


def test_the_users_history_continues_a_stored_list(server, blended, tmp_path):
    run = blended("z(neighbours) + 0.1 * z(wals(factors=8))")
    assert load(server, run, tmp_path, k=3, depth=5)[0].depth == 5
    found = answers(server, 12)
    for each in smgjax.recommend(run, users=timed.USERS, k=12).recommendations:
        assert found[each.user] == (list(each.items), "known", ["model"] * 12)


def test_the_index_is_used_and_seen_items_do_not_crowd_out_the_rest(server, fitted, tmp_path):
    seen = [0, 45, 90, 1500, 11_995]  # With far fewer items, the planner rightly reads them all.
    run, order = generated(fitted, tmp_path / "run", 12_000, 8, seen)
    result, agreement = load(server, run, tmp_path / "out", schema="large")
    assert result.agreement == 1
    (query,) = server.rows("SELECT query::text FROM large.users WHERE id = '0'")
    inner = f"SELECT * FROM large.nearest('{query['query']}', 100)"
    assert len(server.rows(inner)) == 40
    hits = []
    for user, count in enumerate(seen):
        rows = server.rows(f"""
            SELECT array_agg(item::int) AS items,
                pg_stat_get_xact_numscans('large.items_nearest_1'::regclass) AS scans
            FROM large.recommend('{user}', 10)""")
        best = order[user, count : count + 10]
        assert len(rows[0]["items"]) == len(best)
        assert not set(rows[0]["items"]) & set(order[user, :count])
        assert rows[0]["scans"] == (count < 1000)
        hits += np.isin(best, rows[0]["items"]).tolist()
    assert np.mean(hits) == pytest.approx(agreement, abs=1e-4)
    assert agreement >= 0.95


@pytest.mark.parametrize(("dimensions", "indexed"), [(1999, True), (2000, False)])
def test_indexes_stop_at_2000_dimensions(server, fitted, tmp_path, dimensions, indexed):
    run, _ = generated(fitted, tmp_path / "run", 12, dimensions, [1, 2])
    result, agreement = load(server, run, tmp_path / "out", schema="wide", k=3)
    assert agreement == 1
    assert ("2,000 dimensions" in result.describe()) != indexed
    indexes = server.rows("SELECT indexdef FROM pg_indexes WHERE schemaname = 'wide'")
    assert ("hnsw" in str(indexes)) == indexed


def test_a_schema_that_holds_something_else_is_left_alone(server, fitted, tmp_path):
    server.psql("-c", "CREATE SCHEMA mine; CREATE TABLE mine.users AS SELECT 1 AS kept")
    smgjax.export(fitted(shop.DISTANCE), to="pgvector", out=tmp_path, schema="mine")
    done = server.psql("-f", tmp_path / "load.sql", check=False)
    assert done.returncode
    assert "holds something else" in done.stderr
    assert server.rows("SELECT * FROM mine.users") == [{"kept": 1}]


def test_formulas_score_in_sql_as_they_do_in_numpy(server, fitted, tmp_path):
    load(server, fitted(shop.L1), tmp_path, schema="select")
    rng = np.random.default_rng(0)
    u, v = rng.normal(size=(2, 6, 4)).round(3)
    u[:2], v[1:3] = 0, 0
    inputs = u, v, (np.zeros(50), np.array([1, -2, 0.5, 3])), np.full((6, 1), 0.25)
    trees = [frozen(tree) for tree in oracle.random_trees(100)]
    pairs = ", ".join(
        f"(ARRAY{a.tolist()}::float8[], ARRAY{b.tolist()}::float8[], 0.25::float8)"
        for a, b in zip(u, v, strict=True)
    )
    scores = ", ".join(to_sql(tree, '"select"', "{1,-2,0.5,3}") for tree in trees)
    rows = server.rows(f"SELECT ARRAY[{scores}] AS s FROM (VALUES {pairs}) p (u, v, popularity)")
    telling = sum(
        oracle.assert_close(found, *oracle.with_tolerance(tree, *inputs), to_text(tree))
        for tree, found in zip(trees, np.array([row["s"] for row in rows], float).T, strict=True)
    )
    assert telling > 80
